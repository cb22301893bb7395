// The calls with which an application makes its own spans, instants and counters.
'use strict';

const { setImmediate } = require('node:timers');
const { isAsyncFunction, isPromise } = require('node:util').types;
const { isMainThread } = require('node:worker_threads');
const { now } = require('./clock.js');
const context = require('./context.js');
const events = require('./events.js');
const { currentSpan } = require('./opentelemetry.js');
const { send } = require('./outbox.js');
const { detached } = require('./running.js');
const { Span, asyncNames, sendBegins } = require('./span.js');

/** @type {unknown[]} */
const NO_ARGUMENTS = [];

/** @type {(span: Span, work: unknown) => boolean} */
const isExpectedAsync = (span, work) =>
  isAsyncFunction(work) || (span.root === span && asyncNames.has(span.name));

/** An error's class. Its message is left out, since it may quote a secret. */
function errorName(/** @type {any} */ error) {
  try {
    return typeof error.name === 'string' ? events.toName(error.name) : typeof error;
  } catch {
    return typeof error;
  }
}

/**
 * Returns a new promise, since a handler on the original would hide an unhandled rejection.
 * @param {Span} span
 * @param {Promise<unknown>} promise
 */
function endWhenSettled(span, promise) {
  span.makeAsync();
  const followed = promise.then(
    (value) => {
      span.end();
      return value;
    },
    (error) => {
      span.end(errorName(error));
      throw error;
    },
  );
  // Such as the `child` of a promisified exec().
  for (const key in promise) Reflect.set(followed, key, Reflect.get(promise, key));
  return followed;
}

function isThenable(/** @type {any} */ value) {
  try {
    return typeof value?.then === 'function';
  } catch {
    return false;
  }
}

/**
 * Follows a thenable that is not a native promise. Calling then() on a query builder would run the
 * query, so the caller's own call is awaited. If none comes in this turn of the event loop, the span
 * ends where its function returned. Returns false if the value cannot be followed.
 * @param {Span} span
 * @param {any} value
 */
function endWhenAwaited(span, value) {
  const { then } = value;
  const own = Reflect.getOwnPropertyDescriptor(value, 'then');
  const returnedAt = now();
  let isAwaited = false;

  function restore() {
    if (own) Reflect.defineProperty(value, 'then', own);
    else Reflect.deleteProperty(value, 'then');
  }

  /** @type {(this: unknown, onValue: any, onError: any, ...rest: unknown[]) => unknown} */
  function follow(onValue, onError, ...rest) {
    if (value.then === follow) restore();
    isAwaited = true;
    const fulfil = (/** @type {unknown} */ result) => {
      if (!span.ended) span.end();
      return typeof onValue === 'function' ? onValue(result) : result;
    };
    const reject = (/** @type {unknown} */ error) => {
      if (!span.ended) span.end(errorName(error));
      if (typeof onError === 'function') return onError(error);
      throw error;
    };
    return then.call(this, fulfil, reject, ...rest);
  }

  const replacement = { value: follow, configurable: true, writable: true };
  if (!Reflect.defineProperty(value, 'then', replacement)) return false;
  span.makeAsync();
  function endUnlessAwaited() {
    if (isAwaited) return;
    if (value.then === follow) restore();
    span.end(undefined, returnedAt);
  }
  detached(() => setImmediate(endUnlessAwaited));
  return true;
}

/**
 * @template T
 * @param {string} name
 * @param {object | null | undefined | (() => T)} args
 * @param {() => T} [fn]
 * @returns {T}
 */
function span(name, args, fn) {
  const work = fn ?? /** @type {() => T} */ (args);
  const opened = new Span(events.toName(name), fn && args, currentSpan()).open();
  if (!isMainThread && isExpectedAsync(opened, work)) opened.makeAsync();
  let result;
  try {
    result = context.run(opened, work, undefined, NO_ARGUMENTS);
  } catch (error) {
    opened.end(errorName(error));
    throw error;
  }
  if (typeof result === 'object' && isThenable(result)) {
    if (isPromise(result)) return /** @type {T} */ (endWhenSettled(opened, result));
    if (endWhenAwaited(opened, result)) return result;
  }
  opened.end();
  return result;
}

/** @type {typeof import('../types.js').instant} */
function instant(name, args) {
  const parent = currentSpan();
  if (parent) parent.emit(events.toName(name), now(), events.toArgs(args));
  else events.instant(events.toName(name), now(), events.toArgs(args));
}

/** @type {typeof import('../types.js').traceId} */
const traceId = () => currentSpan()?.identify().traceId;

/** @type {typeof import('../types.js').setAttributes} */
function setAttributes(attributes) {
  const current = currentSpan();
  try {
    if (current?.foreign) current.foreign.setAttributes(attributes);
    else if (current && !current.ended)
      current.attributes = { ...current.attributes, ...attributes };
  } catch {
    // A getter threw.
  }
}

/** @type {typeof import('../types.js').counter} */
function counter(name, value) {
  // A missing value is the caller's mistake. As text, the daemon reports it.
  events.counter(events.toName(name), now(), events.toArgs(value ?? 'no value'));
}

/** @type {typeof import('../types.js').flush} */
function flush() {
  sendBegins(Infinity);
  send();
}

module.exports = { span, instant, counter, traceId, setAttributes, flush, errorName };
