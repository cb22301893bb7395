// The public interface, which types.d.ts documents, and what happens when the process ends.
'use strict';

const { traceHttp } = require('./lib/http.js');
const { configure, finish, stats } = require('./lib/outbox.js');
const profile = require('./lib/profile.js');
const { traceRuntime } = require('./lib/runtime.js');
const { counter, errorName, flush, instant, span } = require('./lib/spans.js');

// Unlike a handler of uncaughtException, a monitor leaves the process's fate as it was.
process.on('uncaughtExceptionMonitor', (error) => {
  instant('uncaught exception', { error: errorName(error) });
  flush();
});

process.on('exit', () => {
  profile.stop();
  flush();
  finish();
});

/** @type {typeof import('./types.js')} */
module.exports = {
  configure,
  span,
  instant,
  counter,
  traceHttp,
  traceRuntime,
  profile,
  flush,
  stats,
};
