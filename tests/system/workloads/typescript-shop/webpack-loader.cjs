// Compiles TypeScript for webpack, one file at a time.
'use strict';

const { transformSync } = require('esbuild');

module.exports = function load(source) {
  const options = { loader: 'ts', target: 'es2022', sourcefile: this.resourcePath };
  const { code, map } = transformSync(source, { ...options, sourcemap: true });
  this.callback(null, code, JSON.parse(map));
};
