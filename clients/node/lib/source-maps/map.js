// A source map that stays in its file. It keeps the decoder's state at the start of each block of
// mappings, so that a look-up reads only a block or two.
'use strict';

const { MapError } = require('./bytes.js');
const { NAMES_PER_RANGE, outline } = require('./outline.js');
const { Text, compare, indexAt, unescaped } = require('./text.js');

/** @typedef {import('./bytes.js').Bytes} Bytes */
/** @typedef {import('./bytes.js').Range} Range */
/** @typedef {import('./outline.js').Section} Section */
/** @typedef {import('./text.js').Position} Position */
/**
 * A generated position and its original. `source` and `name` are indexes, or -1 for none.
 * @typedef {Position & { section: Section, source: number, originalLine: number,
 *   originalColumn: number, name: number }} Segment
 */
/** The running values at `offset`. @typedef {Segment & { offset: number, end: number }} State */

const MAX_MAP_BYTES = 512 * 2 ** 20;
const BLOCK_BYTES = 4096;
const MAX_STRING_BYTES = 64 * 1024;
const [COMMA, SEMICOLON, BACKSLASH] = Buffer.from(',;\\');
const DIGITS = new Int8Array(256).fill(-1);
Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/').forEach(
  (byte, value) => (DIGITS[byte] = value),
);
const fields = new Int32Array(5);

const invalidAt = (/** @type {number} */ offset) =>
  new MapError(`the map's mappings are not valid at byte ${offset}`);

/**
 * Decodes the whole segments of one block, and returns the state after them.
 * @param {Bytes} bytes
 * @param {State} state
 * @param {{ from: Position, to: Position, found: Segment[] }} [wanted]
 * @returns {State}
 */
function decodeBlock(bytes, state, wanted) {
  const { section, offset, end } = state;
  let { line, column, source, originalLine, originalColumn, name } = state;
  const block = bytes.read(offset, Math.min(offset + BLOCK_BYTES, end));
  const length = offset + block.length === end ? block.length + 1 : block.length;
  let used = 0;
  for (let i = 0, count = 0, value = 0, shift = 0; i < length; i++) {
    const byte = i < block.length ? block[i] : COMMA;
    const digit = DIGITS[byte];
    if (digit >= 0) {
      value |= (digit & 31) << shift;
      shift += 5;
      if (digit & 32) continue;
      fields[count++] = value & 1 ? -(value >>> 1) : value >>> 1;
      value = shift = 0;
    } else if (byte === COMMA || byte === SEMICOLON) {
      if (shift || count === 2 || count === 3 || count > 5) throw invalidAt(offset + i);
      if (count) column += fields[0];
      if (count >= 4) {
        source += fields[1];
        originalLine += fields[2];
        originalColumn += fields[3];
        if (count === 5) name += fields[4];
        if ((source | originalLine | originalColumn) < 0) throw invalidAt(offset + i);
      }
      if (count && wanted && isWithin(line, column, wanted)) {
        wanted.found.push({
          line,
          column,
          section,
          source: count > 1 ? source : -1,
          originalLine,
          originalColumn,
          name: count === 5 ? name : -1,
        });
      }
      if (byte === SEMICOLON) {
        line++;
        column = 0;
      }
      count = 0;
      used = i + 1;
    } else if (byte !== BACKSLASH) {
      // Some JSON writers put a backslash before each slash.
      throw invalidAt(offset + i);
    }
  }
  if (!used) throw invalidAt(offset);
  return {
    line,
    column,
    section,
    source,
    originalLine,
    originalColumn,
    name,
    offset: offset + used,
    end,
  };
}

/** @type {(line: number, column: number, range: { from: Position, to: Position }) => boolean} */
const isWithin = (line, column, { from, to }) =>
  (line - from.line || column - from.column) >= 0 && (line - to.line || column - to.column) <= 0;

class SourceMap {
  /** @type {State[]} */
  #blocks = [];
  /** @type {Map<Range, Text>} */
  #contents = new Map();

