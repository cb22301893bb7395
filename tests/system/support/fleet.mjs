// A broker, hosts and a collector, and whether what comes out of them is what went in.

import assert from 'node:assert/strict';
import { assertSameLines, names } from './assertions.mjs';
import { eventually } from './eventually.mjs';
import { forwardAll, startCollector, startHost, startServer, untilDrained } from './nats.mjs';
import { inPerfetto } from './perfetto.mjs';
import { readSpeedscope } from './speedscope.mjs';

/** Resolves to a host and a collector, with their configurations, and the broker between them. */
export async function startFleet(t, { broker, host, collector } = {}) {
  const server = await startServer(t, broker);
  return {
    server,
    host: await startHost(t, server.url, { host: 'web', ...host }),
    collector: await startCollector(t, server.url, collector),
  };
}

/** Stops the collector once it has all that the hosts hold, and resolves to its one segment. */
export async function collected({ server, host, collector }, ...moreHosts) {
  await Promise.all([host, ...moreHosts].map(forwardAll));
  await untilDrained(server);
  return collector.stopWithOneSegment();
}

/** Waits until a daemon's "forward" or "collect" fails so, and resolves to that part of its status. */
export const untilFailing = (daemon, link, pattern) =>
  eventually(async () => {
    const status = (await daemon.report())[link];
    assert.match(status.error ?? '', pattern);
    return status;
  });

/** Resolves to the page of metrics of a daemon. */
export async function metricsOf(daemon) {
  const address = () => /metrics on tcp:(\S+)\n/.exec(daemon.stderr)?.[1];
  await daemon.until(address, 'the metrics address');
  return (await fetch(`http://${address()}/metrics`)).text();
}

const line = (...values) =>
  JSON.stringify(values, (_, value) => (typeof value === 'bigint' ? `${value}n` : value));

/** All that Perfetto shows, a line for each thing. Hosts' names are left out. */
function perfettoLines(trace) {
  const unhosted = (name) => name?.replace(/^web(: |$)/, '') || null;
  const place = (s) => [s.pid, s.tid, s.name, s.ts, s.dur, s.depth];
  const details = (s) => [s.cat, s.threadDur, unhosted(s.process), s.thread, s.track];
  return [
    ...trace.slices.map((s) => line(...place(s), ...details(s), Object.entries(s.args).sort())),
    ...trace.counters().map((counter) => line('counter', counter)),
    ...trace.arrows().map(({ from, to }) => line('arrow', place(from), place(to))),
    ...trace.samples().map((s) => line('sample', s.pid, s.tid, s.ts, s.stack, s.file)),
    ...trace.labels().map((label) => line('label', label)),
    line('lost', trace.lost),
  ];
}

async function speedscopeLines(outputs) {
  const { profiles } = await readSpeedscope(outputs);
  // The merged profile has the threads one after another, in the order that they were first seen.
  return profiles.flatMap(({ kind, slices }) =>
    slices.map((slice) => line(kind, kind === 'merged' ? { ...slice, ts: 0 } : slice)),
  );
}

/** Both viewers show the same for a collector's files as for those of a single daemon. */
export async function assertSameTrace(t, actual, expected) {
  await inPerfetto(t, [actual, expected], (...traces) =>
    assertSameLines(...traces.map(perfettoLines)),
  );
  assertSameLines(await speedscopeLines(actual), await speedscopeLines(expected));
}

/** speedscope shows a slice for each of `events`, once. */
export async function assertNames(outputs, events) {
  assert.ok(outputs, 'there are files');
  assertSameLines(names((await readSpeedscope(outputs)).slices), names(events));
}
