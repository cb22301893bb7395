// A service whose time goes to a real Postgres. Only OpenTelemetry makes spans for it.

import { call, waitOn } from '../causes.mjs';
import { startPostgres } from './server.mjs';

const QUERY = 'pg.query:SELECT postgres';

/** Starts the database, which runs until test `t` ends, and resolves to the shop. */
export async function postgresShop(t, hasOtel) {
  const env = await startPostgres(t);
  const peer = `${env.PGHOST}:${env.PGPORT}`;
  const database = (lap, span, calls) =>
    hasOtel ? { ...call(lap, span, calls), in: 'front', peer } : waitOn(lap, 'socket', peer);
  return {
    name: 'postgres',
    root: new URL('.', import.meta.url),
    front: { name: 'ledger', file: 'front.cjs' },
    env,
    // So each connection was opened by another request, and has served many.
    fastPath: (n) => `/stock/${n}`,
    incidents: {
      'slow-query': { path: '/sales', cause: database('sales', QUERY) },
      'n-plus-one': { path: '/orders', cause: database('order', QUERY, 20) },
      'full-pool': {
        path: '/customer',
        other: { path: '/backup', afterMs: -50 },
        cause: database('customer', 'pg-pool.connect'),
      },
    },
  };
}
