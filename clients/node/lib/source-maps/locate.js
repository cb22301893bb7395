// Finds the map of a script, and the files that a map's sources name.
'use strict';

const { existsSync } = require('node:fs');
const nodeModule = require('node:module');
const path = require('node:path');
const { fileURLToPath, pathToFileURL } = require('node:url');
const { File, fromBase64, inMemory, MapError } = require('./bytes.js');

/** @typedef {import('./bytes.js').Bytes} Bytes */
/**
 * A map's bytes, and the path that its sources are relative to.
 * @typedef {{ bytes: Bytes, base: string, file?: File }} Location
 */

const TAIL_BYTES = 2048;
const CHUNK_BYTES = 64 * 1024;
const MAX_URL_BYTES = 2 ** 20;
const COMMENT = /\/[/*][#@] ?sourceMappingURL=(?=[^\s'"`])/g;
/** What may follow the URL: the end of its comment, and other comments such as a debug id. */
const TRAILER = /^(?:\s|\*\/|\/\/.*(?!.)|\/\*[^*]*\*\/)*$/;
const BASE64_HEAD = /^data:[^,]*;base64,/;
const BASE64_TAIL = /^[A-Za-z0-9+/]{256,}=*/;

/**
 * Where the URL of the script's last comment lies.
 * @param {File} script
 * @returns {import('./bytes.js').Steps<import('./bytes.js').Range | undefined>}
 */
function* findUrl(script) {
  const base = Math.max(script.size - TAIL_BYTES, 0);
  const tail = script.read(base, script.size).toString('latin1');
  const comment = Array.from(tail.matchAll(COMMENT)).at(-1);
  if (comment) {
    const start = (comment.index ?? 0) + comment[0].length;
    const end = start + tail.slice(start).search(/\s|\*\/|$/);
    return TRAILER.test(tail.slice(end)) ? { start: base + start, end: base + end } : undefined;
  }
  const end = BASE64_TAIL.exec(tail)?.[0].length;
  if (!end || !TRAILER.test(tail.slice(end))) return undefined;
  // The comma that ends the head of a data URL is the first that base64 cannot hold.
  for (let to = base; to > 0; to -= CHUNK_BYTES) {
    const from = Math.max(to - CHUNK_BYTES, 0);
    const comma = script.read(from, to).lastIndexOf(',');
    if (comma >= 0) {
      const headStart = Math.max(from + comma - 128, 0);
      const head = script.read(headStart, from + comma).toString('latin1');
      const at = head.search(/(?<=sourceMappingURL=)data:\S*$/);
      return at < 0 ? undefined : { start: headStart + at, end: base + end };
    }
    yield;
  }
  return undefined;
}

/**
 * The map that the script's comment names, unless that is on another host.
 * @param {File} script
 * @returns {import('./bytes.js').Steps<Location | undefined>}
 */
function* locateOnDisk(script) {
  const range = yield* findUrl(script);
  if (!range) return undefined;
  const { start, end } = range;
  const head = BASE64_HEAD.exec(script.read(start, Math.min(start + 128, end)).toString())?.[0];
  if (head) {
    return { bytes: fromBase64(script, { start: start + head.length, end }), base: script.path };
  }
  if (end - start > MAX_URL_BYTES) throw new MapError('the sourceMappingURL is too long');
  const url = script.read(start, end).toString();
  if (url.startsWith('data:')) {
    const json = require('node:querystring').unescape(url.slice(url.indexOf(',') + 1));
    return { bytes: inMemory(Buffer.from(json)), base: script.path };
  }
  const mapPath = toPath(url, script.path);
  if (!mapPath) return undefined;
  const file = new File(mapPath);
  return { bytes: file, base: mapPath, file };
}

/**
 * The map that Node has for code that a loader such as tsx compiled.
 * @type {(url: string, scriptPath: string) => Location | undefined}
 */
function locateInMemory(url, scriptPath) {
  const payload = nodeModule.findSourceMap(url)?.payload;
  return payload && { bytes: inMemory(Buffer.from(JSON.stringify(payload))), base: scriptPath };
}

/** @type {(url: string, base: string) => string | undefined} */
function toPath(url, base) {
  try {
    return fileURLToPath(new URL(url, pathToFileURL(base)));
  } catch {
    return undefined;
  }
}

/** The directories above a file, nearest first. */
function parentsOf(/** @type {string} */ file) {
  const parents = [];
  for (let dir = file; dir !== path.dirname(dir);) parents.push((dir = path.dirname(dir)));
  return parents;
}

/** The directory of the package that a file is in. */
const packageOf = (/** @type {string} */ file) =>
  parentsOf(file).find((dir) => existsSync(path.join(dir, 'package.json')));

/**
 * The path of a source, or its URL if it has none. webpack's are relative to a directory that the
 * map does not name: one above the map that has the file, or else `packageDir`.
 * @type {(source: string, base: string, packageDir?: string) => string}
 */
function sourcePath(source, base, packageDir) {
  const relative = /^webpack:\/\/(?:@[^/]*\/)?[^/]*\/([^?]*)/.exec(source)?.[1];
  if (relative === undefined) {
    if (/^[a-z][\w+.-]*:/i.test(source)) return toPath(source, base) ?? source;
    // Tools write paths here unescaped, though the format says URLs.
    return path.resolve(path.dirname(base), source);
  }
  const found = parentsOf(base).find((dir) => existsSync(path.join(dir, relative)));
  const dir = found ?? (relative.startsWith('.') ? packageDir : undefined);
  return dir ? path.join(dir, relative) : source;
}

module.exports = { locateInMemory, locateOnDisk, packageOf, sourcePath, toPath };
