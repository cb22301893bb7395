// Finds where the members of a source map lie in its JSON, in one pass that keeps none of its text.
'use strict';

const { MapError } = require('./bytes.js');

/** @typedef {import('./bytes.js').Bytes} Bytes */
/** @typedef {import('./bytes.js').Range} Range */
/**
 * A plain map, or one section of an index map. A string's range leaves its quotes out.
 * @typedef {object} Section
 * @property {Range} [offset] the whole object
 * @property {Range} [mappings]
 * @property {Range} [sourceRoot]
 * @property {Range[]} sources
 * @property {Range[]} sourcesContent
 * @property {Range[]} names each covers NAMES_PER_RANGE elements of the array
 */
/**
 * An open object or array. `role` is "map", "section", or the key under which one of those has it.
 * @typedef {{ role: string, section: Section, start: number, isArray: boolean, index: number,
 *   key?: string }} Container
 */

const CHUNK_BYTES = 32 * 1024;
const NAMES_PER_RANGE = 128;
const MAX_DEPTH = 64;
const MAX_KEY_BYTES = 32;
/** Sections and sources together. */
const MAX_ENTRIES = 100_000;
const [QUOTE, BACKSLASH, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] =
  Buffer.from('"\\,{}[]');
/** A BOM, and the line that servers add to keep a map from being run as a script. */
const PREFIX = /^(?:\xef\xbb\xbf)?(?:\)\]\}'.*)?\s*(?=\{)/;

class Scanner {
  /** @type {Section[]} */
  sections = [];
  /** @type {Container[]} */
  #stack = [];
  #entries = 0;
  #stringStart = -1;
  isDone = false;

  constructor(/** @type {Bytes} */ bytes) {
    this.bytes = bytes;
  }

  #count() {
    if (++this.#entries > MAX_ENTRIES) {
      throw new MapError(`the map has more than ${MAX_ENTRIES} sources and sections`);
    }
  }

  #addSection() {
    this.#count();
    /** @type {Section} */
    const section = { sources: [], sourcesContent: [], names: [] };
    this.sections.push(section);
    return section;
  }

  /** @type {(at: number, isArray: boolean) => void} */
  #open(at, isArray) {
    if (this.#stack.length === MAX_DEPTH) throw new MapError('the map is nested too deeply');
    const parent = this.#stack.at(-1);
    let role = parent ? '' : 'map';
    if (parent?.role === 'sections') role = 'section';
    else if (parent?.role === 'map' || parent?.role === 'section') role = parent.key ?? '';
    const section = !parent || role === 'section' ? this.#addSection() : parent.section;
    this.#stack.push({ role, section, start: at, isArray, index: 0 });
  }

  /** @type {(names: Container, at: number) => void} */
  #endNames(names, at) {
    names.section.names.push({ start: names.start + 1, end: at });
    names.start = at;
  }

  #close(/** @type {number} */ at) {
    const closed = /** @type {Container} */ (this.#stack.pop());
    if (closed.role === 'offset') closed.section.offset = { start: closed.start, end: at + 1 };
    if (closed.role === 'names') this.#endNames(closed, at);
    this.isDone = !this.#stack.length;
  }

  #comma(/** @type {number} */ at) {
    const top = this.#stack[this.#stack.length - 1];
    top.key = undefined;
    if (++top.index % NAMES_PER_RANGE === 0 && top.role === 'names') this.#endNames(top, at);
  }

  /** @type {(start: number, end: number) => void} */
  #string(start, end) {
    const top = this.#stack[this.#stack.length - 1];
    const { role, key, section, index } = top;
    if (role === 'sources' || role === 'sourcesContent') {
      if (role === 'sources' || index >= MAX_ENTRIES) this.#count();
      section[role][index] = { start, end };
    } else if (top.isArray || (role !== 'map' && role !== 'section')) {
      return;
    } else if (key === undefined) {
      top.key = this.bytes.read(start, Math.min(end, start + MAX_KEY_BYTES)).toString();
    } else if (key === 'mappings' || key === 'sourceRoot') {
      section[key] = { start, end };
    }
  }

  /** Scans a chunk from `base`. Returns where the next starts, which is past any escape. */
  scan(/** @type {number} */ base) {
    const chunk = this.bytes.read(base, base + CHUNK_BYTES);
    if (!chunk.length) throw new MapError(`the map is cut short at byte ${this.bytes.size}`);
    let i = 0;
    for (; i < chunk.length && !this.isDone; i++) {
      if (this.#stringStart >= 0) {
        i = endOfString(chunk, i);
        if (i >= chunk.length) break;
        this.#string(this.#stringStart, base + i);
        this.#stringStart = -1;
        continue;
      }
      const byte = chunk[i];
      if (byte === QUOTE) this.#stringStart = base + i + 1;
      else if (byte === COMMA) this.#comma(base + i);
      else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY)
        this.#open(base + i, byte === OPEN_ARRAY);
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) this.#close(base + i);
    }
    return base + i;
  }
}

/**
 * The index of the closing quote, or else of the first byte after `chunk` that is not escaped.
 * @type {(chunk: Buffer, from: number) => number}
 */
function endOfString(chunk, from) {
  for (let at = from; ; at++) {
    const quote = chunk.indexOf(QUOTE, at);
    at = quote < 0 ? chunk.length : quote;
    let first = at;
    while (first > from && chunk[first - 1] === BACKSLASH) first--;
    const isEscaped = (at - first) % 2;
    if (quote < 0 || !isEscaped) return at + isEscaped;
  }
}

/**
 * @param {Bytes} bytes
 * @returns {import('./bytes.js').Steps<Section[]>}
 */
function* outline(bytes) {
  const prefix = PREFIX.exec(bytes.read(0, 1024).toString('latin1'));
  if (!prefix) throw new MapError('the map is not a JSON object');
  const scanner = new Scanner(bytes);
  for (let at = prefix[0].length; !scanner.isDone; at = scanner.scan(at)) yield;
  const sections = scanner.sections.filter(({ mappings }) => mappings);
  if (!sections.length) throw new MapError('the map has no mappings');
  return sections;
}

module.exports = { outline, NAMES_PER_RANGE };
