// Compares the stack samples that the viewers read with those expected.

import assert from 'node:assert/strict';
import { assertSameLines, names } from './assertions.mjs';
import { inPerfetto } from './perfetto.mjs';
import { readSpeedscope } from './speedscope.mjs';

export const count = (samples, predicate) => samples.filter(predicate).length;

export const inGarbageCollector = ({ frames }) => frames.includes('(garbage collector)');

/** A line `stack ts` for each sample, in microseconds. */
export const timeline = (samples) =>
  samples.map(({ stack, ts }) => `${stack} ${Number(ts) / 1000}`);

/** Both viewers show these stacks, such as `main;f`, in this order. */
export async function assertStacks(t, outputs, stacks) {
  await inPerfetto(t, outputs, ({ samples }) => {
    assert.deepEqual(
      samples().map(({ stack }) => stack),
      stacks,
    );
  });

  const open = [];
  const shown = (await readSpeedscope(outputs)).calls.map(({ name, depth }) => {
    open.splice(depth, Infinity, name);
    return open.join(';');
  });
  // speedscope joins the calls that neighbouring samples share, and has a slice for each caller.
  const prefixes = (stack) => stack.split(';').map((_, i, all) => all.slice(0, i + 1).join(';'));
  assert.deepEqual(new Set(shown), new Set(stacks.flatMap(prefixes)));
}

/** Over all of `segments`, both viewers show one sample in each function of numbered logs. */
export async function assertEachTickOnce(t, segments, functions) {
  await inPerfetto(t, segments, (...traces) => {
    const stacks = traces.flatMap((trace) => trace.samples()).map(({ stack }) => stack);
    assertSameLines(stacks, functions);
  });
  const files = await Promise.all(segments.map(readSpeedscope));
  assertSameLines(names(files.flatMap((file) => file.calls)), functions);
}

/** The percentages of samples whose leaf has no name at all, and only that of its library. */
export function unnamedShares(query) {
  const [{ ticks, unknown, libraryOnly }] = query(`select count(*) ticks,
      sum(f.name is null or f.name = '(unknown)') unknown, sum(f.name glob '[[]*]') libraryOnly
    from perf_sample s left join stack_profile_callsite c on c.id = s.callsite_id
    left join stack_profile_frame f on f.id = c.frame_id`);
  const percent = (part) => (100 * Number(part)) / Number(ticks);
  return { ticks: Number(ticks), unknown: percent(unknown), libraryOnly: percent(libraryOnly) };
}
