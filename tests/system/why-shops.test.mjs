// `traced why` on real services under the preload, whose causes of slowness are planted.
// tests/bench/why.bench.mjs runs all of the incidents, in every setting.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import express from './shops/express/shop.mjs';
import fastify from './shops/fastify/shop.mjs';
import { NEEDS_POSTGRES } from './shops/postgres/server.mjs';
import { postgresShop } from './shops/postgres/shop.mjs';
import { describe, judgeShop } from './shops/verdicts.mjs';

/** A busy machine adds true causes to the planted one, so an incident gets further chances. */
const ATTEMPTS = 3;

async function assertExplained(t, shop, { incidents = Object.keys(shop.incidents), hasOtel } = {}) {
  for (let attempt = 1; incidents.length; attempt++) {
    const { verdicts } = await judgeShop(t, shop, { incidents, hasOtel });
    assert.ok(verdicts.length >= 2 * incidents.length);
    const wrong = verdicts.filter(({ faults }) => faults.length);
    if (attempt === ATTEMPTS) assert.deepEqual(wrong.map(describe), []);
    for (const verdict of wrong) t.diagnostic(describe(verdict));
    incidents = incidents.filter((name) =>
      wrong.some(({ truth }) => `${truth.incident}/`.startsWith(`${name}/`)),
    );
  }
}

test('every kind of cause is named in an Express service', (t) => assertExplained(t, express));

test('causes are named in a Fastify service that calls Koa with fetch', (t) =>
  assertExplained(t, fastify, {
    incidents: [
      'own-cpu/before-await',
      'own-cpu/regex',
      'blocked-by-request/call',
      'slow-downstream/left-running',
      'downstream-cpu/sort',
      'n-plus-one/slug',
      'timeout/deadline',
      'sync-call/pbkdf2',
    ],
  }));

test('causes are named beside OpenTelemetry, whose spans come over OTLP', (t) =>
  assertExplained(t, express, {
    hasOtel: true,
    incidents: ['own-cpu', 'blocked-by-request/call', 'downstream-cpu', 'n-plus-one', 'queued'],
  }));

test(
  'a slow query, many queries and a full pool are waits on Postgres',
  NEEDS_POSTGRES,
  async (t) => assertExplained(t, await postgresShop(t)),
);
