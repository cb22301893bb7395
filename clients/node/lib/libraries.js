// What particular libraries need: a way to their routes, or callbacks that keep their request.
//
// They are changed after the application has loaded them, so no module loader is hooked, and it
// makes no difference whether they were imported or required.
'use strict';

const { subscribe } = require('node:diagnostics_channel');
const { bind } = require('./context.js');
const { setWrapper } = require('./routes.js');
const { running } = require('./running.js');

/** A queued callback is otherwise called by, and for, the request ahead of it in the queue. */
function bindCallback(/** @type {any} */ prototype, /** @type {string} */ method) {
  const original = prototype[method];
  if (typeof original !== 'function') return;
  /** @type {(this: unknown, ...args: unknown[]) => unknown} */
  prototype[method] = function (...args) {
    const last = args.at(-1);
    if (running.span && typeof last === 'function') args[args.length - 1] = bind(last);
    return Reflect.apply(original, this, args);
  };
}

function exposeKoaContext(/** @type {any} */ prototype) {
  const { createContext } = prototype;
  /** @type {(this: unknown, request: any, ...rest: unknown[]) => unknown} */
  prototype.createContext = function (request, ...rest) {
    const context = createContext.call(this, request, ...rest);
    setWrapper(request, context);
    return context;
  };
}

/** By file under node_modules: what to do to the prototype of the class that it exports.
 * @type {Record<string, (prototype: any) => void>} */
const PATCHES = {
  'koa/lib/application.js': exposeKoaContext,
  'pg-pool/index.js': (prototype) => bindCallback(prototype, 'connect'),
  'pg/lib/client.js': (prototype) => bindCallback(prototype, 'query'),
};
const FILE = new RegExp(`/node_modules/(${Object.keys(PATCHES).join('|')})$`);
const patched = new WeakSet();

function patchLoadedLibraries() {
  for (const file of Object.keys(require.cache ?? {})) {
    const name = FILE.exec(file)?.[1];
    const prototype = name && require.cache[file]?.exports?.prototype;
    if (!name || !prototype || patched.has(prototype)) continue;
    patched.add(prototype);
    PATCHES[name](prototype);
  }
}

function watchFastify() {
  /** @type {(request: any, reply: unknown, done: () => void) => void} */
  function exposeRequest(request, _reply, done) {
    setWrapper(request.raw, request);
    done();
  }
  subscribe('fastify.initialization', (/** @type {any} */ { fastify }) =>
    fastify.addHook('onRequest', exposeRequest),
  );
}

module.exports = { patchLoadedLibraries, watchFastify };
