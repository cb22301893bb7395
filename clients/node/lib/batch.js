// A buffer that JSON is written straight into: joining strings and printing doubles would cost
// more than all the rest of a span.
'use strict';

const { origin } = require('./clock.js');

const ZERO = 48;
const POINT = 46;
const QUOTE = 34;
const BACKSLASH = 92;
/** Past this length, a call into Node's encoder is quicker than a loop. */
const SHORT_TEXT = 64;

/** The digits of the second last written, which most times share. */
const second = { value: NaN, digits: Buffer.alloc(0) };

/** The caller makes sure of the room. */
class Batch {
  length = 0;

  constructor(/** @type {number} */ capacity) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
  }

  raw(/** @type {Uint8Array} */ bytes) {
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Takes at most 3 bytes a character. */
  text(/** @type {string} */ text) {
    const { bytes, length } = this;
    let i = 0;
    if (text.length <= SHORT_TEXT) {
      for (let code; i < text.length && (code = text.charCodeAt(i)) < 128; i++) {
        bytes[length + i] = code;
      }
    }
    this.length += i === text.length ? i : bytes.write(text, length);
  }

  /** The inside of a JSON string. Takes at most 6 bytes a character. */
  escaped(/** @type {string} */ text) {
    const { bytes, length } = this;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code < 32 || code > 126 || code === QUOTE || code === BACKSLASH) {
        this.text(JSON.stringify(text).slice(1, -1));
        return;
      }
      bytes[length + i] = code;
    }
    this.length += text.length;
  }

  /**
   * @param {number} value below 2 ** 31
   * @param {number} count with leading zeros
   */
  digits(value, count) {
    const { bytes, length } = this;
    for (let i = count - 1, rest = value | 0; i >= 0; i--) {
      const tens = (rest / 10) | 0;
      bytes[length + i] = ZERO + rest - tens * 10;
      rest = tens;
    }
    this.length += count;
  }

  /** A whole number that is not negative. */
  integer(/** @type {number} */ value) {
    if (value >= 1e9) return this.text(String(value));
    let count = 1;
    for (let limit = 10; value >= limit; limit *= 10) count++;
    this.digits(value, count);
  }

  /**
   * The microseconds between two readings of the clock.
   * @param {number} start
   * @param {number} end
   */
  duration(start, end) {
    const ns = Math.floor(end * 1e6) - Math.floor(start * 1e6);
    const us = Math.floor(ns / 1000);
    this.integer(us);
    this.#fraction(ns - us * 1000);
  }

  /** A reading of the clock, as microseconds since 1970. */
  time(/** @type {number} */ ms) {
    const sinceOrigin = Math.floor(ms * 1e6) + origin.ns;
    const seconds = Math.floor(sinceOrigin / 1e9);
    if (second.value !== origin.seconds + seconds) {
      second.value = origin.seconds + seconds;
      second.digits = Buffer.from(String(second.value));
    }
    const ns = (sinceOrigin - seconds * 1e9) | 0;
    const us = (ns / 1000) | 0;
    this.raw(second.digits);
    this.digits(us, 6);
    this.#fraction(ns - us * 1000);
  }

  #fraction(/** @type {number} */ thousandths) {
    this.bytes[this.length++] = POINT;
    this.digits(thousandths, 3);
  }
}

module.exports = { Batch };
