// What a service tells the harness: its port, and when named work and GC pauses began and ended.
// It knows nothing of requests or traces, and speaks only over the harness's IPC channel.
'use strict';

const { PerformanceObserver } = require('node:perf_hooks');
const { setImmediate: nextTurn } = require('node:timers/promises');

const laps = [];

function lap(name, start, end = performance.now()) {
  if (process.connected) laps.push({ name, start, end });
}

const gcLap = ({ startTime, duration }) => lap('gc', startTime, startTime + duration);

function timed(name, work) {
  const start = performance.now();
  try {
    return work();
  } finally {
    lap(name, start);
  }
}

async function timedWait(name, work) {
  const start = performance.now();
  try {
    return await work();
  } finally {
    lap(name, start);
  }
}

/** Call once `server` listens. The service ends by itself when the harness leaves. */
function report(server) {
  if (!process.connected) return;
  const observer = new PerformanceObserver((list) => list.getEntries().forEach(gcLap));
  observer.observe({ entryTypes: ['gc'] });
  process.on('message', async () => {
    // A pause reaches its observer a turn late.
    await nextTurn();
    observer.takeRecords().forEach(gcLap);
    process.send({ origin: performance.timeOrigin, laps: laps.splice(0) });
  });
  process.on('disconnect', () => {
    server.close();
    server.closeAllConnections();
  });
  process.send({ port: server.address().port });
}

module.exports = { timed, timedWait, report };
