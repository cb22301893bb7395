// Small compiled scripts with source maps, and profiles of them.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { transformSync } from 'esbuild';
import { traced } from './cli.mjs';
import { event } from './events.mjs';
import { scratchDir, scratchFile } from './paths.mjs';

export const SOURCE = `// A comment of the author's.
function checkout(count: number) { return count * 7001; }

function refund(count: number) { return count * 7002; }
globalThis.shop = [checkout, refund];
`;
export const ORIGINAL = ['checkout shop.ts:2', 'refund shop.ts:4'];

/** Returns the minified `code`, its `map`, and the `frames` that V8 would give its functions. */
export function compile(source = SOURCE) {
  const options = { loader: 'ts', format: 'cjs', minify: true, sourcemap: true };
  const { code, map } = transformSync(source, { ...options, sourcefile: 'shop.ts' });
  const frames = Array.from(code.matchAll(/function (\w+)\(/g), (match) => ({
    functionName: match[1],
    lineNumber: 0,
    columnNumber: match.index + match[0].length - 1,
  }));
  return { code, map: JSON.parse(map), frames };
}

/** Writes app.js and its map, which may be text. Returns the frames with their URL. */
export function deploy({ code, map, frames }, { dir = scratchDir(), inline, url } = {}) {
  const script = path.join(dir, 'app.js');
  const text = typeof map === 'string' ? map : JSON.stringify(map);
  if (inline) url = `data:application/json;base64,${Buffer.from(text).toString('base64')}`;
  else fs.writeFileSync(`${script}.map`, text);
  fs.writeFileSync(script, `${code}//# sourceMappingURL=${url ?? 'app.js.map'}\n`);
  return { dir, script, frames: frames.map((frame) => ({ ...frame, url: `file://${script}` })) };
}

/** A CPU profile with one sample in each frame. */
export function profileOf(frames) {
  const samples = frames.map((_, i) => i + 2);
  const root = { id: 1, callFrame: { functionName: '(root)', url: '' }, children: samples };
  const nodes = [root, ...frames.map((callFrame, i) => ({ id: samples[i], callFrame }))];
  const timeDeltas = samples.map(() => 1000);
  return { nodes, samples, timeDeltas, startTime: 0, endTime: 1000 * (samples.length + 1) };
}

/** The same as trace events. */
export const profileEvents = (frames, more) => [
  event('I', 'CpuProfile', 0, { args: { data: { cpuProfile: profileOf(frames) } }, ...more }),
];

export const label = ({ name, file, line }) => `${name} ${path.basename(file ?? '')}:${line}`;
/** What `stats --json` has printed, as sorted labels. */
export const labelsIn = (json) => JSON.parse(json).functions.map(label).sort();
export const unmapped = (frames) =>
  frames.map(({ functionName }) => `${functionName} app.js:1`).sort();

export async function stats(...args) {
  const { status, stdout, stderr } = await traced(['stats', '--json', '--top', '999', ...args]);
  assert.equal(status, 0, stderr);
  return { functions: JSON.parse(stdout).functions, labels: labelsIn(stdout), stderr };
}

export const statsOf = (frames, ...flags) =>
  stats(scratchFile(JSON.stringify(profileOf(frames)), 'a.cpuprofile'), ...flags);

export const warningsIn = (stderr) =>
  Array.from(stderr.matchAll(/the source map of .* is not used: (.*)/g), (match) => match[1]);
