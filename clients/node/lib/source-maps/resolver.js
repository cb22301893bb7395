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
/** Right maps have a few segments out of place. */
const MAX_MISPLACED_SHARE = 0.12;
const MAX_MISNAMED_SHARE = 0.35;
const MIN_MISPLACED = 3;
/** Files that are copied together get their times in any order. */
const COPY_MS = 2000;
const MAX_NAME_LENGTH = 256;

const stale = () => new MapError('the map does not match the script');

/** @type {(marks: Mark[], share: number, isWrong: (mark: Mark, i: number) => boolean) => boolean} */
const areMany = (marks, share, isWrong) =>
  marks.filter(isWrong).length >= Math.max(MIN_MISPLACED, marks.length * share);

/**
 * Whether segments lie past the ends of lines or inside words, or name what is no word. Minified
 * code has so few long words that only the last shows.
 * @type {(text: string, marks: Mark[]) => boolean}
 */
function areMisplaced(text, marks) {
  // Some maps have a segment for each character, and Babel repeats a name at its end.
  const named = marks.filter(
    ({ segment }, i) => segment.name >= 0 && segment.name !== marks[i - 1]?.segment.name,
  );
  return (
    areMany(
      marks,
      MAX_MISPLACED_SHARE,
      ({ at }, i) => at < 0 || (names.isInsideWord(text, at) && marks[i - 1]?.at !== at - 1),
    ) || areMany(named, MAX_MISNAMED_SHARE, ({ at }) => !names.startsValue(text, at))
  );
}

class Resolver {
  /** Set once a part of the map was not used. @type {string | undefined} */
  mismatch;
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
      const segment = this.#segmentAt(excerpt.positionOf(token.at));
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
   * Names a function that lost its name in a wrapper, such as the one that tsx puts around it.
   * @param {string} name
   * @param {Segment} segment
   * @returns {Steps<string>}
   */
  *#nameByAssignment(name, segment) {
    const assigned = yield* this.#inOriginal(segment, names.assignedName);
    return assigned && !names.partsOf(name).includes(assigned) ? assigned : name;
  }

  /**
   * V8 gives a constructor the name of its class.
   * @param {string} name
   * @param {Position} position
   * @returns {Steps<string>}
   */
  *#nameOfClass(name, position) {
    const excerpt = /** @type {Excerpt} */ (yield* this.code?.around(position, CLASS_REACH) ?? []);
    const at = excerpt.indexOf(position);
    const tokens =
      names.partsOf(name).length === 1 ? names.classTokens(excerpt.text, at, name) : [];
    const start = tokens.length ? -1 : names.classStart(excerpt.text, at);
    const keyword = start < 0 ? undefined : this.#segmentAt(excerpt.positionOf(start));
    const found = keyword
      ? yield* this.#inOriginal(keyword, names.className)
      : yield* this.#nameByTokens(name, tokens, excerpt);
    return found ?? name;
  }

  /**
   * A minifier drops the name of a function that it inlines, so the original text comes first.
   * @param {string} name
   * @param {Segment | undefined} head the segment of the function's head
   * @param {() => Steps<string | undefined>} [byTokens]
   * @returns {Steps<string>}
   */
  *#nameOfFunction(name, head, byTokens) {
    return (
      (head && (yield* this.#inOriginal(head, names.ownName))) ??
      (byTokens && (yield* byTokens())) ??
      (head ? yield* this.#nameByAssignment(name, head) : name)
    );
  }

  #segmentAt(/** @type {Position} */ position) {
    return this.map.between(position, position).findLast(({ source }) => source >= 0);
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
    const head = column - segment.column <= MAX_HEAD_LENGTH ? segment : undefined;
    return this.#frameAt(segment, yield* this.#nameOfFunction(functionName, head));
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
    if (areMisplaced(text, marks)) {
      this.mismatch ??= `the map does not match line ${position.line + 1} of the script`;
      return undefined;
    }

    const head = marks.findLast((mark) => mark.at >= 0 && mark.at <= at);
    if (!head || head.segment.source < 0 || /[;}\n]/.test(text.slice(head.at, at))) {
      // The compiler made this function, as it does for `await` or around a module.
      const body = marks.find((mark) => mark.at > at);
      const isBody = body && !text.slice(at, body.at).includes('}');
      return isBody ? this.#frameAt(body.segment, functionName) : undefined;
    }
    if (isSynthetic) return this.#frameAt(head.segment, functionName);

    const near = at - head.at <= MAX_HEAD_LENGTH ? head.segment : undefined;
    const byTokens = () =>
      this.#nameByTokens(functionName, names.nameTokens(text, at, functionName), excerpt);
    const name = names.isConstructor(text, at)
      ? yield* this.#nameOfClass(functionName, position)
      : yield* this.#nameOfFunction(functionName, near, byTokens);
    return this.#frameAt(head.segment, name);
  }
}

module.exports = { Resolver };
