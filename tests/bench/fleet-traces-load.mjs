// A steady load of traces on a fleet's hosts, over OTLP.
import { setTimeout as sleep } from 'node:timers/promises';
import { crossingTrace, prepareTemplates } from '../system/support/crossing-traces.mjs';
import { range, TraceFleet } from '../system/support/trace-fleet.mjs';

export const KEEP_FAILED = { forward: { rules: [{ keep_trace: 'error' }] } };
export const SPANS_IN_PART = 2;
const TICK_MS = 100;
const TICKS_IN_FLIGHT = 2;
/** The SDKs' default of 512 spans. */
const PARTS_IN_REQUEST = 512 / SPANS_IN_PART;

/** Runs `work(fleet)`, and then ends all that the fleet has started. */
export async function withFleet(work) {
  const cleanups = [];
  prepareTemplates();
  try {
    return await work(new TraceFleet({ after: (cleanup) => cleanups.push(cleanup) }));
  } finally {
    await Promise.all(cleanups.map((cleanup) => cleanup()));
  }
}

export const inRequests = (parts) =>
  range(Math.ceil(parts.length / PARTS_IN_REQUEST)).map((i) =>
    parts.slice(i * PARTS_IN_REQUEST, (i + 1) * PARTS_IN_REQUEST),
  );

function postAll(host, deliveries) {
  for (const { onSend } of deliveries) onSend?.();
  return inRequests(deliveries.map(({ part }) => part)).map((parts) => host.post(parts));
}

/**
 * `route(parts, n)` says where the parts of trace `n` go, as `{ host, part, laterMs, onSend }`, of
 * which the last two are optional. Resolves to the traces a second that the hosts took.
 */
export async function sendTraces({ seed, tracesPerSecond, seconds }, route) {
  const [ticks, startMs, byTick] = [(seconds * 1000) / TICK_MS, performance.now(), []];
  const inFlight = [];
  let n = 0;
  for (let tick = 0; tick < ticks; tick++) {
    for (; n < ((tick + 1) * tracesPerSecond * TICK_MS) / 1000; n++) {
      for (const delivery of route(crossingTrace(seed, n), n)) {
        const due = Math.min(ticks - 1, tick + Math.round((delivery.laterMs ?? 0) / TICK_MS));
        const byHost = (byTick[due] ??= new Map());
        if (!byHost.has(delivery.host)) byHost.set(delivery.host, []);
        byHost.get(delivery.host).push(delivery);
      }
    }
    inFlight.push(
      Promise.all([...(byTick[tick] ?? [])].flatMap(([host, due]) => postAll(host, due))),
    );
    if (inFlight.length === TICKS_IN_FLIGHT) await inFlight.shift();
    byTick[tick] = undefined;
    await sleep(Math.max(0, startMs + (tick + 1) * TICK_MS - performance.now()));
  }
  await Promise.all(inFlight);
  return n / ((performance.now() - startMs) / 1000);
}
