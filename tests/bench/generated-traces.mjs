// Traces of any size and of several shapes, the same on every run, and the formats that hold them.
// A span is { trace, id, parent, name, service, kind, from, to }, with times in milliseconds.
import { ndjson } from '../system/support/events.mjs';
import { hold, named, resumed, samples, span } from '../system/support/explained.mjs';
import { Random } from '../system/support/random.mjs';

const SPANS_A_REQUEST = 10;
const NAMES = 20;
const SPANS_A_HOLD = 10;
const STACKS = ['main@/app/a.js;render@/app/b.js', 'main@/app/a.js;parse@/app/c.js'];

const root = (trace, from, to) => ({
  ...{ trace, id: 1, name: `GET /route/${trace % NAMES}` },
  ...{ service: 'shop', kind: 'server', from, to },
});

const child = (trace, id, parent, from, to) => ({
  ...{ trace, id, parent, name: `step ${id % NAMES}` },
  ...(id % 3 ? { service: 'shop', kind: 'client' } : { service: 'db', kind: 'server' }),
  ...{ from, to },
});

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/** A request whose calls start 2 ms apart, and each take `callMs`. */
const calls = (trace, from, count, callMs) => [
  ...times(count - 1, (i) => child(trace, i + 2, 1, from + 2 * i + 1, from + 2 * i + 1 + callMs)),
  root(trace, from, from + 2 * count + callMs),
];

function randomTree(count) {
  const random = new Random(1);
  const spans = [root(1, 0, 2 * count)];
  while (spans.length < count) {
    const { id, from, to } = random.pick(spans);
    const [start, end] = [random.between(0, 49), random.between(50, 100)].map(
      (percent) => from + ((to - from) * percent) / 100,
    );
    spans.push(child(1, spans.length + 1, id, start, end));
  }
  return spans.reverse();
}

/** Each makes that many spans, which take about 2 ms for each. Children come before parents. */
export const SHAPES = {
  'many traces': (count) =>
    times(count / SPANS_A_REQUEST, (i) =>
      calls(i + 1, 2 * SPANS_A_REQUEST * i, SPANS_A_REQUEST, 1 + (i % 37)),
    ).flat(),
  'calls in a row': (count) => calls(1, 0, count, 1),
  'calls at once': (count) => calls(1, 0, count, count),
  'a chain': (count) => [
    ...times(count - 1, (i) => child(1, i + 2, i + 1, i + 1, 2 * count - i - 1)).reverse(),
    root(1, 0, 2 * count),
  ],
  'a random tree': randomTree,
};

const asEvent = ({ name, from, to, ...ids }) => span(name, from, to, ids);

/** As the Node preload sends them: with samples, waits, and holds of the event loop. */
export function asNdjson(spans) {
  const busy = spans
    .filter((_, i) => i % SPANS_A_HOLD === 1)
    .map((item, i) => ({ ...item, at: 2 * SPANS_A_HOLD * i }));
  return ndjson(
    named([
      ...spans.map(asEvent),
      ...busy.map(({ from, to, trace, id, service }) => resumed(from, to, { trace, id, service })),
      ...busy.map(({ at, trace, id }) => hold(at, at + 10, { trace, id })),
      samples(busy.map(({ at, trace, id }, i) => [at, at + 10, STACKS[i % 2], trace, id])),
    ]),
  );
}

export function asJaeger(spans) {
  const traces = new Map();
  const processes = { shop: { serviceName: 'shop' }, db: { serviceName: 'db' } };
  for (const item of spans) {
    const { name, ts, dur, args } = asEvent(item);
    const traceID = args.trace_id;
    if (!traces.has(traceID)) traces.set(traceID, { traceID, spans: [], processes });
    traces.get(traceID).spans.push({
      ...{ traceID, spanID: args.span_id, operationName: name, startTime: ts, duration: dur },
      references: item.parent ? [{ refType: 'CHILD_OF', traceID, spanID: args.parent_id }] : [],
      tags: [{ key: 'span.kind', type: 'string', value: item.kind }],
      processID: item.service,
    });
  }
  return JSON.stringify({ data: [...traces.values()] });
}

export function asZipkin(spans) {
  const asSpan = (item) => {
    const { name, ts, dur, args } = asEvent(item);
    return {
      ...{ traceId: args.trace_id, id: args.span_id, parentId: args.parent_id, name },
      ...{ kind: item.kind.toUpperCase(), timestamp: ts, duration: dur },
      localEndpoint: { serviceName: item.service },
    };
  };
  return JSON.stringify(spans.map(asSpan));
}
