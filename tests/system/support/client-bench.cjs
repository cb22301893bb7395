// The programs that the node-client benchmark measures. Each prints one line of JSON.
//
//   node client-bench.cjs calls ADDRESS KIND COUNT
//   node client-bench.cjs serve ADDRESS MODE
//
// CPU time is that of the whole process, with the kernel's share and all of V8's threads.
'use strict';

const http = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const traced = require('../../../clients/node');

/** Few enough for the socket and the buffer, so that none is dropped, which would be cheaper. */
const BURST = 10_000;

const cpuUs = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b);
const repeat = (call) => () => {
  for (let i = 0; i < BURST; i++) call(i);
};
const repeatAwaited = (call) => async () => {
  for (let i = 0; i < BURST; i++) await call(i);
};

let sum = 0;
const work = (i) => (sum += i & 1);
const asyncWork = async (i) => work(i);
const syncSpans = repeat((i) => traced.span('db.query', { user: i }, () => work(i)));
const asyncSpans = repeatAwaited((i) => traced.span('db.query', { user: i }, () => asyncWork(i)));
const BURSTS = {
  bare: repeat(work),
  span: syncSpans,
  child: () => traced.span('request', async () => syncSpans()),
  'bare async': repeatAwaited(asyncWork),
  'async span': asyncSpans,
  'async child': () => traced.span('request', asyncSpans),
};

async function calls(kind, count) {
  async function perform(total) {
    for (let done = 0; done < total; done += BURST) {
      await BURSTS[kind]();
      for (traced.flush(); traced.stats().bufferedBytes;) await sleep(2);
    }
  }
  await perform(count / 5);
  const start = cpuUs();
  await perform(count);
  console.log(JSON.stringify({ us: (cpuUs() - start) / count, ...traced.stats(), sum }));
}

/** Each request waits twice and answers with a kilobyte of JSON. /cpu gives the time so far. */
function serve(mode) {
  const span = mode === 'bare' ? (_name, _args, fn) => fn() : traced.span;
  if (mode !== 'bare') {
    traced.traceHttp();
    traced.traceRuntime();
  }
  if (mode === 'profiled') traced.profile.start();

  const rows = Array.from({ length: 25 }, (_, id) => ({ id, name: `item ${id}`, cents: id * 99 }));
  const wait = () => new Promise(setImmediate);
  const server = http.createServer(async ({ url }, response) => {
    if (url === '/cpu') return response.end(JSON.stringify({ us: cpuUs(), ...traced.stats() }));
    await span('auth', null, wait);
    await span('db.query', { table: 'orders' }, wait);
    response.end(span('render', null, () => JSON.stringify(rows)));
  });
  server.listen(0, '127.0.0.1', () => console.log(server.address().port));
}

const [command, address, kind, count] = process.argv.slice(2);
traced.configure({ address });
({ calls, serve })[command](kind, Number(count));
