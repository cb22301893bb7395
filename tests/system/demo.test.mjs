// The demo puts a service's spans and its samples on one timeline.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { outputsAt } from './support/cli.mjs';
import { NODES } from './support/node.mjs';
import { ROOT, scratchDir, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const SLOW_SPAN = 'GET /report';
const SLOW_FUNCTION = 'findRepeatCustomers';
const TOLERANCE_MS = 10;

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/**
 * Each slow span starts and ends where the work nearest to it does; both are `{ ts, dur }`. A busy
 * machine delays some ticks, while a wrong clock moves them all: hence the medians.
 */
function assertAligned(t, spans, work) {
  assert.ok(spans.length >= 5 && work.length > 0, `${spans.length} spans, ${work.length} calls`);
  const distance = (span, { ts }) => Math.abs(Number(ts - span.ts - span.dur / 2n));
  const spanOf = (call) => spans.reduce((a, b) => (distance(a, call) <= distance(b, call) ? a : b));
  const offsets = spans.map((span) => {
    const calls = work.filter((call) => spanOf(call) === span);
    if (calls.length === 0) return [Infinity, Infinity];
    const end = ({ ts, dur = 0n }) => ts + dur;
    return [calls[0].ts - span.ts, end(calls.at(-1)) - end(span)].map((ns) => Number(ns) / 1e6);
  });
  const medians = [0, 1].map((edge) => median(offsets.map((pair) => pair[edge])));
  const summary = `samples start and end ${medians.join(' and ')} ms after their span does`;
  t.diagnostic(summary);
  assert.ok(
    medians.every((ms) => Math.abs(ms) <= TOLERANCE_MS),
    summary,
  );
}

for (const { file, version } of NODES) {
  test(`Node ${version}: a slow request lies over the function that made it slow`, async (t) => {
    const args = [path.join(ROOT, 'demo/main.mjs'), TRACED, path.join(scratchDir(), 'demo')];
    const { status, stdout, stderr } = await run(file, args);
    assert.equal(status, 0, stderr);
    const printed = stdout.toString().trimEnd().split('\n');
    const outputs = outputsAt(printed[0].replace(/\.pftrace$/, ''));
    assert.deepEqual(printed, Object.values(outputs));
    const slow = (slices) => slices.filter(({ name }) => name === SLOW_SPAN);

    await inPerfetto(t, outputs, ({ slices, samples }) => {
      const requests = slices.filter(({ name }) => name.startsWith('GET '));
      assert.equal(requests.length, Number(/(\d+) requests/.exec(stderr)[1]));
      const work = samples().filter(({ frames }) => frames.includes(SLOW_FUNCTION));
      assertAligned(t, slow(slices), work);
      const threads = [...requests, ...work].map((e) => `${e.process} ${e.pid}/${e.tid}`);
      assert.equal(new Set(threads).size, 1, [...new Set(threads)].join());
    });

    const { slices, calls } = await readSpeedscope(outputs);
    assertAligned(
      t,
      slow(slices),
      calls.filter(({ name }) => name === SLOW_FUNCTION),
    );
  });
}
