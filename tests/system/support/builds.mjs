// Builds of one TypeScript program, with source maps. Its main.ts says how to run it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { ROOT, scratchDir } from './paths.mjs';
import { run } from './process.mjs';

const SHOP = path.join(ROOT, 'tests/system/workloads/typescript-shop');

/** Each has its original `name`, `file` and `line`, and the server's `route` that runs it. */
export const FUNCTIONS = JSON.parse(fs.readFileSync(path.join(SHOP, 'functions.json'), 'utf8'));
/** Those that run when the program is a script. */
export const SCRIPT_FUNCTIONS = FUNCTIONS.filter(({ route }) => route === '/all');

async function runTool(dir, name, flags) {
  const tool = path.join(ROOT, 'node_modules/.bin', name);
  const { status, stdout, stderr } = await run(tool, flags.split(' '), { cwd: dir });
  assert.equal(status, 0, `${stdout}${stderr}`);
}

const ESBUILD = 'src/main.ts --bundle --minify --platform=node --outfile=dist/main.js';
const TSC =
  'src/main.ts --outDir dist --sourceMap --target es2022 --module commonjs --noCheck --lib es5 ' +
  '--typeRoots none --rewriteRelativeImportExtensions';

async function runWebpack(dir) {
  const { default: webpack } = await import('webpack');
  const config = {
    mode: 'production',
    target: 'node20',
    devtool: 'source-map',
    context: dir,
    entry: './src/main.ts',
    output: { path: path.join(dir, 'dist'), filename: 'main.js' },
    module: { rules: [{ test: /\.ts$/, loader: path.join(SHOP, 'webpack-loader.cjs') }] },
  };
  const stats = await new Promise((resolve, reject) =>
    webpack(config, (error, result) => (error ? reject(error) : resolve(result))),
  );
  assert.ok(!stats.hasErrors(), stats.toString());
}

const BUILDERS = {
  tsc: (dir) => runTool(dir, 'tsc', TSC),
  esbuild: (dir) => runTool(dir, 'esbuild', `${ESBUILD} --sourcemap`),
  'esbuild-inline': (dir) => runTool(dir, 'esbuild', `${ESBUILD} --sourcemap=inline`),
  webpack: runWebpack,
};

/** The builds that leave their scripts and maps on disk. */
export const BUILDS = Object.keys(BUILDERS);

/**
 * Builds a new copy of the program, whose sources are in `dir`/src and output in `dir`/dist.
 * `kind` is one of BUILDS, or "tsx". Resolves to `{ dir, script, args }`, where `args` are Node's.
 */
export async function buildShop(kind) {
  const dir = fs.realpathSync(scratchDir());
  fs.cpSync(path.join(SHOP, 'src'), path.join(dir, 'src'), { recursive: true });
  fs.writeFileSync(path.join(dir, 'package.json'), '{"name": "shop"}\n');
  if (kind === 'tsx') {
    const script = path.join(dir, 'src/main.ts');
    const loader = path.join(ROOT, 'node_modules/tsx/dist/loader.mjs');
    return { dir, script, args: ['--import', loader, script] };
  }
  await BUILDERS[kind](dir);
  const script = path.join(dir, 'dist/main.js');
  return { dir, script, args: [script] };
}
