// Named sequences of numbered events, and a checker that finds every gap and repeat in them.

import assert from 'node:assert/strict';
import { inPerfetto } from './perfetto.mjs';
import { code, HEADER, INTERVAL_US, tick } from './v8-log.mjs';

const lines = (from, to, line) =>
  Array.from({ length: to - from }, (_, i) => line(from + i)).join('');

/** Events `from` up to `to` of a sequence, as NDJSON. */
export const eventLines = (name, from, to) =>
  lines(
    from,
    to,
    (n) => `{"name":"${name}","ts":${1_700_000_000_000_000 + 2 * n},"dur":1,"args":{"n":${n}}}\n`,
  );

/**
 * The same as ticks of a v8.log, for a source whose clock is `keep`: the time is the number. Only
 * the start of the log has the name, so a tick whose code map was lost is a gap.
 */
export const tickLines = (name, from, to) =>
  (from === 0 ? HEADER + code(name, 0x1000) : '') +
  lines(from, to, (n) => tick((n + 1) * INTERVAL_US, [0x1010]));

const NUMBERS = `select name, group_concat(n) numbers from (
    select name, int_value n from slice join args using (arg_set_id) where key = 'debug.n'
    union all
    select f.name, ts / ${INTERVAL_US * 1000} - 1 from perf_sample s
      join stack_profile_callsite c on c.id = s.callsite_id
      join stack_profile_frame f on f.id = c.frame_id
  ) group by name`;

/** Perfetto is much quicker to list them itself than to give every slice. */
function numbersIn(trace) {
  if (!trace.isDecoded) {
    return trace.query(NUMBERS).map(({ name, numbers }) => ({ name, numbers: numbers.split(',') }));
  }
  const numbered = trace.slices.filter(({ args }) => 'n' in args);
  const tickOf = (ts) => ts / BigInt(INTERVAL_US * 1000) - 1n;
  return [
    ...numbered.map(({ name, args }) => ({ name, numbers: [args.n] })),
    ...trace.samples().map(({ leaf, ts }) => ({ name: leaf, numbers: [tickOf(ts)] })),
  ];
}

/** Stands in for a test where there is none, or where a subtest for each file would be noise. */
export const NO_TEST = { test: (_name, _options, body) => body(), after() {} };

/** Resolves to a Map from each name to how often each number is there. One file is open at a time. */
export async function readSequences(segments) {
  const found = new Map();
  for (const segment of segments) {
    await inPerfetto(NO_TEST, segment, (trace) => {
      for (const { name, numbers } of numbersIn(trace)) {
        if (!found.has(name)) found.set(name, []);
        const times = found.get(name);
        for (const n of numbers.map(Number)) times[n] = (times[n] ?? 0) + 1;
      }
    });
  }
  return found;
}

/**
 * `expected` gives each name its length, or `[least, most]` where the end may be missing. Gives
 * the totals, and a line for each sequence that is wrong.
 */
export function audit(found, expected) {
  const totals = { events: 0, lost: 0, repeated: 0, invented: 0, faults: [] };
  for (const name of new Set([...Object.keys(expected), ...found.keys()])) {
    const [least, most = least] = [expected[name] ?? 0].flat();
    const times = found.get(name) ?? [];
    const wrong = { lost: [], repeated: [], invented: [] };
    for (let n = 0; n < Math.max(least, times.length); n++) {
      totals.events += times[n] ?? 0;
      if (n >= most && times[n]) wrong.invented.push(n);
      else if (n < most && !times[n]) wrong.lost.push(n);
      else if (times[n] > 1) wrong.repeated.push(n);
    }
    for (const [kind, numbers] of Object.entries(wrong)) {
      totals[kind] += numbers.length;
      if (numbers.length)
        totals.faults.push(`${name}: ${numbers.length} ${kind} from ${numbers[0]}`);
    }
  }
  return totals;
}

/** Perfetto shows the sequences of `expected`, as for audit(), and no others. */
export const assertSequences = (t, segments, expected) =>
  inPerfetto(t, [], async () => {
    const { events, faults } = audit(await readSequences(segments), expected);
    assert.deepEqual(faults, []);
    assert.notEqual(events, 0, 'there is something to compare');
  });

/** Sends a whole sequence on a connection of its own, and checks the receipt. */
export async function sendSequence(daemon, name, count) {
  assert.deepEqual(await daemon.send(eventLines(name, 0, count)), { received: count, rejected: 0 });
}
