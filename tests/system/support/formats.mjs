// Takes a trace to any format, and reads what `stats` and the NDJSON writer say of it.

import assert from 'node:assert/strict';
import path from 'node:path';
import { traced } from './cli.mjs';
import { scratchDir } from './paths.mjs';

export const SUFFIXES = {
  perfetto: '.pftrace',
  speedscope: '.speedscope.json',
  firefox: '.firefox.json',
  chrome: '.json',
  ndjson: '.ndjson',
  folded: '.folded',
};

/** Runs a command that must succeed. Resolves to `{ stdout, stderr }`, both as text. */
export async function succeed(args, options) {
  const { status, stdout, stderr } = await traced(args, options);
  assert.equal(status, 0, stderr);
  return { stdout: stdout.toString(), stderr };
}

/** Resolves to the path of a copy of `file` in another format. */
export async function saveAs(format, file) {
  const copy = path.join(scratchDir(), `copy${SUFFIXES[format]}`);
  await succeed(['convert', '--strict', file, '-o', copy]);
  return copy;
}

export const statsOf = async (...args) =>
  JSON.parse((await succeed(['stats', '--json', ...args])).stdout);

/** The events of the inputs, and what was said of them. */
export async function dump(...args) {
  const { stdout, stderr } = await succeed(['convert', ...args, '-o', '-', '--to', 'ndjson']);
  const lines = stdout.split('\n').filter(Boolean);
  return { events: lines.map((line) => JSON.parse(line)), stderr };
}

/** A speedscope file with one profile of `[frame names, weight]` pairs. */
export function sampledProfile(samples, unit = 'microseconds') {
  const names = [...new Set(samples.flatMap(([stack]) => stack))];
  const weights = samples.map(([, weight]) => weight);
  const profile = {
    type: 'sampled',
    name: 'main',
    unit,
    startValue: 0,
    endValue: weights.reduce((sum, weight) => sum + weight),
    samples: samples.map(([stack]) => stack.map((name) => names.indexOf(name))),
    weights,
  };
  return {
    $schema: 'https://www.speedscope.app/file-format-schema.json',
    profiles: [profile],
    shared: { frames: names.map((name) => ({ name })) },
  };
}

/** A Map from each name in `[frame names, weight]` pairs to its self and total weight. */
export function weightsByName(samples) {
  const weights = new Map();
  for (const [stack, weight] of samples) {
    for (const name of new Set(stack)) {
      if (!weights.has(name)) weights.set(name, { self: 0, total: 0 });
      weights.get(name).total += weight;
    }
    if (stack.length > 0) weights.get(stack.at(-1)).self += weight;
  }
  return weights;
}

/** The same, from a report of `stats`. */
export const weightsIn = ({ functions }) =>
  new Map(functions.map(({ name, self, total }) => [name, { self, total }]));
