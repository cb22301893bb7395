// Reads any part of a file, a buffer or base64 text, so that a large map is never in memory whole.
'use strict';

const { closeSync, constants, fstatSync, openSync, readSync } = require('node:fs');
const { timeOrigin } = require('node:perf_hooks').performance;

/**
 * What `read` returns is valid until the next read of more than SMALL_BYTES, from any source.
 * @typedef {{ size: number, read(start: number, end: number): Buffer }} Bytes
 */
/** @typedef {{ start: number, end: number }} Range */
/**
 * Work that pauses after each small step.
 * @template T
 * @typedef {Generator<void, T, void>} Steps
 */

/** A copy outlasts a deploy that overwrites the file. An open file outlasts only its deletion. */
const MAX_COPY_BYTES = 256 * 1024;
const MAX_COPIED_BYTES = 4 * 2 ** 20;
const MAX_OPEN_FILES = 32;
const SMALL_BYTES = 2048;
const SHARED_BYTES = 64 * 1024;

/** @type {Buffer | undefined} */
let shared;
let copiedBytes = 0;
let openFiles = 0;

/** Why a map is not used. The message is sent, so it must not quote a file's text. */
class MapError extends Error {}

/** A new buffer for each read would pile up to the size of the map before V8 collected any. */
function bufferOf(/** @type {number} */ length) {
  if (length <= SMALL_BYTES || length > SHARED_BYTES) return Buffer.allocUnsafe(length);
  shared ??= Buffer.allocUnsafeSlow(SHARED_BYTES);
  return shared.subarray(0, length);
}

/** @type {(buffer: Buffer) => Bytes} */
const inMemory = (buffer) => ({
  size: buffer.length,
  read: (start, end) => buffer.subarray(start, end),
});

/** @type {(bytes: Bytes, range: Range) => Bytes} */
function fromBase64(bytes, { start: first, end: last }) {
  const padding = bytes.read(last - 2, last).filter((byte) => byte === 0x3d).length;
  return {
    size: Math.floor(((last - padding - first) * 3) / 4),
    read(start, end) {
      const from = first + 4 * Math.floor(start / 3);
      const text = bytes.read(from, Math.min(first + 4 * Math.ceil(end / 3), last));
      const decoded = bufferOf(text.length);
      const length = decoded.write(text.toString('latin1'), 'base64');
      const skipped = start % 3;
      return decoded.subarray(skipped, Math.min(skipped + end - start, length));
    },
  };
}

/** Without O_NONBLOCK, a FIFO would block the thread. */
const open = (/** @type {string} */ path) =>
  openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);

/** A regular file as it was when first seen. Reading throws once that content is gone. */
class File {
  /** @type {number | undefined} */
  #fd;
  /** @type {Buffer | undefined} */
  #copy;

  constructor(/** @type {string} */ path) {
    this.path = path;
    const stats = this.#withFd((fd) => fstatSync(fd));
    if (!stats.isFile()) throw new MapError(`${path} is not a regular file`);
    this.size = stats.size;
    this.mtimeMs = stats.mtimeMs;
    /** Unlike the mtime, a copy or an archive cannot set the ctime back. */
    this.isNewerThanProcess = stats.ctimeMs > timeOrigin;
  }

  /** @type {<T>(use: (fd: number) => T) => T} */
  #withFd(use) {
    const fd = this.#fd ?? open(this.path);
    try {
      return use(fd);
    } finally {
      if (fd !== this.#fd) closeSync(fd);
    }
  }

  /** Keeps the content readable through a deploy, if the limits allow. Returns whether they do. */
  retain() {
    if (this.size <= Math.min(MAX_COPY_BYTES, MAX_COPIED_BYTES - copiedBytes)) {
      this.#copy = Buffer.from(this.read(0, this.size));
      copiedBytes += this.size;
    } else if (openFiles < MAX_OPEN_FILES) {
      this.#fd = open(this.path);
      openFiles++;
    }
    return this.#copy !== undefined || this.#fd !== undefined;
  }

  /** An open file would keep a deleted release's disk space for nothing. */
  release() {
    if (this.#copy) copiedBytes -= this.size;
    if (this.#fd !== undefined) {
      closeSync(this.#fd);
      openFiles--;
    }
    this.#copy = this.#fd = undefined;
  }

  /** @type {Bytes['read']} */
  read(start, end) {
    if (this.#copy) return this.#copy.subarray(start, end);
    return this.#withFd((fd) => {
      const buffer = bufferOf(Math.max(Math.min(end, this.size) - start, 0));
      const count = readSync(fd, buffer, 0, buffer.length, start);
      const { size, mtimeMs } = fstatSync(fd);
      if (count === buffer.length && size === this.size && mtimeMs === this.mtimeMs) return buffer;
      throw new MapError(`${this.path} changed after the process started`);
    });
  }
}

module.exports = { File, MapError, fromBase64, inMemory };
