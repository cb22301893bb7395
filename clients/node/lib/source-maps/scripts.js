// What is known of each script that has been in a profile: its map, and its functions' originals.
'use strict';

const { existsSync, realpathSync, statSync } = require('node:fs');
const { now } = require('../clock.js');
const events = require('../events.js');
const { File, MapError } = require('./bytes.js');
const { locateInMemory, locateOnDisk, packageOf, toPath } = require('./locate.js');

/** @typedef {import('../watchdog.js').Frame} Frame */
/** @typedef {import('./resolver.js').Resolver} Resolver */
/** @typedef {import('./locate.js').Location & { packageDir?: string }} Location */
/**
 * @template T
 * @typedef {import('./bytes.js').Steps<T>} Steps
 */

/** At either limit, what was found is forgotten, and found again when it is next needed. */
const MAX_SCRIPTS = 8192;
const MAX_FUNCTIONS = 20_000;
/** Node decodes a map of its own in one piece, which would hold the thread for a larger script. */
const MAX_COMPILED_BYTES = 512 * 1024;
/** Many packages and deploys leave their maps out, and the permission model may forbid reading. */
const QUIET_CODES = ['ENOENT', 'ENOTDIR', 'ERR_ACCESS_DENIED'];
const PASSING_CODES = ['EMFILE', 'ENFILE'];

/** By path, and by each URL that V8 has for it. @type {Map<string, Script>} */
const scripts = new Map();
let functionCount = 0;
/** Node keeps these maps anyway, so only one is kept here too.
 * @type {{ script: Script, resolver?: Resolver } | undefined} */
let lastCompiled;

const isDependency = (/** @type {string} */ path) => path.includes('/node_modules/');
const keyOf = (/** @type {Frame} */ frame) =>
  `${frame.lineNumber}:${frame.columnNumber}:${frame.functionName}`;

/** A service with no maps never loads these. One with maps does before a deploy can delete them. */
const readers = () => ({ ...require('./map.js'), ...require('./resolver.js') });

/**
 * @param {Location} location
 * @param {File} [script]
 * @returns {Steps<Resolver>}
 */
function* readMap(location, script) {
  const { SourceMap, Resolver } = readers();
  const resolver = new Resolver(yield* SourceMap.read(location.bytes), location, script);
  if (script) yield* resolver.check();
  return resolver;
}

class Script {
  /** With no value for a function that keeps its frame. @type {Map<string, Frame | undefined>} */
  originals = new Map();
  /** Set once there is nothing more to learn. */
  isFinished = false;
  isRetained = false;
  #isLocated = false;
  #hasWarned = false;
  #mayBeCompiled = false;
  /** @type {File | undefined} */
  #file;
  /** @type {Location | undefined} */
  #location;
  /** @type {Resolver | undefined} */
  #resolver;

  constructor(/** @type {string} */ path) {
    this.path = path;
  }

  /** Gives up on the map, unless the cause will pass. */
  #fail(/** @type {any} */ error) {
    if (PASSING_CODES.includes(error?.code)) return;
    this.isFinished = true;
    this.#file?.release();
    this.#location?.file?.release();
    this.#location = this.#resolver = undefined;
    this.isRetained = this.originals.size > 0 && this.isRetained;
    if (QUIET_CODES.includes(error?.code)) return;
    const isOurs = error instanceof MapError || error?.syscall;
    this.#warn(isOurs ? error.message : `the map cannot be read: ${error?.name}`);
  }

  #warn(/** @type {string} */ reason) {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    events.instant('source map not used', now(), events.toArgs({ file: this.path, reason }));
  }

  /** @returns {Steps<void>} */
  *#locate() {
    if (this.#isLocated) return;
    try {
      this.#file = new File(this.path);
    } catch (error) {
      // A loader's map outlasts the file that it compiled.
      if (/** @type {any} */ (error)?.code !== 'ENOENT' || /\.[cm]?js$/.test(this.path))
        throw error;
    }
    const file = this.#file;
    this.#mayBeCompiled = (file?.size ?? 0) <= MAX_COMPILED_BYTES;
    const location = file && (yield* locateOnDisk(file));
    if (location) {
      const files = location.file ? [file, location.file] : [file];
      const changed = files.find(({ isNewerThanProcess }) => isNewerThanProcess);
      if (changed) throw new MapError(`${changed.path} changed after the process started`);
      readers();
      this.#location = { ...location, packageDir: packageOf(this.path) };
      if (!isDependency(this.path)) this.isRetained = files.every((each) => each.retain());
    }
    this.#isLocated = true;
  }

  /** Takes hold of the script and its map. Gives whether there is one. @returns {Steps<boolean>} */
  *retain() {
    try {
      if (!this.isFinished) yield* this.#locate();
    } catch (error) {
      this.#fail(error);
    }
    return this.#location !== undefined;
  }

  /** @returns {Steps<Resolver | undefined>} */
  *#compiled(/** @type {string} */ url) {
    if (lastCompiled?.script !== this) {
      const location = this.#mayBeCompiled ? locateInMemory(url, this.path) : undefined;
      lastCompiled = { script: this, resolver: location && (yield* readMap(location)) };
    }
    return lastCompiled.resolver;
  }

  /** @returns {Steps<Frame | undefined>} */
  *#originalOf(/** @type {Frame} */ frame) {
    yield* this.#locate();
    if (this.#location) {
      this.#resolver ??= yield* readMap(this.#location, this.#file);
      const original = yield* this.#resolver.resolve(frame);
      if (this.#resolver.mismatch) this.#warn(this.#resolver.mismatch);
      if (original !== false) return original;
    }
    // The file has no map, or is not the code that runs.
    const compiled = yield* this.#compiled(frame.url);
    if (!compiled && !this.#location) this.isFinished = true;
    return (compiled && (yield* compiled.resolve(frame))) || undefined;
  }

  knows(/** @type {Frame} */ frame) {
    return this.isFinished || this.originals.has(keyOf(frame));
  }

  /** @returns {Steps<void>} */
  *learn(/** @type {Frame} */ frame) {
    try {
      const original = yield* this.#originalOf(frame);
      if (this.isFinished) return;
      // A copy, since a name that was cut from a text would keep all of that text alive.
      this.originals.set(keyOf(frame), original && JSON.parse(JSON.stringify(original)));
      functionCount++;
    } catch (error) {
      this.#fail(error);
    }
  }
}

