// Puts the client together, and says what happens when the process ends.
'use strict';

const heap = require('./heap.js');
const { traceHttp } = require('./http.js');
const { configure, finish, stats } = require('./outbox.js');
const { finishPreload, startPreload } = require('./preload.js');
const { start, stop } = require('./profile.js');
const { traceRuntime } = require('./runtime.js');
const { counter, errorName, flush, instant, setAttributes, span, traceId } = require('./spans.js');

// Unlike a handler of uncaughtException, a monitor leaves the process's fate as it was.
process.on('uncaughtExceptionMonitor', (error) => {
  instant('uncaught exception', { error: errorName(error) });
  flush();
});

process.on('exit', () => {
  finishPreload();
  stop();
  heap.stop();
  flush();
  finish();
});

module.exports = {
  configure,
  span,
  instant,
  counter,
  traceId,
  setAttributes,
  traceHttp,
  traceRuntime,
  profile: { start, stop },
  heapProfile: { start: heap.start, stop: heap.stop },
  flush,
  stats,
  startPreload,
};
