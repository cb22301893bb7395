// The span whose code is running, while the async hooks are on. New async resources inherit it.
'use strict';

const { setInterval, setTimeout } = require('node:timers');

const running = {
  /** @type {import('./span.js').Span | undefined} */
  span: undefined,
  /** The call of `fs` that is being made or carried on. @type {import('./files.js').FileCall | undefined} */
  file: undefined,
};

/**
 * Calls `fn` so that what it starts belongs to no span. The client's own timers and sockets would
 * otherwise seem to wake the request that happened to start them.
 * @template T
 * @param {() => T} fn
 */
function detached(fn) {
  const { span } = running;
  running.span = undefined;
  try {
    return fn();
  } finally {
    running.span = span;
  }
}

/**
 * A timer that belongs to no span and does not keep the process alive.
 * @typedef {(fn: () => void, ms: number) => NodeJS.Timeout} StartTimer
 */

/** @type {StartTimer} */
const backgroundTimeout = (fn, ms) => detached(() => setTimeout(fn, ms).unref());
/** @type {StartTimer} */
const backgroundInterval = (fn, ms) => detached(() => setInterval(fn, ms).unref());

module.exports = { running, detached, backgroundTimeout, backgroundInterval };
