// Express in front of node:http, in CommonJS. Each culprit is a plain function with a loop.

import { blocked, call, cpu, gc, queued } from '../causes.mjs';

const report = { path: '/report', afterMs: 8, isCulprit: true };
const expire = { path: '/catalog/expire', afterMs: 4 };
const carrier = { settleMs: 250, cause: call('carrier', 'GET /carrier') };
const greeting = { path: '/greeting', within: 'greeting' };

export default {
  name: 'express',
  root: new URL('.', import.meta.url),
  front: { name: 'front', file: 'front.cjs' },
  back: { name: 'back', file: 'back.cjs' },
  culprits: 'culprits.cjs',
  fastPath: (n) => (n % 2 ? '/health' : `/item/${n % 97}`),
  incidents: {
    'own-cpu': { path: '/cart', cause: cpu('priceCart') },
    'blocked-by-request/timer': { ...greeting, other: report, cause: blocked('buildReport') },
    'blocked-by-request/call': {
      path: '/profile',
      within: 'user',
      other: report,
      cause: blocked('buildReport'),
    },
    'blocked-by-timer': { ...greeting, other: expire, cause: blocked('rebuildCatalog') },
    'slow-downstream': { path: '/availability', cause: call('stock', 'GET /stock/:id') },
    'downstream-cpu': { path: '/search', cause: cpu('scoreMatches', 'back') },
    'n-plus-one': { path: '/basket', cause: call('price', 'GET /price/:id', 40) },
    parallel: { path: '/home', cause: call('offers', 'GET /offers') },
    interleaved: {
      path: '/export',
      within: 'export',
      cause: blocked('resizePhoto'),
      other: {
        path: '/album',
        within: 'album',
        afterMs: 0,
        isCulprit: true,
        cause: cpu('resizePhoto'),
      },
    },
    'timeout/deadline': { ...carrier, path: '/shipping', status: 504 },
    'timeout/hang-up': { ...carrier, path: '/tracking', hangUpMs: 200 },
    error: { path: '/checkout', status: 500, cause: call('charge', 'GET /charge') },
    'sync-call': { path: '/invoice', cause: cpu('renderInvoice') },
    queued: { path: '/health', other: { ...report, afterMs: -40 }, cause: queued('buildReport') },
    // Last, since its garbage is collected later.
    gc: { path: '/history', cause: gc('loadHistory') },
  },
};
