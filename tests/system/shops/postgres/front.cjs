// A service on Express that queries Postgres through a pool of two, at $PGHOST and $PGPORT.
'use strict';

const express = require('express');
const { Pool } = require('pg');
const { report, timedWait } = require('../stopwatch.cjs');

const pool = new Pool({ max: 2, allowExitOnIdle: true });
const query = (lap, ms) => timedWait(lap, () => pool.query('SELECT pg_sleep($1)', [ms / 1000]));

const app = express();
const get = (route, work) => app.get(route, (_req, res) => work().then(() => res.json({})));

get('/stock/:id', () => query('stock', 0));
get('/sales', () => query('sales', 250));
get('/orders', async () => {
  for (let i = 0; i < 20; i++) await query('order', 10);
});
get('/backup', () => Promise.all([query('backup', 300), query('backup', 300)]));
get('/customer', () => query('customer', 0));

const server = app.listen(0, '127.0.0.1', () => report(server));
