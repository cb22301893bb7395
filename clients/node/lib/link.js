// One connection to the daemon, which never waits and never keeps the process alive.
//
// It writes to the socket's descriptor itself. A stream would not tell how much the kernel took
// before an error, which exact counts need, and could not finish a write during `exit`.
'use strict';

const { writeSync } = require('node:fs');
const net = require('node:net');
const { findEndpoint } = require('./address.js');
const { greeting } = require('./identity.js');

/** Node cannot unref a TCP handshake, so this is how long one can delay the process's end. */
const HANDSHAKE_MS = 1000;

class Link {
  /** Whether the daemon's side has accepted anything. */
  established = false;
  /** @type {net.Socket | undefined} */
  #socket;
  #greeting = Buffer.alloc(0);
  #isLocal = true;

  /** @param {import('../types.js').Options} options */
  constructor({ address, name }) {
    try {
      const endpoint = findEndpoint(address);
      this.#isLocal = 'path' in endpoint;
      this.#greeting = greeting(name, this.#isLocal);
      const socket = (this.#socket = net.connect(endpoint));
      const close = () => this.#close();
      socket.on('error', close).on('end', close).unref().resume();
      if (!this.#isLocal) {
        socket.setNoDelay().setTimeout(HANDSHAKE_MS, close);
        socket.on('connect', () => socket.setTimeout(0));
      }
    } catch {
      this.#close();
    }
  }

  get closed() {
    return !this.#socket;
  }

  /**
   * Returns how many of the bytes the kernel took.
   * @param {Buffer} bytes
   */
  write(bytes) {
    if (this.#greeting.length) this.#greeting = this.#greeting.subarray(this.#put(this.#greeting));
    return this.#greeting.length ? 0 : this.#put(bytes);
  }

  #put(/** @type {Buffer} */ bytes) {
    // A Unix socket is connected, or refused, as soon as connect() returns.
    if (!this.#socket || (this.#socket.connecting && !this.#isLocal)) return 0;
    try {
      const written = writeSync(/** @type {any} */ (this.#socket)._handle.fd, bytes);
      this.established = true;
      return written;
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EAGAIN') this.#close();
      return 0;
    }
  }

  #close() {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.established = false;
  }
}

module.exports = { Link };