  constructor(/** @type {Bytes} */ bytes) {
    this.bytes = bytes;
  }

  /** @returns {import('./bytes.js').Steps<SourceMap>} */
  static *read(/** @type {Bytes} */ bytes) {
    if (bytes.size > MAX_MAP_BYTES) throw new MapError(`the map is over ${MAX_MAP_BYTES} bytes`);
    const map = new SourceMap(bytes);
    for (const section of yield* outline(bytes)) {
      let state = map.#firstState(section);
      for (; state.offset < state.end; state = decodeBlock(bytes, state)) {
        map.#blocks.push(state);
        yield;
      }
    }
    return map;
  }

  /** @returns {State} */
  #firstState(/** @type {Section} */ section) {
    const { start, end } = /** @type {Range} */ (section.mappings);
    const { line, column } = section.offset
      ? this.#parse(`${this.#read(section.offset)}`)
      : { line: 0, column: 0 };
    if (!(line >= 0 && column >= 0)) throw new MapError("a section's offset is not valid");
    return {
      line,
      column,
      section,
      source: 0,
      originalLine: 0,
      originalColumn: 0,
      name: 0,
      offset: start,
      end,
    };
  }

  #read(/** @type {Range} */ { start, end }) {
    if (end - start > MAX_STRING_BYTES)
      throw new MapError(`the map's value at byte ${start} is too long`);
    return this.bytes.read(start, end);
  }

  #parse(/** @type {string} */ json) {
    try {
      return JSON.parse(json);
    } catch {
      throw new MapError('the map is not valid JSON');
    }
  }

  /** The segments from one generated position to another, in order.
   * @type {(from: Position, to: Position) => Segment[]} */
  between(from, to) {
    /** @type {Segment[]} */
    const found = [];
    const blocks = this.#blocks;
    // A block's position is that of the last segment before it.
    const first = indexAt(blocks, { line: from.line, column: from.column - 1 });
    for (let i = first; i < blocks.length && compare(blocks[i], to) <= 0; i++) {
      decodeBlock(this.bytes, blocks[i], { from, to, found });
    }
    return found.sort(compare);
  }

  /** Up to `count` mapped segments that are spread over the script, the last near its end. */
  spread(/** @type {number} */ count) {
    const everywhere = { from: { line: 0, column: 0 }, to: { line: Infinity, column: 0 } };
    const steps = Math.min(count, this.#blocks.length);
    return Array.from({ length: steps }, (_, i) => {
      /** @type {Segment[]} */
      const found = [];
      const block = this.#blocks[Math.ceil(((i + 1) * this.#blocks.length) / steps) - 1];
      decodeBlock(this.bytes, block, { ...everywhere, found });
      return found.filter(({ source }) => source >= 0).slice(-2, -1);
    }).flat();
  }

  /** The source's entry, after its `sourceRoot`. */
  sourceOf(/** @type {Segment} */ { section, source }) {
    const range = section.sources[source];
    if (!range) return undefined;
    const entry = unescaped(this.#read(range));
    const root = section.sourceRoot ? unescaped(this.#read(section.sourceRoot)) : '';
    if (!root || /^(?:\/|[a-z][\w+.-]*:)/i.test(entry)) return entry;
    return root.endsWith('/') ? root + entry : `${root}/${entry}`;
  }

  /** @returns {string | undefined} */
  nameOf(/** @type {Segment} */ { section, name }) {
    const range = section.names[Math.floor(name / NAMES_PER_RANGE)];
    const found = range && this.#parse(`[${this.#read(range)}]`)[name % NAMES_PER_RANGE];
    return typeof found === 'string' ? found : undefined;
  }

  contentOf(/** @type {Segment} */ { section, source }) {
    const range = section.sourcesContent[source];
    if (!range) return undefined;
    if (!this.#contents.has(range)) this.#contents.set(range, new Text(this.bytes, range, true));
    return this.#contents.get(range);
  }
}

module.exports = { SourceMap };
