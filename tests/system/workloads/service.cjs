// A program to profile that works on command, so that a test knows what its log holds by when.
// Each line of standard input names a command, and is answered with "done".

const { once } = require('node:events');
const readline = require('node:readline');
const { isMainThread, Worker } = require('node:worker_threads');

// CPU time, not wall time: a busy machine gives as many ticks as a quiet one.
function forAWhile(work) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 80_000) work();
}

function churn() {
  let x = 1;
  for (let i = 0; i < 200_000; i++) x = (x * 31 + i) & 0xffffff;
  return x;
}

function onMainThread() {
  forAWhile(churn);
}

function inWorker() {
  forAWhile(churn);
}

function inNativeCode() {
  const text = JSON.stringify(Array.from({ length: 5000 }, (_, id) => ({ id, name: `n${id}` })));
  forAWhile(() => JSON.parse(text));
}

const commands = {
  nothing() {},
  spin: onMainThread,
  native: inNativeCode,
  worker: () => once(new Worker(__filename), 'exit'),
};

async function serve() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    await commands[line]();
    console.log('done');
  }
}

if (isMainThread) serve();
else inWorker();