function scriptAt(/** @type {string} */ url) {
  let script = scripts.get(url);
  if (script) return script;
  const path = url.startsWith('file:') ? toPath(url, '/') : url;
  if (!path?.startsWith('/')) return undefined;
  script = scripts.get(path) ?? new Script(path);
  scripts.set(path, script).set(url, script);
  return script;
}

/** A script's top level is no function of any source. */
const scriptOf = (/** @type {Frame} */ frame) =>
  frame.lineNumber > 0 || frame.columnNumber > 0 ? scriptAt(frame.url) : undefined;

function forgetIfFull() {
  if (functionCount > MAX_FUNCTIONS) {
    for (const script of scripts.values()) script.originals.clear();
    functionCount = 0;
  }
  if (scripts.size <= 2 * MAX_SCRIPTS) return;
  for (const [key, { isRetained, path }] of scripts) {
    if (!isRetained || key !== path) scripts.delete(key);
  }
}

/** Whether the frame's original is known, or that it has none. */
const isKnown = (/** @type {Frame} */ frame) => scriptOf(frame)?.knows(frame) ?? true;

/** @returns {Steps<void>} */
function* learn(/** @type {Frame[]} */ frames) {
  forgetIfFull();
  const byUrl = frames.filter((frame) => !isKnown(frame));
  byUrl.sort((a, b) => Number(a.url > b.url) - Number(a.url < b.url));
  for (const frame of byUrl) {
    if (isKnown(frame)) continue;
    yield* /** @type {Script} */ (scriptOf(frame)).learn(frame);
    yield;
  }
}

/** Changes the frames whose originals are known. */
function apply(/** @type {Frame[]} */ frames) {
  if (!functionCount) return;
  for (const frame of new Set(frames)) {
    const originals = scriptOf(frame)?.originals;
    if (originals?.size) Object.assign(frame, originals.get(keyOf(frame)));
  }
}

/**
 * The main script, which a preload can only guess. require.resolve() would know, but Node would
 * cache its answer for the application.
 */
function mainPath() {
  const main = Object.values(require.cache ?? {}).find((loaded) => loaded?.id === '.');
  if (main) return main.filename;
  const given = process.argv[1];
  if (!given) return undefined;
  try {
    const path = realpathSync.native(existsSync(given) ? given : `${given}.js`);
    return statSync(path).isFile() ? path : undefined;
  } catch {
    return undefined;
  }
}

/** Takes hold of the main script at once, and returns whether it has a map. */
function retainMain() {
  const steps = scriptAt(mainPath() ?? '')?.retain();
  for (;;) {
    const step = steps?.next() ?? { done: true, value: false };
    if (step.done) return step.value;
  }
}

/**
 * Takes hold of the application's CommonJS modules. Node has no list of ES modules.
 * @returns {Steps<void>}
 */
function* retainModules() {
  for (const path of Object.keys(require.cache ?? {})) {
    if (!isDependency(path) && /\.[cm]?js$/.test(path)) yield* scriptAt(path)?.retain() ?? [];
    yield;
  }
}

module.exports = { apply, isKnown, learn, retainMain, retainModules };
