// What an async resource stands for: a timer, a socket, a file operation and so on.
'use strict';

const net = require('node:net');
const { now } = require('./clock.js');
const { running } = require('./running.js');

/** @typedef {import('./span.js').Span} Span */
/** @typedef {net.Socket & { [PEER]?: string, [IS_TRACED]?: boolean, _handle?: any, server?: unknown }} Socket */

/** On a resource: its Operation, or for a promise or a tick its Span or null. */
const ORIGIN = Symbol('traced origin');
/** On a socket that this process opened: where to. */
const PEER = Symbol('traced peer');
/** On a socket whose traffic has client spans. */
const IS_TRACED = Symbol('traced calls');

/** What a wait is on, and the types of resource that end such a wait. */
const TYPES = {
  socket: `TCPWRAP TCPCONNECTWRAP TLSWRAP PIPEWRAP PIPECONNECTWRAP WRITEWRAP SHUTDOWNWRAP UDPWRAP
    UDPSENDWRAP HTTPINCOMINGMESSAGE HTTP2SESSION HTTP2STREAM`,
  file: 'FSREQCALLBACK FSREQPROMISE FILEHANDLE FILEHANDLECLOSEREQ DIRHANDLE',
  timer: 'Timeout',
  dns: 'GETADDRINFOREQWRAP GETNAMEINFOREQWRAP QUERYWRAP',
  immediate: 'Immediate',
  process: 'PROCESSWRAP',
  worker: 'WORKER MESSAGEPORT',
  threadpool: `ZLIB PBKDF2REQUEST SCRYPTREQUEST ARGON2REQUEST RANDOMBYTESREQUEST HASHREQUEST
    SIGNREQUEST VERIFYREQUEST CIPHERREQUEST DERIVEBITSREQUEST KEYGENREQUEST KEYPAIRGENREQUEST
    KEYEXPORTREQUEST RANDOMPRIMEREQUEST CHECKPRIMEREQUEST`,
};
const WAITS_ON = new Map(
  Object.entries(TYPES).flatMap(([on, types]) => types.split(/\s+/).map((type) => [type, on])),
);

class Operation {
  /**
   * @param {string} type of the resource
   * @param {Span | undefined} span that started it
   */
  constructor(type, span) {
    this.type = type;
    this.on = WAITS_ON.get(type);
    this.span = span;
    this.startedAt = span ? now() : 0;
    this.file = this.on === 'file' && !running.file?.isDone ? running.file : undefined;
  }
}

/** @type {symbol | undefined} */
let ownerSymbol;

/**
 * The socket of a handle, or of a request to connect or write.
 * @returns {Socket | undefined}
 */
function socketOf(/** @type {any} */ resource) {
  const handle = resource.handle ?? resource;
  ownerSymbol ??= Object.getOwnPropertySymbols(handle).find(
    ({ description }) => description === 'owner_symbol',
  );
  return (ownerSymbol && handle[ownerSymbol]) ?? resource.socket;
}

/** @type {(host: unknown, port: unknown) => string} */
const hostAndPort = (host, port) => `${String(host).includes(':') ? `[${host}]` : host}:${port}`;

/** The other end of a socket, as `host:port` or a path. */
function peerOf(/** @type {Socket} */ socket) {
  return (
    socket[PEER] ??
    (socket.remotePort ? hostAndPort(socket.remoteAddress, socket.remotePort) : undefined)
  );
}

/** The other end for a request to connect, which does not lead to its socket. */
const peerOfConnect = (/** @type {any} */ { address, port }) =>
  port ? hostAndPort(address, port) : typeof address === 'string' ? address : undefined;

/** Gives a socket's coming callbacks to `span`. */
function lend(/** @type {Socket} */ socket, /** @type {Span | undefined} */ span) {
  const handle = socket._handle;
  if (!handle) return;
  const operation = (handle[ORIGIN] ??= new Operation('TCPWRAP', undefined));
  operation.span = span;
  operation.startedAt = now();
}

/** Says that an HTTP client has taken a socket for a call that `span` made. */
function lendForCall(/** @type {Socket} */ socket, /** @type {Span | undefined} */ span) {
  socket[IS_TRACED] = true;
  lend(socket, span);
}

/** The peer that the arguments of socket.connect() name. */
function peerOfArguments(/** @type {any[]} */ [first, second]) {
  const target = Array.isArray(first) ? first[0] : first;
  if (typeof target === 'object') {
    return target?.path
      ? String(target.path)
      : hostAndPort(target?.host ?? 'localhost', target?.port);
  }
  if (typeof target === 'string' && Number.isNaN(Number(target))) return target;
  return hostAndPort(typeof second === 'string' ? second : 'localhost', target);
}

let isWatching = false;

/**
 * A pooled socket outlives the request that opened it, so its callbacks go to the request that last
 * wrote to it.
 */
function watchSockets() {
  if (isWatching) return;
  isWatching = true;
  const prototype = /** @type {any} */ (net.Socket.prototype);
  const { connect, _writeGeneric: write } = prototype;
  /** @type {(this: Socket, ...args: any[]) => unknown} */
  prototype.connect = function (...args) {
    const result = Reflect.apply(connect, this, args);
    this[PEER] = peerOfArguments(args);
    return result;
  };
  if (!write) return;
  /** @type {(this: Socket, ...args: any[]) => unknown} */
  prototype._writeGeneric = function (...args) {
    const isInUse = running.span || this._handle?.[ORIGIN];
    if (isInUse && !this.server && !this[IS_TRACED]) lend(this, running.span);
    return Reflect.apply(write, this, args);
  };
}

module.exports = {
  ORIGIN,
  IS_TRACED,
  Operation,
  socketOf,
  peerOf,
  peerOfConnect,
  lendForCall,
  watchSockets,
};
