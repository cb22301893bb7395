// A span for each outgoing call through `http`, `https` or `fetch`, which passes the trace on.
'use strict';

const { subscribe, unsubscribe } = require('node:diagnostics_channel');
const { quoted } = require('./events.js');
const { traceparentOf } = require('./ids.js');
const { attach, currentSpan, ownsCall, whenAttached } = require('./opentelemetry.js');
const { lendForCall, peerOf } = require('./operations.js');
const { pathOf, withoutIds, withoutSecrets } = require('./paths.js');
const { Span } = require('./span.js');
const { errorName } = require('./spans.js');

const CALL = Symbol('traced call');
const FETCH_START = 'undici:request:create';
const HEADER_LINE = /^([^:\r\n]+):/gm;

let isOn = false;
let installed = false;
let isInMessage = false;
let isOutOfOrder = false;

class Call {
  /**
   * @param {string} method
   * @param {string} url
   * @param {string | undefined} peer
   * @param {string[]} headerNames in lower case
   */
  constructor(method, url, peer, headerNames) {
    this.method = method;
    this.path = pathOf(url);
    this.peer = peer;
    this.status = 0;
    this.error = '';
    this.parent = currentSpan();
    this.activity = this.parent?.root.activity;
    if (this.activity) this.activity.calls++;
    /** The headers to add, as names and values in turn. @type {string[]} */
    this.headers = [];
    /** @type {Span | undefined} */
    this.span = undefined;

    const hasTraceparent = headerNames.includes('traceparent');
    if (ownsCall(this.parent, hasTraceparent)) return;
    const span = (this.span = new Span('', undefined, this.parent).open());
    span.kind = 'client';
    span.subject = this;
    span.makeAsync();
    const traceparent = hasTraceparent ? undefined : traceparentOf(span);
    if (!traceparent) return;
    this.headers.push('traceparent', traceparent);
    const state = span.root.caller?.state;
    if (state && !headerNames.includes('tracestate')) this.headers.push('tracestate', state);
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

/** The names in headers of any form that `http` and undici take. @returns {string[]} */
function namesIn(/** @type {unknown} */ headers) {
  let names;
  if (typeof headers === 'string')
    names = [...headers.matchAll(HEADER_LINE)].map(([, name]) => name);
  else if (!Array.isArray(headers)) names = Object.keys(headers ?? {});
  else if (Array.isArray(headers[0])) names = headers.map((pair) => pair[0]);
  else names = headers.filter((_, i) => i % 2 === 0);
  return names.map((name) => String(name).toLowerCase());
}

/** Returns what to store as the headers of `request`. */
function addHeaders(
  /** @type {any} */ request,
  /** @type {any} */ headers,
  /** @type {string[]} */ added,
) {
  if (!added.length) return headers;
  if (!headers) return added;
  const isList = Array.isArray(headers);
  if (isList && !Array.isArray(headers[0])) return [...headers, ...added];
  const result = isList ? [...headers] : headers;
  for (let i = 0; i < added.length; i += 2) {
    if (isList) result.push([added[i], added[i + 1]]);
    else request.setHeader(added[i], added[i + 1]);
  }
  return result;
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
    const call = (this[CALL] = new Call(this.method, this.path, this.host, namesIn(headers)));
    if (this.socket) followRequest(call, 'socket', this.socket);
    try {
      return storeHeader.call(this, firstLine, addHeaders(this, headers, call.headers));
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
  if (!isOn) return;
  isInMessage = true;
  attach();
  isInMessage = false;
  if (isOutOfOrder) return;
  const { method, path, origin, headers } = request;
  const call = (request[CALL] = new Call(method, path, peerOfOrigin(origin), namesIn(headers)));
  for (let i = 0; i < call.headers.length; i += 2) {
    request.addHeader(call.headers[i], call.headers[i + 1]);
  }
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
