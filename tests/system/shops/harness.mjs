// Fires a shop's incidents under a light load, and measures the truth about each victim with the
// services' own stopwatches. The services have no tracing code, and pass no header on.
//
// A shop's incidents are named KIND or KIND/VARIANT. Each has:
//   path, body     the victim's request, which is a POST if it has a body
//   status         the answer to expect, if not 200
//   cause          what makes it slow, from causes.mjs
//   within         the lap of the front in which the cause counts; by default, the client's wait
//   other          a request sent `afterMs` later, or earlier. With a `cause` it is a victim too
//   hangUpMs       when the client gives up
//   settleMs       how long work goes on after the answer

import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { PATIENCE_MS } from '../support/process.mjs';
import { startService } from './service.mjs';

/** Below this share of the latency, the machine and not the planted cause made it slow. */
const MIN_SHARE = 0.7;
const MAX_TRIES = 8;
const WARM_UP_REQUESTS = 100;
const LOAD_PERIOD_MS = 25;

const now = () => performance.timeOrigin + performance.now();
const hex = (bytes) => randomBytes(bytes).toString('hex');
const sum = (values) => values.reduce((a, b) => a + b, 0);
const overlap = (a, b) => ({ start: Math.max(a.start, b.start), end: Math.min(a.end, b.end) });
const lengthOf = ({ start, end }) => Math.max(0, end - start);

/** The status is 0 if no answer came. */
function send({ port, agent }, { path, body, hangUpMs = PATIENCE_MS }) {
  const trace = hex(16);
  const headers = {
    traceparent: `00-${trace}-${hex(8)}-01`,
    ...(body && { 'content-type': 'application/json' }),
  };
  const [method, signal, start] = [body ? 'POST' : 'GET', AbortSignal.timeout(hangUpMs), now()];
  return new Promise((resolve) => {
    const done = (status) => resolve({ trace, status, start, end: now() });
    http
      .request({ host: '127.0.0.1', port, agent, method, path, headers, signal })
      .on('response', (answer) => answer.resume().on('end', () => done(answer.statusCode)))
      .on('error', () => done(0))
      .end(body && JSON.stringify(body));
  });
}

function placeOf(shop, name) {
  const file = fileURLToPath(new URL(shop.culprits, shop.root));
  const definition = new RegExp(`^ *(export const |function |static )?${name}( = |\\()`);
  const lines = fs.readFileSync(file, 'utf8').split('\n');
  return { file, line: lines.findIndex((line) => definition.test(line)) + 1 };
}

/** Gives what `why` should say, or nothing if the incident did not come out as planted. */
function truthOf(shop, { cause, within, hangUpMs, status = 200 }, seen, culprit, laps) {
  const window = within ? laps.front.find(({ name }) => name === within) : seen;
  if (!window || seen.status !== (hangUpMs ? 0 : status)) return undefined;

  const named = (lap) =>
    laps[cause.kind === 'wait' ? 'front' : cause.in].filter(({ name }) => name === lap);
  const whole = named(cause.lap ?? cause.function).filter((lap) => lengthOf(overlap(lap, window)));
  const parts = whole.map((lap) => overlap(lap, window));
  // Collecting within a function is a cause of its own.
  const pauses =
    cause.kind === 'cpu' ? named('gc').flatMap((gc) => parts.map((part) => overlap(gc, part))) : [];
  const ms = sum(parts.map(lengthOf)) - sum(pauses.map(lengthOf));
  if (ms < MIN_SHARE * lengthOf(seen)) return undefined;
  return {
    ...cause,
    ...(cause.function && placeOf(shop, cause.function)),
    service: shop[cause.in].name,
    by_trace: cause.kind === 'blocked' ? culprit?.trace : undefined,
    trace: seen.trace,
    ms,
    wholeMs: sum(whole.map(lengthOf)),
  };
}

/** Resolves to the truth about its one or two victims. If no try came out, there is no `trace`. */
async function fire(shop, name, client, { front, back }) {
  const victim = shop.incidents[name];
  const { other } = victim;
  const sendAfter = async (ms, request) => (ms > 0 && (await sleep(ms)), send(client, request));
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const [seen, otherSeen] = await Promise.all([
      sendAfter(-other?.afterMs, victim),
      other && sendAfter(other.afterMs, other),
    ]);
    await sleep(60 + (victim.settleMs ?? 0));
    const laps = { front: await front.takeLaps(), back: await back?.takeLaps() };
    const truths = [
      [name, truthOf(shop, victim, seen, other?.isCulprit ? otherSeen : undefined, laps)],
    ];
    if (other?.cause) truths.push([`${name}/other`, truthOf(shop, other, otherSeen, seen, laps)]);
    if (truths.every(([, truth]) => truth))
      return truths.map(([incident, truth]) => ({ ...truth, incident }));
  }
  return [{ incident: name }];
}

/**
 * Starts the services, fires each incident `rounds` times, and stops them. Resolves to the truth
 * about each victim. The other options are those of startService().
 */
export async function drive(t, shop, { incidents, rounds, ...options }) {
  const back = shop.back && (await startService(t, shop, shop.back, options));
  const front = await startService(t, shop, shop.front, {
    ...options,
    env: { BACK_PORT: back?.port },
  });
  const client = { port: front.port, agent: new http.Agent({ keepAlive: true }) };
  let sent = 0;
  const sendFast = () => send(client, { path: shop.fastPath(sent++) });
  while (sent < WARM_UP_REQUESTS) await sendFast();

  const truths = [];
  const load = setInterval(sendFast, LOAD_PERIOD_MS);
  try {
    await sleep(300);
    for (const name of incidents) {
      for (let i = 0; i < rounds; i++)
        truths.push(...(await fire(shop, name, client, { front, back })));
    }
  } finally {
    clearInterval(load);
    await sleep(200);
    client.agent.destroy();
  }
  await front.stop();
  await back?.stop();
  return truths;
}
