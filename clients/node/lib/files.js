// Tells a wait for a file which file that is. Node's requests to its thread pool do not say.
'use strict';

const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { isPromise } = require('node:util').types;
const { running } = require('./running.js');

/** The calls that take a path first, and that a request commonly waits for. */
const CALLS = ['readFile', 'writeFile', 'appendFile', 'copyFile', 'open', 'readdir', 'stat'];
const MAX_PATH_LENGTH = 1024;

/** A call may take several requests, each started as the one before it ends.
 * @typedef {{ path: string, isDone: boolean }} FileCall */

/** @type {(call: FileCall, original: Function, self: unknown, args: any[]) => unknown} */
function follow(call, original, self, args) {
  const callback = args.at(-1);
  if (typeof callback === 'function') {
    args[args.length - 1] = (/** @type {unknown[]} */ ...results) => {
      call.isDone = true;
      return callback(...results);
    };
  }
  const result = Reflect.apply(original, self, args);
  return isPromise(result) ? result.finally(() => (call.isDone = true)) : result;
}

/** @type {(module: any, name: string) => void} */
function wrap(module, name) {
  const original = module[name];
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  function wrapper(...args) {
    const [path] = args;
    if (!running.span || typeof path !== 'string') return Reflect.apply(original, this, args);
    const former = running.file;
    running.file = { path: path.slice(0, MAX_PATH_LENGTH), isDone: false };
    try {
      return follow(running.file, original, this, args);
    } finally {
      running.file = former;
    }
  }
  module[name] = Object.defineProperties(wrapper, {
    name: { value: original.name },
    length: { value: original.length },
  });
}

function watchFiles() {
  for (const name of CALLS) for (const module of [fs, fs.promises]) wrap(module, name);
  syncBuiltinESMExports();
}

module.exports = { watchFiles };
