// Traces for `traced why`, written by hand in the form that the Node preload sends. Times are
// milliseconds, and each service is a process.

import assert from 'node:assert/strict';
import { traced } from './cli.mjs';
import { ndjson } from './events.mjs';
import { scratchFile } from './paths.mjs';

export const EPOCH_US = 1_700_000_000_000_000;
const PIDS = { shop: 1, db: 2, auth: 3 };

export const traceId = (n) => (0xa0 + n).toString(16).padStart(8, '0').repeat(4);
const spanId = (n) => n.toString(16).padStart(16, '0');
const us = (ms) => Math.round(ms * 1000);
const on = (service, ms) => ({ pid: PIDS[service], tid: PIDS[service], ts: EPOCH_US + us(ms) });

/** `id` and `parent` are numbers. The other options become args. */
export const span = (
  name,
  from,
  to,
  { id = 1, parent, trace = 1, service = 'shop', kind, ...args } = {},
) => ({
  ph: 'X',
  name,
  ...on(service, from),
  dur: us(to) - us(from),
  args: {
    trace_id: traceId(trace),
    span_id: spanId(id),
    parent_id: parent && spanId(parent),
    span_kind: kind,
    ...args,
  },
});

/** A client span in the shop, under the span 1. */
export const call = (name, from, to, id, more) =>
  span(name, from, to, { id, parent: 1, kind: 'client', ...more });

export const resumed = (
  from,
  to,
  { id = 1, trace = 1, service = 'shop', blocked = 0, ...args } = {},
) => ({
  ph: 'i',
  name: 'resumed',
  cat: 'wait',
  ...on(service, to),
  args: {
    trace_id: traceId(trace),
    span_id: spanId(id),
    waited_us: us(to - from),
    blocked_us: us(blocked),
    ...args,
  },
});

export const hold = (from, to, { trace, id = 1, service = 'shop', ...args } = {}) => ({
  ph: 'X',
  name: 'event loop blocked',
  cat: 'loop',
  ...on(service, from),
  dur: us(to - from),
  args: { by_trace: trace && traceId(trace), by_span: trace && spanId(id), ...args },
});

export const gc = (from, to) => ({
  ph: 'X',
  name: 'minor GC',
  cat: 'gc',
  ...on('shop', from),
  dur: us(to - from),
});

/**
 * A sample every 10 ms of each run, which is `[from, to, stack, trace, span]`. A stack is like
 * `handler@/app/a.js;parse`. With `unnamed`, the profile says nothing of spans.
 */
export function samples(runs, { service = 'shop', unnamed = false } = {}) {
  const nodes = [{ id: 1, callFrame: { functionName: '(idle)' } }];
  const ticks = [];
  const spans = [];
  for (const [from, to, stack, trace, id = 1] of runs) {
    let parent;
    for (const [functionName, url = ''] of stack.split(';').map((frame) => frame.split('@'))) {
      const callFrame = { functionName, url, lineNumber: url ? 6 : -1 };
      parent = nodes.push({ id: nodes.length + 1, parent, callFrame });
    }
    const owner = trace ? spans.push({ trace_id: traceId(trace), span_id: spanId(id) }) - 1 : -1;
    if (ticks.at(-1)?.at === from) ticks.pop();
    for (let at = from; at < to; at += 10) ticks.push({ at, node: parent, owner });
    ticks.push({ at: to, node: 1, owner: -1 });
  }
  const cpuProfile = {
    traced: { gapNode: 1 },
    nodes,
    startTime: EPOCH_US,
    endTime: EPOCH_US + us(ticks.at(-1).at),
    samples: ticks.map(({ node }) => node),
    timeDeltas: ticks.map(({ at }, i) => us(at) - us(ticks[i - 1]?.at ?? 0)),
    ...(!unnamed && { spans, sampleSpans: ticks.map(({ owner }) => owner) }),
  };
  return { ph: 'I', name: 'CpuProfile', ...on(service, 0), args: { data: { cpuProfile } } };
}

export const named = (events) => [
  ...Object.entries(PIDS).map(([name, pid]) => ({
    ph: 'M',
    name: 'process_name',
    pid,
    args: { name },
  })),
  ...events,
];

export const fileOf = (events) => scratchFile(ndjson(named(events)));

export async function whyText(...args) {
  const { status, stdout, stderr } = await traced(['why', ...args], {
    env: { TZ: 'UTC', LC_ALL: 'C' },
  });
  assert.equal(status, 0, stderr);
  return stdout.toString();
}

/** The report, whose causes must be sorted and add up. */
export async function why(...args) {
  const report = JSON.parse(await whyText(...args, '--json'));
  const sizes = report.causes.map(({ ns }) => ns);
  assert.equal(
    sizes.reduce((a, b) => a + b, 0),
    report.dur_ns,
  );
  assert.deepEqual(
    sizes,
    [...sizes].sort((a, b) => b - a),
  );
  assert.ok(sizes.every((ns) => ns > 0));
  return report;
}
