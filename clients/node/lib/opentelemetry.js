// Follows the application's OpenTelemetry, if it has one: each span that it makes active becomes
// the current span here too, so that samples, waits and our own spans carry its ids.
'use strict';

const { now } = require('./clock.js');
const context = require('./context.js');
const { Span } = require('./span.js');

const API = Symbol.for('opentelemetry.js.api.1');
const SPAN_KEY = Symbol.for('OpenTelemetry Context Key SPAN');
const SUPPRESS_KEY = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');
const INVALID_SPAN_ID = '0000000000000000';
const [SERVER, CLIENT, CONSUMER] = [1, 2, 4];

/** @type {WeakMap<object, Span>} */
const standIns = new WeakMap();
let isFollowing = false;
/** OpenTelemetry's context manager, which only an SDK registers. @type {any} */
let manager;
/** A request of ours whose handler is starting. @type {Span | undefined} */
let provisional;

/** Called when an SDK is found. */
let onAttach = () => {};

/** A span that was not sampled has no kind. */
function isServerSpan(/** @type {any} */ foreign) {
  if (foreign.kind !== undefined) return foreign.kind === SERVER;
  return Object.hasOwn(require('node:http').Server.prototype, 'emit');
}

/** Closes the stand-in for a root when OpenTelemetry ends the span itself. */
function endWith(/** @type {Span} */ root, /** @type {any} */ foreign) {
  const { end } = foreign;
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  foreign.end = function (...args) {
    // If the request was waiting, this ends the wait.
    if (!root.ended) context.run(root, () => root.close(now()), undefined, [], true);
    root.foreign = undefined;
    return Reflect.apply(end, this, args);
  };
}

/** The span of ours that stands for the one in an OpenTelemetry context. */
function standInFor(/** @type {any} */ otelContext) {
  try {
    const foreign = otelContext.getValue(SPAN_KEY);
    return foreign && (standIns.get(foreign) ?? newStandIn(foreign));
  } catch {
    // Another vendor's implementation of the API may lack something.
    return undefined;
  }
}

/** @returns {Span | undefined} */
function newStandIn(/** @type {any} */ foreign) {
  const { traceId, spanId, isRemote, traceFlags } = foreign.spanContext();
  if (isRemote || spanId === INVALID_SPAN_ID) return undefined;

  const outer = context.current();
  const takesOver = provisional !== undefined && outer === provisional && isServerSpan(foreign);
  const isEntry = takesOver || foreign.kind === SERVER || foreign.kind === CONSUMER;
  const parent = !isEntry && outer?.traceId === traceId ? outer : undefined;
  const span = new Span('', undefined, parent);
  span.parent = undefined;
  span.traceId = traceId;
  span.spanId = spanId;
  span.foreign = foreign;
  if (foreign.kind === CLIENT) span.kind = 'client';
  if (parent) {
    // Its end is not seen, so it lasts as long as its root.
    span.ended = true;
  } else {
    if (takesOver || foreign.kind === SERVER) span.kind = 'server';
    span.caller = { traceId, spanId, flags: traceFlags & 1 ? '01' : '00' };
    span.subject = { name: () => nameOf(foreign) };
    endWith(span, foreign);
  }
  if (takesOver) provisional?.discard();
  standIns.set(foreign, span);
  return span;
}

/** Until its end, a server span is named after its method alone. */
function nameOf(/** @type {any} */ { name, attributes }) {
  const route = attributes?.['http.route'];
  return route && !String(name).includes(' ') ? `${name} ${route}` : name;
}

/** Returns whether the application has an SDK. It may start one at any time. */
function attach() {
  if (!isFollowing) return false;
  const found = /** @type {any} */ (globalThis)[API]?.context;
  if (!found || found === manager) return found !== undefined;
  manager = found;
  const original = found.with;
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  found.with = function (...args) {
    const span = isFollowing ? standInFor(args[0]) : undefined;
    return span ? context.run(span, original, this, args) : Reflect.apply(original, this, args);
  };
  onAttach();
  return true;
}

/** The parent for a new span. */
function currentSpan() {
  const span = context.current();
  // The active span may have been entered before attach().
  return span || !attach() ? span : unlessEnded(standInFor(manager.active()));
}

const unlessEnded = (/** @type {Span | undefined} */ span) => (span?.root.ended ? undefined : span);

/** OpenTelemetry's span for the request that is arriving, if it saw the request first. */
function arrivingRequest() {
  const span = attach() ? unlessEnded(standInFor(manager.active())) : undefined;
  if (!span || span.root !== span || !isServerSpan(span.foreign)) return undefined;
  span.kind = 'server';
  return span;
}

/**
 * Starts a request's handler in `span`, which is closed unsent if OpenTelemetry then starts a
 * server span of its own.
 * @type {(span: Span, emit: Function, server: unknown, args: unknown[]) => any}
 */
function runUnlessTakenOver(span, emit, server, args) {
  provisional = span;
  try {
    return context.run(span, emit, server, args);
  } finally {
    provisional = undefined;
  }
}

/**
 * Whether an outgoing call is OpenTelemetry's to record, or is its own export.
 * @param {Span | undefined} parent
 * @param {boolean} hasTraceparent
 */
function ownsCall(parent, hasTraceparent) {
  if (!attach()) return false;
  if (hasTraceparent || manager.active().getValue(SUPPRESS_KEY)) return true;
  if (parent?.foreign && parent.kind === 'client') return true;
  // Where its calls carry other headers, there is no sign of whether it has seen this one.
  const fields = /** @type {any} */ (globalThis)[API].propagation?.fields();
  return parent?.root.foreign !== undefined && !fields?.includes('traceparent');
}

function whenAttached(/** @type {() => void} */ listener) {
  onAttach = listener;
}

function setFollowing(/** @type {boolean} */ isOn) {
  isFollowing = isOn;
  attach();
}

module.exports = {
  setFollowing,
  whenAttached,
  attach,
  currentSpan,
  arrivingRequest,
  runUnlessTakenOver,
  ownsCall,
};
