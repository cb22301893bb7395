// The public service, on Fastify. It calls the other with fetch, on $BACK_PORT.

import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import Fastify from 'fastify';
import { report, timed, timedWait } from '../stopwatch.cjs';
import * as culprits from './culprits.mjs';

const HOTELS = ['grand', 'old', 'royal', 'little'].flatMap((first) =>
  ['harbour-inn', 'mill', 'park-lodge'].map((rest) => `${first}-${rest}`),
);

const fares = new culprits.FareTable();
const traveller = new culprits.Traveller();
const run = (owner, name, ms) => ({ result: timed(name, () => owner[name](ms)) });

const ask = (lap, path, options) =>
  timedWait(lap, async () => {
    const response = await fetch(`http://127.0.0.1:${process.env.BACK_PORT}/v2${path}`, options);
    const body = await response.json();
    if (!response.ok) throw new Error(`${path} answered ${response.status}`);
    return body;
  });

/** Nobody waits for it. */
const audit = () => void ask('audit', '/audit', { method: 'POST', body: 'seen' }).catch(() => {});

async function inChunks(owner, name, count) {
  for (let i = 0; i < count; i++) {
    await nextTurn();
    run(owner, name, 7);
  }
  return {};
}

// Started here, so that it belongs to no request.
let areKeysOld = false;
(function watchKeys() {
  if (areKeysOld) run(culprits.FareTable, 'rotateKeys', 340);
  areKeysOld = false;
  setTimeout(watchKeys, 7).unref();
})();

const app = Fastify();
app.addHook('onRequest', async (_request, reply) => void reply.header('cache-control', 'no-store'));

app.get('/ping', async () => ({}));
app.get('/airports/:code', ({ params }) => ask('airport', `/airports/${params.code}`));

app.get('/fares', () => run(fares, 'reprice', 230));
app.get('/fares/ranked', async () => run(fares, 'rankFares', 360));
app.get('/trips/:uuid/itinerary', async () => {
  await ask('airport', '/airports/OSL');
  return run(culprits, 'serializeItinerary', 270);
});
app.post('/reviews', async () => run(culprits, 'findPromoCodes', 190));
app.post('/reviews/quoted', async () => {
  await nextTurn();
  return run(culprits, 'quoteReview', 250);
});
app.get('/fares/audited', async () => {
  audit();
  await sleep(10);
  return run(fares, 'reprice', 210);
});
app.post('/login', async () => run(traveller, 'checkPassword', 220));
app.get('/tickets/:uuid', async () => {
  await sleep(3);
  return run(culprits, 'loadTemplates', 240);
});
app.get('/journeys', async () => run(traveller, 'replayJourneys', 280));

app.get('/countdown', () => timedWait('countdown', () => sleep(35, {})));
app.get('/me', () => ask('traveller', `/travellers/${randomUUID()}`));
app.post('/keys/expire', async () => ({ areKeysOld: (areKeysOld = true) }));
app.get('/retry', async () => {
  await timedWait('backoff', () => sleep(200));
  return ask('airport', '/airports/LIS');
});

app.get('/trips/:uuid/rooms', ({ params }) => ask('rooms', `/trips/${params.uuid}/rooms?guests=2`));
app.get('/trips/:uuid/rooms/audited', ({ params }) => {
  audit();
  return ask('rooms', `/trips/${params.uuid}/rooms`);
});
app.get('/promotions', () => ask('promotions', '/promotions'));
app.get('/bargain', () => ask('bargain', '/fares/cheapest'));
app.get('/seat-map', async () => {
  for (let i = 0; i < 23; i++) await ask('seat', `/seats/${randomUUID()}`);
  return {};
});
app.get('/hotels', async () => {
  await ask('airport', '/airports/NCE');
  for (const slug of HOTELS) await ask('hotel', `/hotels/${slug}`);
  return {};
});
app.get('/packages', () =>
  Promise.all(['flights', 'weather', 'cars'].map((name) => ask(name, `/${name}`))),
);
app.get('/map', () => Promise.any(['far', 'near'].map((name) => ask(name, `/mirrors/${name}`))));
app.get('/visa', (_request, reply) =>
  ask('visa', '/visas/peru', { signal: AbortSignal.timeout(230) }).catch(() =>
    reply.code(504).send({}),
  ),
);
app.get('/visa/patient', () => ask('visa', '/visas/chile'));
app.post('/bookings', () => ask('payment', '/payments', { method: 'POST', body: '{}' }));
app.get('/points', () => ask('loyalty', '/loyalty'));

// Nine chunks of the brochure run for each one of the receipt.
app.get('/brochure', () =>
  timedWait('brochure', () =>
    Promise.all(Array.from({ length: 9 }, () => inChunks(culprits, 'serializeItinerary', 6))),
  ),
);
app.get('/receipt', () => timedWait('receipt', () => inChunks(fares, 'reprice', 6)));

await app.listen({ port: 0, host: '127.0.0.1' });
report(app.server);
