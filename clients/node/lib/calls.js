// A span for each outgoing call through `http`, `https` or `fetch`, which passes the trace on.
'use strict';

const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const { quoted } = require('./events.js');
const { traceparentOf } = require('./ids.js');
const { attach, currentSpan, ownsCall, whenAttached } = require('./opentelemetry.js');
const { IS_TRACED, lendForCall, peerOf } = require('./operations.js');
const { pathOf, withoutIds, withoutSecrets } = require('./paths.js');
const { Span } = require('./span.js');
const { errorName } = require('./spans.js');

const CALL = Symbol('traced call');
const FETCH_START = 'undici:request:create';

let isOn = false;
let installed = false;
let isInMessage = false;
let isOutOfOrder = false;

class Call {
  /**
   * @param {string} method
   * @param {string} url
   * @param {string | undefined} peer
   * @param {unknown} headers that the application set
   */
  constructor(method, url, peer, headers) {
    this.method = method;
    this.path = pathOf(url);
    this.peer = peer;
    this.status = 0;
    this.error = '';
    this.parent = currentSpan();
    this.activity = this.parent?.root.activity;
    if (this.activity) this.activity.calls++;
    /** The headers to add. @type {[string, string][]} */
    this.headers = [];
    /** @type {Span | undefined} */
    this.span = undefined;

    const hasTraceparent = hasHeader(headers, 'traceparent');
    if (ownsCall(this.parent, hasTraceparent)) return;
    const span = (this.span = new Span('', undefined, this.parent).open());
    span.kind = 'client';
    span.subject = this;
    span.makeAsync();
    const traceparent = hasTraceparent ? undefined : traceparentOf(span);
    if (!traceparent) return;
    this.headers.push(['traceparent', traceparent]);
    const state = span.root.caller?.state;
    if (state && !hasHeader(headers, 'tracestate')) this.headers.push(['tracestate', state]);
  }

  name() {
    return `${this.method} ${withoutIds(this.path)}`;
  }

  args() {
    const { method, peer, status, error } = this;
    let args = `{"method":${quoted(method)},"path":${quoted(withoutSecrets(this.path))}`;
    if (peer) args += `,"peer":${quoted(peer)}`;
    if (status) args += `,"status":${status}`;
    if (error || status >= 500) args += `,"error":${error ? quoted(error) : true}`;
    return `${args}}`;
  }

  end(/** @type {any} */ error = undefined) {
    if (this.activity) this.activity.calls--;
    this.activity = undefined;
    if (!this.span || this.span.ended) return;
    if (error) this.error = typeof error.code === 'string' ? error.code : errorName(error);
    this.span.end();
  }
}

/** Whether headers, in any form that `http` and undici take, have the lower-case `name`. */
function hasHeader(/** @type {any} */ headers, /** @type {string} */ name) {
  if (typeof headers === 'string') return `\n${headers.toLowerCase()}`.includes(`\n${name}:`);
  if (!Array.isArray(headers)) return headers?.[name] !== undefined;
  return headers.some((item, i) => {
    const key = Array.isArray(headers[0]) ? item?.[0] : i % 2 ? '' : item;
    return String(key).toLowerCase() === name;
  });
}

/** The parser pushes null at the end of the body, whether or not the application reads it. */
function endWithBody(/** @type {any} */ response, /** @type {Call} */ call) {
  const { push } = response;
  response.push = (/** @type {unknown} */ chunk, /** @type {unknown} */ encoding) => {
    if (chunk === null) call.end();
    return push.call(response, chunk, encoding);
  };
}

/** @type {(call: Call, event: unknown, value: any) => void} */
function followRequest(call, event, value) {
  switch (event) {
    case 'socket':
      lendForCall(value, call.parent);
      call.peer = peerOf(value) ?? call.peer;
      break;
    case 'response':
      call.status = value.statusCode;
      endWithBody(value, call);
      break;
    case 'upgrade':
    case 'connect':
      if (value.socket) value.socket[IS_TRACED] = false;
      call.status = value.statusCode;
      call.end();
      break;
    case 'error':
      call.end(value);
      break;
    case 'close':
      call.end({ code: 'aborted' });
  }
}

/**
 * Node's diagnostics channels come too late to add a header. Listeners would change what becomes of
 * a response or an error that the application does not listen for.
 */
function wrapHttp() {
  const prototype = /** @type {any} */ (require('node:http').ClientRequest.prototype);
  const { _storeHeader: storeHeader } = prototype;
  const ownEmit = Object.hasOwn(prototype, 'emit') ? prototype.emit : undefined;
  const inherited = Object.getPrototypeOf(prototype);
  /** @type {(this: any, firstLine: string, headers: unknown) => unknown} */
  prototype._storeHeader = function (firstLine, headers) {
    if (!isOn || this[CALL] || this.destroyed) return storeHeader.call(this, firstLine, headers);
    const call = (this[CALL] = new Call(this.method, this.path, this.host, headers));
    if (this.socket) followRequest(call, 'socket', this.socket);
    // Added as text, which serves each form of `headers` and leaves the application's own as it was.
    let head = firstLine;
    for (const [name, value] of call.headers) head += `${name}: ${value}\r\n`;
    try {
      return storeHeader.call(this, head, headers);
    } catch (error) {
      call.end(error);
      throw error;
    }
  };
  /** @type {(this: any, ...args: unknown[]) => unknown} */
  prototype.emit = function (...args) {
    if (this[CALL]) followRequest(this[CALL], args[0], args[1]);
    return Reflect.apply(ownEmit ?? inherited.emit, this, args);
  };
}

function peerOfOrigin(/** @type {unknown} */ origin) {
  const [, scheme, host] = /^(\w+):\/\/(?:[^/]*@)?([^/]*)/.exec(String(origin)) ?? [];
  return !host || /:\d+$/.test(host) ? host : `${host}:${scheme === 'https' ? 443 : 80}`;
}

/** OpenTelemetry's header shows that it records a call, so its subscriber must come first. */
function subscribeLast() {
  // The list of subscribers must not change while a message goes through it.
  isOutOfOrder = isInMessage;
  if (isInMessage) return process.nextTick(subscribeLast);
  unsubscribe(FETCH_START, startFetch);
  subscribe(FETCH_START, startFetch);
}

function startFetch(/** @type {any} */ { request }) {
  // Undici does not say when these end.
  if (!isOn || request.upgrade || request.method === 'CONNECT') return;
  isInMessage = true;
  attach();
  isInMessage = false;
  if (isOutOfOrder) return;
  const { method, path, origin, headers } = request;
  const call = (request[CALL] = new Call(method, path, peerOfOrigin(origin), headers));
  for (const [name, value] of call.headers) request.addHeader(name, value);
}

/** Only the first of these messages comes in the caller's async context. */
function watchUndici() {
  /** @type {(name: string, handle: (call: Call, message: any) => void) => void} */
  const follow = (name, handle) =>
    subscribe(`undici:${name}`, (/** @type {any} */ message) => {
      if (message.request?.[CALL]) handle(message.request[CALL], message);
    });
  subscribe(FETCH_START, startFetch);
  whenAttached(subscribeLast);
  follow('client:sendHeaders', (call, { socket }) => socket && lendForCall(socket, call.parent));
  follow('request:headers', (call, { response }) => (call.status = response.statusCode));
  follow('request:trailers', (call) => call.end());
  follow('request:error', (call, { error }) => call.end(error));
}

function traceCalls(/** @type {boolean} */ wanted) {
  isOn = wanted;
  if (!wanted || installed) return;
  installed = true;
  wrapHttp();
  watchUndici();
}

module.exports = { traceCalls };
