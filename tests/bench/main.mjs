// Runs the benchmarks: ./dev bench [NAME...] [--quick]
//
// A benchmark is a file NAME.bench.mjs in this folder. Its default export takes { quick }, prints
// its figures, and states its targets with checkTarget(). Exit status: 0 every target met,
// 1 a target missed or a run failed, 2 wrong usage.
import fs from 'node:fs';
import { describeMachine } from './report.mjs';

const SUFFIX = '.bench.mjs';
const available = fs
  .readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));

const args = process.argv.slice(2);
const quick = args.includes('--quick');
const names = args.filter((arg) => arg !== '--quick');
if (!names.every((name) => available.includes(name))) {
  console.error(`usage: ./dev bench [NAME...] [--quick]\nbenchmarks: ${available.join(', ')}`);
  process.exit(2);
}

console.log(describeMachine());
for (const name of names.length ? names : available) {
  console.log(`\n# ${name}`);
  const benchmark = await import(`./${name}${SUFFIX}`);
  const startMs = performance.now();
  await benchmark.default({ quick });
  console.log(`\n${name} took ${((performance.now() - startMs) / 1000).toFixed(0)} s.`);
}
