// A collector passes the spans of its hosts on over OTLP.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { startBackend } from './support/backend.mjs';
import { traceId } from './support/explained.mjs';
import {
  needsSchema,
  parentage,
  randomRequest,
  requestsIn,
  spansOf,
} from './support/otlp-files.mjs';
import { post } from './support/otlp.mjs';
import { ROOT, scratchFile } from './support/paths.mjs';
import { openTelemetryEnv } from './support/preloaded.mjs';
import { run } from './support/process.mjs';
import { startServices, startTwoHosts } from './support/two-hosts.mjs';

async function startRelaying(t) {
  const backend = await startBackend(t);
  // A later rotation than any test waits for, so only spans that go on at once arrive.
  const host = { rotate: { every: '1h' }, redact_credentials: false };
  const collector = { ...host, outputs: [{ dir: 'out' }, { forward: backend.url }] };
  return { backend, ...(await startTwoHosts(t, { web: host, db: host, collector })) };
}

/** Every field of each span that these requests have, with its resource and scope. */
async function spansIn(requests) {
  const file = scratchFile(Buffer.concat(requests.map(({ body }) => body)), 'sent.otlp.pb');
  const key = ({ traceId: trace, spanId }) => trace + spanId;
  const [[{ resourceSpans }]] = await requestsIn(file);
  // A sender may leave a scope with no spans.
  for (const each of resourceSpans) each.scopeSpans = each.scopeSpans.filter(({ spans }) => spans);
  return spansOf([{ resourceSpans }]).sort((a, b) => key(a).localeCompare(key(b)));
}

test('spans go on as they were sent, with no flush', needsSchema, async (t) => {
  const fleet = await startRelaying(t);
  const direct = await startBackend(t);
  const sdk = await run(
    process.execPath,
    [path.join(ROOT, 'tests/system/workloads/otlp-sdk.cjs'), 'proto'],
    {
      env: openTelemetryEnv(direct.url),
    },
  );
  assert.equal(sdk.status, 0, sdk.stderr);
  const everyField = { body: fs.readFileSync(await randomRequest(1, 50)) };
  for (const { body } of direct.requests)
    assert.equal((await post(fleet.web.otlp, body)).status, 200);
  assert.equal((await post(fleet.db.otlp, everyField.body)).status, 200);

  const sent = await spansIn([...direct.requests, everyField]);
  assert.equal(sent.length, 650);
  await fleet.backend.untilSpans(sent.length);
  assert.deepEqual(await spansIn(fleet.backend.requests), sent);
});

test("the Node preload's spans go on with their host's name", needsSchema, async (t) => {
  const fleet = await startRelaying(t);
  const { get } = await startServices(t, fleet);
  await get('/wait?ms=1', traceId(1));
  await fleet.backend.untilSpans(3);

  const spans = await fleet.backend.decoded();
  assert.deepEqual(
    spans.map(({ traceId: trace, resource }) => [
      trace,
      resource['service.name'],
      resource['host.name'],
    ]),
    [
      [traceId(1), 'front', 'web'],
      [traceId(1), 'front', 'web'],
      [traceId(1), 'shop', 'db'],
    ],
  );
  assert.deepEqual(parentage(spans), [
    'GET /wait < ?',
    'GET /wait < GET /wait',
    'GET /wait < GET /wait',
  ]);
  assert.deepEqual(
    spans.slice(1).map(({ parentSpanId }) => parentSpanId),
    spans.slice(0, 2).map(({ spanId }) => spanId),
  );
});
