// Finds the original of a function in one script, by one map.
'use strict';

const { File, MapError } = require('./bytes.js');
const { sourcePath } = require('./locate.js');
const names = require('./names.js');
const { Text } = require('./text.js');

/** @typedef {import('../watchdog.js').Frame} Frame */
/** @typedef {import('./map.js').Segment} Segment */
/** @typedef {import('./text.js').Excerpt} Excerpt */
/** @typedef {import('./text.js').Position} Position */
/** A segment with its index in an excerpt, or -1. @typedef {{ segment: Segment, at: number }} Mark */
/**
 * @template T
 * @typedef {import('./bytes.js').Steps<T>} Steps
 */

/** How many characters are read on each side of a function's start, or of a constructor's. */
const REACH = 256;
const CLASS_REACH = 16 * 1024;
/** A segment that is further from a function's start may be another function's. */
const MAX_HEAD_LENGTH = 32;
const CHECKED_PLACES = 8;
/** Right maps have a few segments out of place. In a stale one, a quarter or more are. */
const MAX_MISPLACED_SHARE = 0.12;
const MIN_MISPLACED = 3;
/** Files that are copied together get their times in any order. */
const COPY_MS = 2000;
const MAX_NAME_LENGTH = 256;

const stale = () => new MapError('the map does not match the script');

/**
 * Whether segments lie past the ends of lines or inside words.
 * @type {(text: string, marks: Mark[]) => boolean}
 */
function areMisplaced(text, marks) {
  // Some maps have a segment for each character.
  const misplaced = marks.filter(
    ({ at }, i) => at < 0 || (names.isInsideWord(text, at) && marks[i - 1]?.at !== at - 1),
  );
  return misplaced.length >= Math.max(MIN_MISPLACED, marks.length * MAX_MISPLACED_SHARE);
}

class Resolver {
  /** @type {Map<string, string>} */
  #paths = new Map();
  /** @type {Map<string, Text | undefined>} */
  #sources = new Map();

  /**
   * @param {import('./map.js').SourceMap} map
   * @param {import('./locate.js').Location & { packageDir?: string }} location
   * @param {File} [script] absent if the code was compiled in memory
   */
  constructor(map, location, script) {
    this.map = map;
    this.location = location;
    this.code = script && new Text(script, { start: 0, end: script.size });
    this.builtAtMs = (location.file ?? script)?.mtimeMs ?? Infinity;
  }

  /** Throws if the map was made for other code. @returns {Steps<void>} */
  *check() {
    for (const position of this.map.spread(CHECKED_PLACES)) {
      const excerpt = yield* /** @type {Text} */ (this.code).around(position, REACH);
      if (!excerpt || areMisplaced(excerpt.text, this.#marksIn(excerpt))) throw stale();
      yield;
    }
  }

  /** @returns {Mark[]} */
  #marksIn(/** @type {Excerpt} */ excerpt) {
    return this.map
      .between(excerpt.start, excerpt.positionOf(excerpt.text.length))
      .map((segment) => ({ segment, at: excerpt.indexOf(segment) }));
  }

  #pathOf(/** @type {Segment} */ segment) {
    const source = this.map.sourceOf(segment);
    if (!source) return undefined;
    const { base, packageDir } = this.location;
    if (!this.#paths.has(source)) this.#paths.set(source, sourcePath(source, base, packageDir));
    return this.#paths.get(source);
  }

  /** The source's file, unless it was edited after the build. */
  #sourceOnDisk(/** @type {string} */ path) {
    const file = new File(path);
    const isEdited = file.isNewerThanProcess || file.mtimeMs > this.builtAtMs + COPY_MS;
    return isEdited ? undefined : new Text(file, { start: 0, end: file.size });
  }

  /**
   * What `find` makes of the original text at a segment.
   * @param {Segment} segment
   * @param {(text: string, at: number) => string | undefined} find
   * @returns {Steps<string | undefined>}
   */
  *#inOriginal(segment, find) {
    const position = { line: segment.originalLine, column: segment.originalColumn };
    let excerpt = yield* this.map.contentOf(segment)?.around(position, REACH) ?? [];
    const path = !this.map.contentOf(segment) && this.#pathOf(segment);
    if (path && path.startsWith('/')) {
      try {
        if (!this.#sources.has(path)) this.#sources.set(path, this.#sourceOnDisk(path));
        excerpt = yield* this.#sources.get(path)?.around(position, REACH) ?? [];
      } catch {
        // Sources need not be deployed, and the map gives files and lines without them.
        this.#sources.set(path, undefined);
      }
    }
    return excerpt ? find(excerpt.text, excerpt.indexOf(position)) : undefined;
  }

