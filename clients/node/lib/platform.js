// Bun and Deno load this package, but lack the parts of Node that it rests on.
'use strict';

const { isMainThread } = require('node:worker_threads');

const other = process.versions.bun ? 'Bun' : process.versions.deno ? 'Deno' : undefined;
let hasWarned = false;

/** Returns whether this is Node. The first time that it is not, it says so. */
function isSupported() {
  if (other && !hasWarned && isMainThread) {
    hasWarned = true;
    console.error(`traced-client: it cannot record a service under ${other}; it needs Node`);
  }
  return !other;
}

module.exports = { isSupported };
