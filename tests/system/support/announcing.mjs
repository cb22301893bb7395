// Hosts that keep traces together, the parts of those traces, and the stream of announcements.

import assert from 'node:assert/strict';
import { assertSameLines, names } from './assertions.mjs';
import { onWallClock, X } from './events.mjs';
import { eventually } from './eventually.mjs';
import { startCollector, startHost, startServer, untilDrained } from './nats.mjs';
import { untilStatus } from './observed.mjs';
import { inPerfetto } from './perfetto.mjs';

export const KEPT_STREAM = 'traced-kept';
const MAGIC = 'TRCA';
const HEADER_BYTES = 8;

/** A W3C id whose bytes all differ, so that a wrong order shows. */
export const traceId = (n) => `0a1b2c3d4e5f60718293a4b5${n.toString(16).padStart(8, '0')}`;

let lastSpan = 0;

/** A span named "`who` `trace`", in the trace of that number or name. */
export function part(who, trace, args = {}) {
  const ids = {
    trace_id: typeof trace === 'string' ? trace : traceId(trace),
    span_id: (++lastSpan).toString(16).padStart(16, '0'),
  };
  return onWallClock([X(`${who} ${trace}`, 10 * lastSpan, 5, { args: { ...ids, ...args } })])[0];
}

export const failed = (who, trace) => part(who, trace, { error: true });

/** Sends `spans`, and resolves to them. */
export async function sent(host, ...spans) {
  assert.deepEqual(await host.send(spans), { received: spans.length, rejected: 0 });
  return spans;
}

export const KEEP_FAILED = [{ keep_trace: 'error' }];

/** As startHost, for one that keeps failed traces unless `config` has other `rules`. */
export function startKeeper(t, url, host, { rules = KEEP_FAILED, forward, ...config } = {}, dir) {
  return startHost(t, url, { host, forward: { rules, ...forward }, ...config }, dir);
}

/** Resolves to a broker, a collector and two hosts, with their configurations. */
export async function startKeepers(t, { web, db, collector } = {}) {
  const server = await startServer(t);
  const fleet = {
    server,
    collector: await startCollector(t, server.url, collector),
    web: await startKeeper(t, server.url, 'web', web),
    db: await startKeeper(t, server.url, 'db', db),
  };
  await untilListeners(server, [web, db].filter((config) => config?.rules?.length !== 0).length);
  return fleet;
}

/** As server.api, with retries: another test's Perfetto may block this process past the timeout. */
export const askApi = (server, verb, request) => eventually(() => server.api(verb, request));

/** Waits until the stream of announcements has at least `count` consumers. */
export const untilListeners = (server, count) =>
  eventually(async () => {
    const { state } = await server.api(`STREAM.INFO.${KEPT_STREAM}`);
    assert.ok(state.consumer_count >= count);
  });

/** As untilStatus, for a daemon whose control socket is not in its configuration. */
export const untilReport = ({ control }, condition) =>
  untilStatus({ config: { control } }, condition);

/** Resolves to a host's `announcements` once they have these counts. */
export const untilCounts = (host, counts) =>
  eventually(async () => {
    const { announcements } = await host.report();
    assert.deepEqual(announcements, { ...announcements, ...counts });
    return announcements;
  });

/** Waits until a host has noticed that it cannot announce. */
export const untilCutOff = (host) => untilReport(host, ({ announcements }) => announcements.error);

/** The message that announces the traces with these numbers. */
export function announcement(traces, version = 1) {
  const header = Buffer.alloc(HEADER_BYTES, MAGIC);
  header.writeUInt32LE(version, MAGIC.length);
  return Buffer.concat([header, Buffer.from(traces.map(traceId).join(''), 'hex')]);
}

/** Resolves to the ids in the stream, a list for each message. */
export async function announcedIds(server) {
  const { state } = await askApi(server, `STREAM.INFO.${KEPT_STREAM}`);
  const lists = [];
  for (let seq = state.first_seq; lists.length < state.messages; seq++) {
    const { message } = await askApi(server, `STREAM.MSG.GET.${KEPT_STREAM}`, { seq });
    const data = Buffer.from(message.data, 'base64');
    assert.deepEqual(data.subarray(0, HEADER_BYTES), announcement([]));
    lists.push(data.toString('hex', HEADER_BYTES).match(/.{32}/g));
  }
  return lists;
}

/** Perfetto shows `spans` in `segments`, each once, and nothing else. */
export const assertShows = (t, segments, spans) =>
  inPerfetto(t, segments, (...traces) => {
    assertSameLines(names(traces.flatMap(({ slices }) => slices)), names(spans));
    for (const { lost } of traces) assert.equal(lost, 0);
  });

/** `spans` reach the collector with no rotation, and the hosts' last passes add nothing. */
export async function assertKept(t, { server, collector }, hosts, spans) {
  await untilReport(collector, ({ events }) => events.received >= spans.length);
  await Promise.all(hosts.map((host) => host.stop()));
  await untilDrained(server);
  await assertShows(t, await collector.stop(), spans);
}
