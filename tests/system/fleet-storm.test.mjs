// When every trace fails, a host announces what its rate allows, and accounts for the rest.

import assert from 'node:assert/strict';
import test from 'node:test';
import {
  announcedIds,
  KEPT_STREAM,
  startKeepers,
  traceId,
  untilCounts,
  untilReport,
} from './support/announcing.mjs';
import { assertSameLines, assertWithinBound } from './support/assertions.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const [BURST, PER_SECOND, MAX_IDS] = [100_000, 25_000, 4096];
const TRACES = 250_000;
const SHARED_EVERY = 100;

const isShared = (n) => n % SHARED_EVERY === 0;

function line(name, n, more = '') {
  const args = `{"trace_id":"${traceId(n)}","span_id":"${name}","shared":${isShared(n)}${more}}`;
  return `{"name":"${name}","ts":${1_700_000_000_000_000 + 2 * n},"dur":1,"args":${args}}\n`;
}

test('a storm is limited, counted and marked', async (t) => {
  // Perfetto would take long over all of them.
  const onlyShared = { rules: [{ keep: 'args.shared == true' }] };
  const { server, collector, web, db } = await startKeepers(t, { collector: onlyShared });
  const traces = Array.from({ length: TRACES }, (_, i) => i + 1);
  const shared = traces.filter(isShared);
  await db.send(shared.map((n) => line('db', n)).join(''));
  const storm = traces.map((n) => line('web', n, ',"error":true')).join('');
  const startMs = performance.now();
  await web.send(storm);
  const { announcements: counts } = await untilReport(
    web,
    ({ announcements }) => announcements.sent + announcements.left_out >= TRACES,
  );
  const seconds = (performance.now() - startMs) / 1000;
  assert.equal(counts.sent + counts.left_out, TRACES);
  assert.ok(counts.sent >= BURST && counts.sent <= BURST + PER_SECOND * seconds, `${counts.sent}`);
  // A machine so slow that it stays within the rate has nothing to leave out.
  if (counts.left_out)
    await web.until(() => /too many traces match/.test(web.stderr), 'the warning');
  t.diagnostic(`${counts.left_out} left out in ${seconds.toFixed(1)} s`);

  const messages = await announcedIds(server);
  const announced = new Set(messages.flat());
  assert.deepEqual([messages.flat().length, announced.size], [counts.sent, counts.sent]);
  assert.ok(messages.every((ids) => ids.length <= MAX_IDS));
  const { config } = await server.api(`STREAM.INFO.${KEPT_STREAM}`);
  const limits = { retention: 'limits', discard: 'old', max_bytes: 128 << 20, max_age: 3600e9 };
  assert.deepEqual(config, { ...config, ...limits });

  await untilCounts(db, { received: counts.sent, sent: 0, late: 0, batches_missed: 0 });
  const followed = shared.filter((n) => announced.has(traceId(n))).length;
  await collector.untilReceived(TRACES + followed);
  for (const host of [web, db]) {
    await host.flush();
    assertWithinBound(host.peakMiB());
    await host.stop();
  }
  await inPerfetto(t, await collector.stop(), (...files) =>
    assertSameLines(
      files
        .flatMap(({ slices }) => slices)
        .map(({ name, args }) => `${name} ${args.trace_id}${args['traced.incomplete'] ? '!' : ''}`),
      shared
        .map(traceId)
        .flatMap((id) => (announced.has(id) ? [`web ${id}`, `db ${id}`] : [`web ${id}!`])),
    ),
  );
});
