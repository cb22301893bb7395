// A travel agent: Fastify and fetch in front of Koa, in ES modules, with uuids and slugs for ids.

import { blocked, call, cpu, gc, queued, waitOn } from '../causes.mjs';

const TRIP = '7c9e6679-7425-40de-944b-e07fc1f90ae7';
const ranking = { path: '/fares/ranked', afterMs: 9, isCulprit: true };
const review = { path: '/reviews', body: { stars: 4 } };
const countdown = { path: '/countdown', within: 'countdown' };
const rooms = call('rooms', 'GET /v2/trips/:uuid/rooms');
const visa = { settleMs: 300, cause: call('visa', 'GET /v2/visas/:country') };

export default {
  name: 'fastify',
  root: new URL('.', import.meta.url),
  front: { name: 'agency', file: 'front.mjs' },
  back: { name: 'inventory', file: 'back.mjs' },
  culprits: 'culprits.mjs',
  otelFlags: ['--no-warnings', '--experimental-loader=@opentelemetry/instrumentation/hook.mjs'],
  fastPath: (n) => (n % 3 ? `/airports/${['OSL', 'LIS'][n % 2]}` : '/ping'),
  incidents: {
    'own-cpu/before-await': { path: '/fares', cause: cpu('reprice') },
    'own-cpu/stringify': { path: `/trips/${TRIP}/itinerary`, cause: cpu('serializeItinerary') },
    'own-cpu/regex': { ...review, cause: cpu('findPromoCodes') },
    'own-cpu/package': { ...review, path: '/reviews/quoted', cause: cpu('quoteReview') },
    'own-cpu/left-running': { path: '/fares/audited', settleMs: 450, cause: cpu('reprice') },
    'blocked-by-request/timer': { ...countdown, other: ranking, cause: blocked('rankFares') },
    'blocked-by-request/call': {
      path: '/me',
      within: 'traveller',
      other: ranking,
      cause: blocked('rankFares'),
    },
    'blocked-by-timer': {
      ...countdown,
      other: { path: '/keys/expire', body: {}, afterMs: 5 },
      cause: blocked('rotateKeys'),
    },
    'slow-downstream/uuid': { path: `/trips/${TRIP}/rooms`, cause: rooms },
    'slow-downstream/left-running': {
      path: `/trips/${TRIP}/rooms/audited`,
      settleMs: 300,
      cause: rooms,
    },
    'downstream-cpu/regex': { path: '/promotions', cause: cpu('findPromoCodes', 'back') },
    'downstream-cpu/sort': { path: '/bargain', cause: cpu('rankFares', 'back') },
    'n-plus-one/uuid': { path: '/seat-map', cause: call('seat', 'GET /v2/seats/:uuid', 23) },
    'n-plus-one/slug': { path: '/hotels', cause: call('hotel', 'GET /v2/hotels/:slug', 12) },
    'parallel/all': { path: '/packages', cause: call('flights', 'GET /v2/flights') },
    'parallel/any': { path: '/map', settleMs: 250, cause: call('near', 'GET /v2/mirrors/near') },
    interleaved: {
      path: '/receipt',
      within: 'receipt',
      cause: blocked('serializeItinerary'),
      other: {
        path: '/brochure',
        within: 'brochure',
        afterMs: 0,
        isCulprit: true,
        cause: cpu('serializeItinerary'),
      },
    },
    'timeout/deadline': { ...visa, path: '/visa', status: 504 },
    'timeout/hang-up': { ...visa, path: '/visa/patient', hangUpMs: 180 },
    'error/status': {
      path: '/bookings',
      body: { trip: TRIP },
      status: 500,
      cause: call('payment', 'POST /v2/payments'),
    },
    'error/reset': { path: '/points', status: 500, cause: call('loyalty', 'GET /v2/loyalty') },
    'sync-call/pbkdf2': { path: '/login', body: { name: 'ada' }, cause: cpu('checkPassword') },
    'sync-call/read': { path: `/tickets/${TRIP}`, cause: cpu('loadTemplates') },
    backoff: { path: '/retry', cause: waitOn('backoff', 'timer') },
    queued: { path: '/ping', other: { ...ranking, afterMs: -70 }, cause: queued('rankFares') },
    // Last, since its garbage is collected later.
    gc: { path: '/journeys', cause: gc('replayJourneys') },
  },
};
