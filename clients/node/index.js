// The public interface, which types.d.ts documents.
'use strict';

const {
  configure,
  span,
  instant,
  counter,
  traceId,
  setAttributes,
  traceHttp,
  traceRuntime,
  profile,
  heapProfile,
  flush,
  stats,
} = require('./lib/shared.js');

// Spelled out, since that is how Node finds the names for `import`.
/** @type {typeof import('./types.js')} */
module.exports = {
  configure,
  span,
  instant,
  counter,
  traceId,
  setAttributes,
  traceHttp,
  traceRuntime,
  profile,
  heapProfile,
  flush,
  stats,
};
