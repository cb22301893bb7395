// Finds the text around a line and column, in a script or in a JSON string of any size.
'use strict';

const { MapError } = require('./bytes.js');

/** @typedef {import('./bytes.js').Bytes} Bytes */
/** @typedef {import('./bytes.js').Range} Range */
/** Both count from 0, and columns in UTF-16 units. @typedef {{ line: number, column: number }} Position */

const BLOCK_BYTES = 4096;
const BACKSLASH = 0x5c;
/** As in \u00e9. */
const MAX_ESCAPE_BYTES = 6;
const LINE_END = /[\n\u2028\u2029]/g;

/** @type {(a: Position, b: Position) => number} */
const compare = (a, b) => a.line - b.line || a.column - b.column;

/**
 * The index of the last of `sorted` that is not after `position`, or 0.
 * @type {(sorted: Position[], position: Position) => number}
 */
function indexAt(sorted, position) {
  let [low, high] = [0, sorted.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (compare(sorted[middle], position) <= 0) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The value of the inside of a JSON string. */
function unescaped(/** @type {Buffer} */ buffer) {
  try {
    return /** @type {string} */ (JSON.parse(`"${buffer}"`));
  } catch {
    throw new MapError('the map has a string that is not valid JSON');
  }
}

/** A piece of text that knows where in the whole it lies. */
class Excerpt {
  /** @param {string} text @param {Position} start */
  constructor(text, start) {
    this.text = text;
    this.start = start;
    /** The index of column 0 of each line. */
    this.lineStarts = [-start.column];
    while (LINE_END.test(text)) this.lineStarts.push(LINE_END.lastIndex);
  }

  /** The index in `text`, or -1 if there is no such line or it is shorter. */
  indexOf(/** @type {Position} */ { line, column }) {
    const row = line - this.start.line;
    const index = this.lineStarts[row] + column;
    return index < (this.lineStarts[row + 1] ?? this.text.length + 1) ? index : -1;
  }

  /** @returns {Position} */
  positionOf(/** @type {number} */ index) {
    const row = this.lineStarts.findLastIndex((start) => start <= index);
    return { line: this.start.line + row, column: index - this.lineStarts[row] };
  }
}

class Text {
  /** Where each block starts, as far as the text has been read. */
  #blocks;

  /**
   * @param {Bytes} bytes
   * @param {Range} range
   * @param {boolean} [isEscaped] whether the range is the inside of a JSON string
   */
  constructor(bytes, { start, end }, isEscaped = false) {
    this.bytes = bytes;
    this.end = end;
    this.isEscaped = isEscaped;
    this.#blocks = [{ offset: start, line: 0, column: 0 }];
  }

  #decode(/** @type {Buffer} */ buffer) {
    return this.isEscaped ? unescaped(buffer) : buffer.toString();
  }

  /** The length up to which `buffer` holds only whole characters and escapes. */
  #wholeLength(/** @type {Buffer} */ buffer) {
    let length = buffer.length - 1;
    while (length > buffer.length - 4 && (buffer[length] & 0xc0) === 0x80) length--;
    const last = this.isEscaped ? buffer.lastIndexOf(BACKSLASH, length - 1) : -1;
    if (last < length - MAX_ESCAPE_BYTES) return length;
    let first = last;
    while (buffer[first - 1] === BACKSLASH) first--;
    return last - ((last - first) % 2);
  }

  /** Returns whether there was another block. */
  #addBlock() {
    const last = this.#blocks[this.#blocks.length - 1];
    if (last.offset === this.end) return false;
    const buffer = this.bytes.read(last.offset, Math.min(last.offset + BLOCK_BYTES, this.end));
    const length = buffer.length < BLOCK_BYTES ? this.end - last.offset : this.#wholeLength(buffer);
    const excerpt = new Excerpt(this.#decode(buffer.subarray(0, length)), last);
    const { line, column } = excerpt.positionOf(excerpt.text.length);
    this.#blocks.push({ offset: last.offset + length, line, column });
    return true;
  }

  /**
   * Up to `reach` characters on each side of `position`, or nothing if there is no such position.
   * @param {Position} position
   * @param {number} reach
   * @returns {import('./bytes.js').Steps<Excerpt | undefined>}
   */
  *around(position, reach) {
    const blocks = this.#blocks;
    const margin = Math.ceil(reach / BLOCK_BYTES);
    const isReached = () =>
      blocks.length > margin && compare(blocks[blocks.length - 1 - margin], position) > 0;
    while (!isReached() && this.#addBlock()) yield;
    const index = indexAt(blocks, position);
    const first = blocks[Math.max(index - margin, 0)];
    const last = blocks[Math.min(index + margin + 1, blocks.length - 1)];
    const wide = new Excerpt(this.#decode(this.bytes.read(first.offset, last.offset)), first);
    const at = wide.indexOf(position);
    if (at < 0) return undefined;
    const from = Math.max(at - reach, 0);
    return new Excerpt(wide.text.slice(from, at + reach), wide.positionOf(from));
  }
}

module.exports = { Excerpt, Text, compare, indexAt, unescaped };