  /**
   * Renames a function by the segments of the tokens that its name came from.
   * @param {string} name
   * @param {import('./names.js').Token[]} tokens
   * @param {Excerpt} excerpt
   * @returns {Steps<string | undefined>}
   */
  *#nameByTokens(name, tokens, excerpt) {
    const parts = names.partsOf(name);
    const originals = new Map();
    for (const token of tokens.filter((each) => parts.includes(each.name))) {
      const position = excerpt.positionOf(token.at);
      const segment = this.map.between(position, position).findLast(({ source }) => source >= 0);
      if (!segment) continue;
      // An object that the compiler added, such as `exports`, maps to the name after it.
      const isLast = token === tokens.at(-1);
      const declared = isLast ? yield* this.#inOriginal(segment, names.declaredName) : undefined;
      const original = declared ?? this.map.nameOf(segment);
      if (original) originals.set(token.name, original);
    }
    return originals.size ? names.renamed(name, originals) : undefined;
  }

  /**
   * Names a function by its original text. A minifier that inlines it drops its name, and so does
   * the wrapper that tsx puts around it.
   * @param {string} name
   * @param {Segment} segment
   * @returns {Steps<string>}
   */
  *#nameByOriginal(name, segment) {
    const inferred = yield* this.#inOriginal(segment, names.inferredName);
    return inferred && !names.partsOf(name).includes(inferred) ? inferred : name;
  }

  /** @type {(segment: Segment, name: string) => Frame | undefined} */
  #frameAt(segment, name) {
    const url = this.#pathOf(segment);
    if (!url) return undefined;
    return {
      functionName: name.slice(0, MAX_NAME_LENGTH),
      url,
      lineNumber: segment.originalLine,
      columnNumber: segment.originalColumn,
    };
  }

  /** @returns {Steps<Frame | undefined>} */
  *#resolveWithoutCode(
    /** @type {Frame} */ { functionName, lineNumber: line, columnNumber: column },
  ) {
    const from = { line, column: Math.max(column - REACH, 0) };
    const segment = this.map.between(from, { line, column }).at(-1);
    if (!segment) return undefined;
    const isInHead = column - segment.column <= MAX_HEAD_LENGTH;
    const name = isInHead ? yield* this.#nameByOriginal(functionName, segment) : functionName;
    return this.#frameAt(segment, name);
  }

  /**
   * Gives nothing for code that the map leaves out, and false if the script has no function there.
   * @param {Frame} frame
   * @returns {Steps<Frame | undefined | false>}
   */
  *resolve(frame) {
    if (!this.code) return yield* this.#resolveWithoutCode(frame);
    const { functionName } = frame;
    const position = { line: frame.lineNumber, column: frame.columnNumber };
    const excerpt = yield* this.code.around(position, REACH);
    if (!excerpt) return false;
    const { text } = excerpt;
    // V8's own functions, such as <static_initializer>, start anywhere in a class.
    const isSynthetic = functionName.startsWith('<');
    const given = excerpt.indexOf(position);
    const at = isSynthetic ? given : names.functionStart(text, given);
    if (at < 0) return false;
    const marks = this.#marksIn(excerpt);
    if (areMisplaced(text, marks)) return undefined;

    const head = marks.findLast((mark) => mark.at >= 0 && mark.at <= at);
    if (!head || head.segment.source < 0 || /[;}\n]/.test(text.slice(head.at, at))) {
      // The compiler made this function, as it does for `await` or around a module.
      const body = marks.find((mark) => mark.at > at);
      const isBody = body && !text.slice(at, body.at).includes('}');
      return isBody ? this.#frameAt(body.segment, functionName) : undefined;
    }
    if (isSynthetic) return this.#frameAt(head.segment, functionName);

    let name;
    if (functionName && names.isConstructor(text, at)) {
      const wide = /** @type {Excerpt} */ (yield* this.code.around(position, CLASS_REACH));
      const tokens = names.classTokens(wide.text, wide.indexOf(position), functionName);
      name = yield* this.#nameByTokens(functionName, tokens, wide);
    } else {
      name = yield* this.#nameByTokens(
        functionName,
        names.nameTokens(text, at, functionName),
        excerpt,
      );
    }
    if (!name && at - head.at <= MAX_HEAD_LENGTH) {
      name = yield* this.#nameByOriginal(functionName, head.segment);
    }
    return this.#frameAt(head.segment, name ?? functionName);
  }
}

module.exports = { Resolver };
