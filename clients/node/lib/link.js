// One connection to the daemon, which never waits and never keeps the process alive.
//
// It writes to the socket's descriptor itself. A stream would not tell how much the kernel took
// before an error, which exact counts need, and could not finish a write during `exit`.
'use strict';

const { accessSync, readSync, writeSync } = require('node:fs');
const net = require('node:net');
const { isMainThread } = require('node:worker_threads');
const { findEndpoint } = require('./address.js');
const { greeting } = require('./identity.js');
const { isSupported } = require('./platform.js');
const { backgroundTimeout } = require('./running.js');

/**
 * A pending connect keeps the process alive, unref or not, and Node takes a full socket for one
 * that is still connecting. So a connect is given up after two idle periods of this length.
 */
const CONNECT_CHECK_MS = 500;

/**
 * Node connects to an IP address only on the next tick, which a worker may never reach. It connects
 * at once to what a lookup gives at once.
 * @param {ReturnType<typeof findEndpoint>} endpoint
 * @returns {net.NetConnectOpts}
 */
function withoutDelay(endpoint) {
  if ('path' in endpoint || !net.isIP(endpoint.host)) return endpoint;
  const { host, port } = endpoint;
  /** @type {net.LookupFunction} */
  const lookup = (_name, _options, found) => found(null, host, net.isIP(host));
  return { host: 'traced', port, lookup, autoSelectFamily: false };
}

function isMissing(/** @type {string} */ path) {
  try {
    // After statSync() of a socket, Node's module loader resolves no symbolic link.
    accessSync(path);
    return false;
  } catch (error) {
    // Node's permission model may hide a socket that it allows a connection to.
    return /** @type {NodeJS.ErrnoException} */ (error).code === 'ENOENT';
  }
}

class Link {
  /** Whether the daemon's side has accepted anything. */
  established = false;
  /**
   * Whether to write before the event loop has seen the connect. A Unix socket is connected, or
   * refused, as soon as the call returns. Over TCP only a worker does so.
   */
  eager = false;
  #progressed = true;
  /** @type {net.Socket | undefined} */
  #socket;
  #greeting = Buffer.alloc(0);
  #isLocal = true;

  /** @param {import('../types.js').Options} options */
  constructor({ address, name }) {
    // Bun can still send the application's own spans.
    isSupported();
    try {
      const endpoint = findEndpoint(address);
      // A connect that fails costs far more, and there may be no daemon for good.
      if ('path' in endpoint && isMissing(endpoint.path)) return;
      this.#isLocal = 'path' in endpoint;
      this.#greeting = greeting(name, this.#isLocal);
      const socket = (this.#socket = net.connect(isMainThread ? endpoint : withoutDelay(endpoint)));
      const close = () => this.close();
      socket.on('error', close).on('end', close).setNoDelay().unref().resume();
      this.#watchConnect();
    } catch {
      this.close();
    }
  }

  get closed() {
    return !this.#socket;
  }

  /** Whether nothing can be written until the event loop has seen the connect. */
  get isAwaitingLoop() {
    if (!this.#socket?.connecting) return false;
    if (!this.eager || (isMainThread && !this.#isLocal)) return true;
    // There is no descriptor while a name is looked up.
    return !(/** @type {any} */ (this.#socket)._handle?.fd >= 0);
  }

  /**
   * Returns how many of the bytes the kernel took.
   * @param {Buffer} bytes
   */
  write(bytes) {
    if (this.#greeting.length) this.#greeting = this.#greeting.subarray(this.#put(this.#greeting));
    return this.#greeting.length || !bytes.length ? 0 : this.#put(bytes);
  }

  #put(/** @type {Buffer} */ bytes) {
    if (!this.#socket || this.isAwaitingLoop) return 0;
    try {
      const written = writeSync(/** @type {any} */ (this.#socket)._handle.fd, bytes);
      this.established = this.#progressed = true;
      return written;
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN') this.close();
      return 0;
    }
  }

  /**
   * Closes it if the daemon has, which the event loop would notice if it turned. Over TCP, the next
   * write would seem to succeed. It is too slow to call for each event.
   */
  checkForEnd() {
    if (!this.established) return;
    try {
      while (readSync(/** @type {any} */ (this.#socket)._handle.fd, Buffer.alloc(256)));
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code === 'EAGAIN') return;
    }
    this.close();
  }

  #watchConnect() {
    backgroundTimeout(() => {
      if (!this.#socket?.connecting) return;
      if (this.#progressed) this.#watchConnect();
      else this.close();
      this.#progressed = false;
    }, CONNECT_CHECK_MS);
  }

  close() {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.established = false;
  }
}

module.exports = { Link };
