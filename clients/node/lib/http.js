// A span for each incoming HTTP request.
'use strict';

const net = require('node:net');
const context = require('./context.js');
const { quoted } = require('./events.js');
const { readCaller } = require('./ids.js');
const { patchLoadedLibraries } = require('./libraries.js');
const { noteConnection } = require('./loop.js');
const { arrivingRequest, runUnlessTakenOver } = require('./opentelemetry.js');
const { pathOf, withoutIds, withoutSecrets } = require('./paths.js');
const { isSupported } = require('./platform.js');
const { routeOf } = require('./routes.js');
const { running } = require('./running.js');
const { Span } = require('./span.js');
const { noteServer } = require('./watchdog.js');

/** @typedef {import('../types.js').HttpOptions} HttpOptions */
/** @typedef {import('node:http').IncomingMessage & { [SPAN]?: Span }} Request */
/** @typedef {import('node:http').ServerResponse} Response */

const SPAN = Symbol('traced span');

/** What the application asked of traceHttp(). @type {HttpOptions | undefined} */
let asked;
/** Whether the preload wants requests, which it names by their routes. */
let isPreloadOn = false;
let installed = false;
let hasPatchedLibraries = false;

/** The name and args of a request's span. */
class Exchange {
  /** @param {Request} request @param {Response} response */
  constructor(request, response) {
    this.request = request;
    this.response = response;
    this.method = request.method ?? '';
    this.path = pathOf(request.url ?? '');
    this.isRouted = isPreloadOn;
    this.isClosed = false;
    this.isAborted = false;
    /** @type {string | undefined} */
    this.givenName = undefined;
    try {
      this.givenName = asked?.name?.(this.method, this.path);
    } catch {
      // A fault in naming must not fail the request.
    }
  }

  name() {
    const { givenName, method, path, request } = this;
    if (givenName !== undefined) return givenName;
    return `${method} ${this.isRouted ? (routeOf(request, path) ?? withoutIds(path)) : path}`;
  }

  args() {
    const { response, method, path } = this;
    let args = `{"method":${quoted(method)},"path":${quoted(this.isRouted ? withoutSecrets(path) : path)}`;
    if (!this.isClosed) return `${args}}`;
    if (this.isAborted) args += ',"aborted":true';
    if (this.isAborted && !response.headersSent) return `${args}}`;
    const status = response.statusCode | 0;
    return `${args},"status":${status}${status >= 500 ? ',"error":true' : ''}}`;
  }
}

/** @type {(request: Request) => boolean} */
const hasBody = ({ headers, httpVersionMajor }) =>
  httpVersionMajor > 1 ||
  'content-length' in headers ||
  'transfer-encoding' in headers ||
  'expect' in headers;

/** The events of a request's body come from its connection, whose async context is not the request's. */
function bindEvents(/** @type {Request} */ request, /** @type {Span} */ span) {
  const { emit } = request;
  request[SPAN] = span;
  request.emit = (/** @type {any[]} */ ...args) => {
    const [event] = args;
    // A span that OpenTelemetry took over has no id, and OpenTelemetry binds the events itself.
    const isNeedless = span === running.span || !span.spanId || !request.listenerCount(event);
    if (isNeedless) return Reflect.apply(emit, request, args);
    return context.run(span, emit, request, args, event === 'aborted');
  };
}

/** @type {(request: Request, response: Response) => Span} */
function startSpan(request, response) {
  const exchange = new Exchange(request, response);
  const span = new Span('', undefined, undefined).open();
  span.kind = 'server';
  span.subject = exchange;
  span.caller = readCaller(request.headers);
  span.makeAsync();
  // Each property added to a request is costly under Express, which changes its prototype.
  if (hasBody(request)) bindEvents(request, span);
  response.on('close', () => {
    if (span.ended) return;
    exchange.isClosed = true;
    exchange.isAborted = !response.finished;
    if (exchange.isAborted) context.run(span, span.end, span, [], true);
    else span.end();
  });
  return span;
}

/** The span that a request has already: it may pass two wrappers, or be emitted again. */
function spanOf(/** @type {Request} */ request) {
  const current = context.current();
  const subject = current?.subject;
  return subject instanceof Exchange && subject.request === request ? current : request[SPAN];
}

/** A listener for the latter two takes the request in place of those for the first. */
const isRequestEvent = (/** @type {unknown} */ event) =>
  event === 'request' || event === 'checkContinue' || event === 'checkExpectation';

function wrapEmit(/** @type {net.Server} */ prototype) {
  const own = Object.hasOwn(prototype, 'emit') ? prototype.emit : undefined;
  /** @type {(this: net.Server, ...args: any[]) => boolean} */
  prototype.emit = function (...args) {
    const emit = own ?? Object.getPrototypeOf(prototype).emit;
    const [event, request, response] = args;
    if (event === 'listening') {
      hasPatchedLibraries = false;
      context.startHooks();
      noteServer();
    }
    if (event === 'connection') noteConnection(request);
    if (!(asked || isPreloadOn) || !isRequestEvent(event) || !request?.headers || !response?.on) {
      return Reflect.apply(emit, this, args);
    }
    if (isPreloadOn && !hasPatchedLibraries) {
      hasPatchedLibraries = true;
      patchLoadedLibraries();
      noteServer();
    }
    const known = arrivingRequest() ?? spanOf(request);
    if (known) return context.run(known, emit, this, args);
    return runUnlessTakenOver(startSpan(request, response), emit, this, args);
  };
}

/**
 * HTTP, HTTPS and HTTP/2 servers all inherit from net.Server, also those that exist already. A
 * library that has wrapped emit() further down, as pm2 and OpenTelemetry do, passes by that.
 */
function install() {
  if (installed || !isSupported()) return;
  installed = true;
  wrapEmit(net.Server.prototype);
  const modules = [
    require('node:http'),
    ...(process.versions.openssl ? [require('node:https')] : []),
  ];
  for (const { Server } of modules) {
    if (Object.hasOwn(Server.prototype, 'emit')) wrapEmit(Server.prototype);
  }
}

/** @type {typeof import('../types.js').traceHttp} */
function traceHttp(options) {
  install();
  const mine = (asked = { ...options });
  // The wrapper stays: another library may have wrapped it in turn.
  return () => {
    if (asked === mine) asked = undefined;
  };
}

function traceRoutes(/** @type {boolean} */ isOn) {
  if (isOn) install();
  isPreloadOn = isOn;
}

module.exports = { traceHttp, traceRoutes };
