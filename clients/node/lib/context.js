// Carries the current span across callbacks and awaits.
//
// AsyncLocalStorage does that at the least cost, but does not tell when the span changes. Samples,
// waits and holds need to know, so for them async hooks take its place.
'use strict';

const { AsyncLocalStorage, createHook, executionAsyncResource } = require('node:async_hooks');
const { clearTimeout } = require('node:timers');
const { isPromise } = require('node:util').types;
const { now } = require('./clock.js');
const { microtaskStart, startTask, switchTo, taskSerial } = require('./loop.js');
const { ORIGIN, Operation, watchSockets } = require('./operations.js');
const { backgroundTimeout, running } = require('./running.js');
const { noteTask } = require('./watchdog.js');

/** @typedef {import('./span.js').Span} Span */

/** For this long after a request's end, the work that it left running is still its own. */
const LINGER_MS = 1000;
/** For this long after the hooks were last needed, they serve the spans that began under them. */
const HANDOVER_MS = 10_000;

/** @type {AsyncLocalStorage<Span | undefined>} */
const storage = new AsyncLocalStorage();
/** The spans that the callbacks under way interrupted. @type {(Span | undefined)[]} */
const interrupted = [];
let isHooked = false;
/** Whether the thread has listened, run a span or been idle for a while. */
let isWorthHooks = false;
let users = 0;
/** @type {NodeJS.Timeout | undefined} */
let handover;

/** @type {(span: Span | undefined, time: number) => Span | undefined} */
const unlessExpired = (span, time) =>
  span?.ended && time - span.root.endedAt > LINGER_MS ? undefined : span;

/** @type {(id: number, type: string, trigger: number, resource: any) => void} */
function init(_id, type, _trigger, resource) {
  // V8 is far quicker at an access that meets few shapes, so the common kinds each have their own.
  if (type === 'PROMISE') {
    resource[ORIGIN] = running.span ?? null;
  } else if (type === 'TickObject' || type === 'Microtask') {
    resource[ORIGIN] = running.span ?? null;
  } else {
    initOperation(type, resource);
  }
}

/** @type {(type: string, resource: any) => void} */
function initOperation(type, resource) {
  // An agent that uses a socket again wraps its handle in a new resource.
  const reused = type === 'TCPWRAP' || type === 'TLSWRAP' ? resource.handle?.[ORIGIN] : undefined;
  // A connection's parser is reset while a request runs, but serves the next.
  const span = type === 'HTTPINCOMINGMESSAGE' ? undefined : running.span;
  try {
    resource[ORIGIN] = reused ?? new Operation(type, span);
  } catch {
    // An addon's resource may be frozen.
  }
}

/** As in init(), a promise, a tick and the rest each have an access of their own. */
function originOf(/** @type {any} */ resource) {
  const prototype = Object.getPrototypeOf(resource);
  if (prototype === Promise.prototype) return resource[ORIGIN];
  if (prototype === Object.prototype) return resource[ORIGIN];
  return resource[ORIGIN];
}

function before() {
  const resource = /** @type {any} */ (executionAsyncResource());
  const origin = originOf(resource);
  const isOutermost = interrupted.length === 0;
  interrupted.push(isOutermost ? undefined : running.span);
  const isOperation = origin instanceof Operation;
  /** @type {Span | undefined} */
  let span;
  if (isOperation) span = origin.span;
  // With no origin, it was made before the hooks were on.
  else span = origin === undefined ? storage.getStore() : (origin ?? undefined);
  // An interval that a request started is background work once the request is over.
  if (isOperation && origin.on === 'timer' && span?.ended && span.root.ended && resource._repeat) {
    span = undefined;
  }
  if (!isOutermost && span === running.span) return;

  const isTask = isOutermost && (isOperation || (origin === undefined && !isPromise(resource)));
  const time = isOutermost && !isTask ? microtaskStart() : now();
  if (isTask) startTask(time, origin, resource);
  if (isOutermost) noteTask(taskSerial());
  switchTo(unlessExpired(span, time), time);
}

function after() {
  const span = interrupted.pop();
  if (!interrupted.length) noteTask(0);
  if (!interrupted.length || span !== running.span) switchTo(span, now());
}

/** An exception in a hook would end the process. @type {(hook: () => void) => () => void} */
const guarded = (hook) => () => {
  try {
    hook();
  } catch {
    // One event is lost.
  }
};

/** @type {import('node:async_hooks').AsyncHook | undefined} */
let hook;

function enableHooks() {
  if (isHooked || !users || !isWorthHooks) return;
  watchSockets();
  interrupted.length = 0;
  switchTo(storage.getStore(), now());
  (hook ??= createHook({ init, before: guarded(before), after: guarded(after) })).enable();
  isHooked = true;
}

/** The hooks make a bare await several times slower, so a script that only computes is spared them. */
function startHooks() {
  isWorthHooks = true;
  enableHooks();
}

/** Asks for the hooks. Returns a function to call once, when they are no longer needed. */
function useHooks() {
  users++;
  clearTimeout(handover);
  enableHooks();
  return () => {
    if (--users) return;
    handover = backgroundTimeout(() => {
      hook?.disable();
      isHooked = false;
      running.span = undefined;
    }, HANDOVER_MS);
  };
}

/**
 * Calls `fn` with `span` as the current span.
 * @param {Span | undefined} span
 * @param {Function} fn
 * @param {unknown} self
 * @param {unknown[]} args
 * @param {boolean} [isCutOff] see switchTo()
 * @returns {any}
 */
function run(span, fn, self, args, isCutOff) {
  if (!isWorthHooks) startHooks();
  const former = running.span;
  const wasHooked = isHooked;
  if (wasHooked) {
    if (span === former && users) return Reflect.apply(fn, self, args);
    const time = now();
    switchTo(unlessExpired(span, time), time, isCutOff);
  }
  try {
    return users ? Reflect.apply(fn, self, args) : storage.run(span, Reflect.apply, fn, self, args);
  } finally {
    if (isHooked) switchTo(wasHooked ? former : storage.getStore(), now());
  }
}

/** The span that a new one would be a child of. */
function current() {
  const span = isHooked ? running.span : storage.getStore();
  if (!span?.ended || !span.root.ended) return span;
  // Work that outlives its root starts a tree of its own, unless a request just left it running.
  return span.root.kind === 'server' ? unlessExpired(span, now()) : undefined;
}

/** Returns a function that calls `fn` in the span that is current now. */
function bind(/** @type {Function} */ fn) {
  const span = current();
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  return function (...args) {
    return run(span, fn, this, args);
  };
}

module.exports = { useHooks, startHooks, run, current, bind };
