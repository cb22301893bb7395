// Spans and their trees.
//
// A tree that ran in one go is sent as slices of the thread. Any other is sent as async slices
// that share an id, which is how the daemon and the viewers know them for one request.
//
// The main thread holds a tree's events until it knows which kind it is. A worker may be ended at
// any moment, so it sends them at once, as the kind that it expects.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');
const { setImmediate, setTimeout } = require('node:timers');
const { isAsyncFunction, isPromise } = require('node:util').types;
const { isMainThread } = require('node:worker_threads');
const { now } = require('./clock.js');
const events = require('./events.js');
const { send } = require('./outbox.js');

/** A span that is open for this long has its begin sent ahead, so that a hang shows. */
const HUNG_MS = 500;
/** Events that may wait to learn their tree's kind. Past it, the tree is made async. */
const MAX_HELD = 1024;
/** Hung spans that may wait for room in the buffer. Those that never end would else be a leak. */
const MAX_WAITING = 10_000;
const MAX_ASYNC_NAMES = 1024;

/** @type {AsyncLocalStorage<Span | undefined>} */
const context = new AsyncLocalStorage();
let lastId = 0;
/** In a worker, the names of roots that were taken for synchronous and were not. */
const asyncNames = new Set();

/** The open spans whose begin is not sent, as a list from the newest. @type {Span | undefined} */
let newest;
let watching = false;
/** How many open spans have their begin sent, and what the trace was last told of that. */
let begun = 0;
let shownBegun = 0;

class Span {
  /**
   * @param {string} name
   * @param {unknown} args
   * @param {Span | undefined} root of the tree that it joins
   */
  constructor(name, args, root) {
    this.name = name;
    this.args = args;
    /** @type {Span} */
    this.root = root ?? this;
    this.ended = false;
    this.isBeginSent = false;

    /** Of a root: its tree's async id, or 0 while the tree may yet be slices of the thread. */
    this.id = 0;
    /** Of a root: what ended in its tree while `id` was 0.
     * @type {{ name: string, start: number, end: number | undefined, args: string }[] | undefined} */
    this.held = undefined;
    /** Of a root in a worker: whether part of its tree was sent as slices of the thread. */
    this.isOnThread = false;
    /** Of a root: its tree's open spans by name. @type {Map<string, Namesakes> | undefined} */
    this.names = undefined;

    this.namesakes = root?.namesakesOf(name);
    this.ordinal = this.namesakes?.join() ?? 1;

    this.isListed = true;
    /** @type {Span | undefined} */
    this.newer = undefined;
    /** @type {Span | undefined} */
    this.older = newest;
    if (newest) newest.newer = this;
    newest = this;
    this.start = now();
  }

  namesakesOf(/** @type {string} */ name) {
    this.names ??= new Map();
    let namesakes = this.names.get(name);
    if (!namesakes) {
      // A root that stays open for good must not collect names for good.
      if (this.names.size % MAX_HELD === MAX_HELD - 1) {
        for (const [key, { open }] of this.names) if (!open) this.names.delete(key);
      }
      this.names.set(name, (namesakes = new Namesakes()));
      if (name === this.name) namesakes.join();
    }
    return namesakes;
  }

  /** Says that the span outlasts the call that started it. */
  makeAsync() {
    if (this.ordinal > 1) this.name += ` #${this.ordinal}`;
    this.ordinal = 1;
    if (!this.root.id) this.root.assignId();
    if (!watching) watchForHangs();
  }

  assignId() {
    this.id = lastId = (lastId % 999_999_999) + 1;
    this.releaseHeld();
    if (!this.isOnThread) return;
    if (asyncNames.size === MAX_ASYNC_NAMES) asyncNames.clear();
    asyncNames.add(this.name);
  }

  releaseHeld() {
    const { held } = this;
    if (!held) return;
    this.held = undefined;
    for (const { name, start, end, args } of held) this.emit(name, start, end, args);
  }

  /**
   * Sends a slice of this root's tree, or with no `end` an instant.
   * @param {string} name
   * @param {number} start
   * @param {number | undefined} end
   * @param {string} args
   */
  emit(name, start, end, args) {
    if (!this.id && !this.ended) {
      if (isMainThread) {
        if ((this.held ??= []).push({ name, start, end, args }) === MAX_HELD) this.assignId();
        return;
      }
      this.isOnThread = true;
    }
    if (end === undefined) events.instant(name, this.id, start, args);
    else events.slice(name, this.id, start, end, args);
  }

  unlist() {
    if (!this.isListed) return;
    if (this.older) this.older.newer = this.newer;
    if (this.newer) this.newer.older = this.older;
    else newest = this.older;
    this.older = this.newer = undefined;
    this.isListed = false;
  }

  /**
   * @param {string} [error]
   * @param {number} [time]
   */
  end(error, time = now()) {
    this.ended = true;
    this.unlist();
    if (this.namesakes) this.namesakes.open--;
    let args = events.toArgs(this.args);
    // Timers and sockets that were made inside the span keep it alive.
    this.args = undefined;
    if (error) args = `{"error":${JSON.stringify(error)}${args ? `,${args.slice(1)}` : '}'}`;
    this.releaseHeld();
    if (!this.isBeginSent) return this.root.emit(this.name, this.start, time, args);
    begun--;
    events.end(this.name, this.root.id, time, args);
  }
}

/**
 * Numbers the spans of one name that are open at once in a tree. An async end closes the latest
 * begin of its name, so two that cross would swap their ends if both kept it.
 */
class Namesakes {
  open = 0;
  last = 0;

  join() {
    return (this.last = this.open++ ? this.last + 1 : 1);
  }
}

/** Sends the begins of the spans that were open at `time`. */
function sendBegins(/** @type {number} */ time) {
  const due = [];
  for (let span = newest; span; span = span.older) if (span.start <= time) due.push(span);
  for (const [i, span] of due.reverse().entries()) {
    span.makeAsync();
    span.isBeginSent = events.begin(span.name, span.root.id, span.start, events.toArgs(span.args));
    if (span.isBeginSent) begun++;
    if (span.isBeginSent || i >= MAX_WAITING) span.unlist();
  }
}

function watchForHangs() {
  watching = true;
  setTimeout(() => {
    sendBegins(now() - HUNG_MS);
    // The daemon draws an open span up to its process's latest event, so time must be seen to pass.
    if (begun || shownBegun) counter('long-running spans', (shownBegun = begun));
    watching = false;
    if (newest || begun) watchForHangs();
  }, HUNG_MS).unref();
}

/** Work that outlives its tree's root starts a tree of its own. */
function currentRoot() {
  const span = context.getStore();
  return span && !(span.ended && span.root.ended) ? span.root : undefined;
}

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
  setImmediate(() => {
    if (isAwaited) return;
    if (value.then === follow) restore();
    span.end(undefined, returnedAt);
  });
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
  const opened = new Span(events.toName(name), fn && args, currentRoot());
  if (!isMainThread && isExpectedAsync(opened, work)) opened.makeAsync();
  let result;
  try {
    result = context.run(opened, work);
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

/**
 * Starts the root of an async tree, which the caller ends.
 * @param {string} name
 * @param {object} args
 */
function startRoot(name, args) {
  const root = new Span(events.toName(name), args, undefined);
  root.makeAsync();
  return root;
}

/** @type {typeof import('../types.js').instant} */
function instant(name, args) {
  const root = currentRoot();
  if (root) root.emit(events.toName(name), now(), undefined, events.toArgs(args));
  else events.instant(events.toName(name), 0, now(), events.toArgs(args));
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

module.exports = { span, instant, counter, flush, context, startRoot, errorName };
