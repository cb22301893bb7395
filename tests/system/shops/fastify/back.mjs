// The downstream service, on Koa.

import { setTimeout as sleep } from 'node:timers/promises';
import Router from '@koa/router';
import Koa from 'koa';
import '../../support/to-reversed.cjs';
import { report, timed } from '../stopwatch.cjs';
import { FareTable, findPromoCodes } from './culprits.mjs';

const fares = new FareTable();
const router = new Router({ prefix: '/v2' });

const answerAfter =
  (ms, status = 200) =>
  async (context) => {
    if (ms) await sleep(ms);
    context.status = status;
    context.body = context.params;
  };

router.get('/airports/:code', answerAfter(0));
router.get('/travellers/:uuid', answerAfter(25));
router.get('/seats/:uuid', answerAfter(11));
router.get('/hotels/:slug', answerAfter(17));
router.get('/trips/:uuid/rooms', answerAfter(190));
router.get('/weather', answerAfter(45));
router.get('/cars', answerAfter(120));
router.get('/flights', answerAfter(280));
router.get('/mirrors/near', answerAfter(160));
router.get('/mirrors/far', answerAfter(380));
router.get('/visas/:country', answerAfter(420));
router.post('/audit', answerAfter(450));
router.post('/payments', answerAfter(210, 503));
router.get('/loyalty', async (context) => {
  await sleep(170);
  context.respond = false;
  context.socket.destroy();
});
router.get('/promotions', (context) => {
  context.body = { found: timed('findPromoCodes', () => findPromoCodes(260)) };
});
router.get('/fares/cheapest', async (context) => {
  await sleep(8);
  context.body = { fare: timed('rankFares', () => fares.rankFares(180)) };
});

const server = new Koa().use(router.routes()).listen(0, '127.0.0.1', () => report(server));
