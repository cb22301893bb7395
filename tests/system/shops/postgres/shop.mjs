// A service whose time goes to a real Postgres, for which nothing makes spans.

import { waitOn } from '../causes.mjs';
import { startPostgres } from './server.mjs';

/** Starts the database, which runs until test `t` ends, and resolves to the shop. */
export async function postgresShop(t) {
  const env = await startPostgres(t);
  const database = (lap) => waitOn(lap, 'socket', `${env.PGHOST}:${env.PGPORT}`);
  return {
    name: 'postgres',
    root: new URL('.', import.meta.url),
    front: { name: 'ledger', file: 'front.cjs' },
    env,
    // So each connection was opened by another request, and has served many.
    fastPath: (n) => `/stock/${n}`,
    incidents: {
      'slow-query': { path: '/sales', cause: database('sales') },
      'n-plus-one': { path: '/orders', cause: database('order') },
      'full-pool': {
        path: '/customer',
        other: { path: '/backup', afterMs: -50 },
        cause: database('customer'),
      },
    },
  };
}
