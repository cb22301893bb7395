// Source maps for profiles that are read from files, and for `record`.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import ts from 'typescript';
import { buildShop, SCRIPT_FUNCTIONS } from './support/builds.mjs';
import { convertFiles, outputsAt, traced } from './support/cli.mjs';
import { compile, deploy, ORIGINAL, profileEvents, profileOf, SOURCE } from './support/mapped.mjs';
import { stats, statsOf, unmapped, warningsIn } from './support/mapped.mjs';
import { logTo } from './support/node.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const MS = '20';

/** `frames` must have each function of the program that is in `dir`. */
function assertOriginal(frames, dir, withLines = true) {
  const key = ({ name, file, line }) => `${name} ${file}${withLines ? `:${line}` : ''}`;
  const shown = new Set(frames.map(key));
  const wanted = SCRIPT_FUNCTIONS.map((row) => key({ ...row, file: path.join(dir, row.file) }));
  assert.deepEqual(
    wanted.filter((row) => !shown.has(row)),
    [],
  );
}

async function assertInViewers(t, outputs, dir) {
  const { profiles } = await readSpeedscope(outputs);
  assertOriginal(
    profiles.flatMap(({ frames }) => frames),
    dir,
  );
  await inPerfetto(t, outputs, (trace) => {
    // Perfetto has no place for a line, so an anonymous function has it in its name.
    const nameOf = (leaf) => leaf.replace(/ pricing\.ts:46$/, '');
    const leaves = trace.samples().map(({ leaf, file }) => ({ name: nameOf(leaf), file }));
    assertOriginal(leaves, dir, false);
  });
}

/** Runs Node in a new directory, and resolves to the path of the file that it writes there. */
async function profile(flags, args) {
  const cwd = scratchDir();
  const { status, stderr } = await run(process.execPath, [...flags, ...args, MS], { cwd });
  assert.equal(status, 0, stderr);
  return path.join(cwd, fs.readdirSync(cwd)[0]);
}

// An inlined function has no samples of its own in a profile from the inspector.
const NO_INLINING = '--no-turbo-inlining';

for (const kind of ['tsc', 'esbuild', 'webpack']) {
  test(`a program built by ${kind} shows its own functions`, async (t) => {
    const { dir, args } = await buildShop(kind);
    const cpuprofile = await profile(['--cpu-prof', NO_INLINING], args);
    const log = await profile(['--prof', ...logTo('v8.log')], args);
    for (const input of [cpuprofile, log]) {
      const { functions, stderr } = await stats(input);
      assertOriginal(functions, dir);
      assert.deepEqual(warningsIn(stderr), []);
    }
    await assertInViewers(t, await convertFiles([kind === 'tsc' ? log : cpuprofile]), dir);
  });
}

for (const kind of ['esbuild-inline', 'tsx']) {
  test(`record shows the functions of a program from ${kind}`, async (t) => {
    const { dir, args } = await buildShop(kind);
    const outputs = outputsAt(path.join(scratchDir(), 'run'));
    const flags = Object.values(outputs).flatMap((file) => ['-o', file]);
    const command = [process.execPath, NO_INLINING, ...args, MS];
    const { status, stderr } = await traced(['record', ...flags, '--', ...command]);
    assert.equal(status, 0, stderr);
    await assertInViewers(t, outputs, dir);
  });
}

async function assertMapped(frames, ...flags) {
  const { labels, stderr } = await statsOf(frames, ...flags);
  assert.deepEqual([labels, warningsIn(stderr)], [ORIGINAL, []]);
}

async function assertRefused(frames, reason, ...flags) {
  const { labels, stderr } = await statsOf(frames, ...flags);
  assert.deepEqual(labels, unmapped(frames));
  assert.equal(warningsIn(stderr).length, 1, stderr);
  assert.match(warningsIn(stderr)[0], reason);
  assert.doesNotMatch(stderr, /checkout|author/);
}

const built = compile();
const withMap = (map, options) => deploy({ ...built, map }, options);
const changed = (members, options) => withMap({ ...built.map, ...members }, options);

test('a name comes from the source text, the source file or the names', async () => {
  await assertMapped(changed({ names: [] }).frames);
  await assertMapped(changed({ sourcesContent: undefined }).frames);

  const { dir, frames } = changed({ names: [], sourcesContent: [null] });
  const inDoubt = frames.map(({ functionName }, i) => `${functionName} shop.ts:${2 + 2 * i}`);
  assert.deepEqual((await statsOf(frames)).labels, inDoubt.sort());
  fs.writeFileSync(path.join(dir, 'shop.ts'), `\ufeff${SOURCE.replaceAll('\n', '\r\n')}`);
  await assertMapped(frames);
});

test('the body of an async function that tsc has made a generator has its name', async () => {
  const source = 'async function load(id: number) {\n  await id;\n}\nconst save = async () => 1;';
  const compilerOptions = { target: 'es2015', inlineSources: true, sourceMap: true };
  const output = ts.transpileModule(source, { compilerOptions, fileName: 'app.ts' });
  const frames = output.outputText.split('\n').flatMap((line, lineNumber) => {
    const at = line.indexOf('function* (');
    return at < 0 ? [] : { functionName: '', lineNumber, columnNumber: at + 'function* '.length };
  });
  const app = deploy({ code: `${output.outputText}\n`, map: output.sourceMapText, frames });
  assert.deepEqual((await statsOf(app.frames)).labels, ['load app.ts:1', 'save app.ts:4']);
});

test('a map may be inline, pretty-printed after a BOM, or an index map', async () => {
  await assertMapped(withMap(built.map, { inline: true }).frames);
  await assertMapped(withMap(`\ufeff${JSON.stringify(built.map, null, 2)}`).frames);

  const empty = { version: 3, sources: [], mappings: '' };
  const sections = [
    { offset: { line: 0, column: 0 }, map: empty },
    { map: built.map, offset: { column: 4, line: 1 } },
  ];
  const moved = (frame) => ({ ...frame, lineNumber: 1, columnNumber: frame.columnNumber + 4 });
  const code = `//# sourceMappingURL=earlier.map\n;;;;${built.code}`;
  const map = { version: 3, sections };
  await assertMapped(deploy({ code, map, frames: built.frames.map(moved) }).frames);
});

test('a source is shown by its real path', async () => {
  const project = scratchDir();
  const dir = path.join(project, 'dist');
  const real = path.join(project, 'my src/shop.ts');
  fs.mkdirSync(dir);
  fs.mkdirSync(path.dirname(real));
  fs.writeFileSync(real, SOURCE);
  for (const [members, file] of [
    [{ sourceRoot: '../my%20src' }, real],
    [{ sources: [`file://${encodeURI(real)}`] }, real],
    [{ sources: ['webpack://shop/./my src/shop.ts?a1b2'] }, real],
    [{ sources: ['webpack://shop/./gone/shop.ts'] }, 'gone/shop.ts'],
  ]) {
    const { functions } = await statsOf(changed(members, { dir }).frames);
    assert.deepEqual([functions[0].file, functions[1].file], [file, file]);
  }
});

test('a broken map leaves the old names and one warning', async () => {
  const text = JSON.stringify(built.map);
  await assertRefused(withMap(text.slice(0, -20)).frames, /cut short/);
  await assertRefused(withMap(SOURCE).frames, /not valid JSON/);
  await assertRefused(changed({ mappings: `${built.map.mappings},A!` }).frames, /"mappings"/);
  await assertRefused(withMap(text, { url: '/dev/zero' }).frames, /not a regular file/);

  const { script, frames } = withMap(text);
  fs.truncateSync(`${script}.map`, 2 ** 30);
  await assertRefused(frames, /larger than 512 MiB/);
  fs.rmSync(`${script}.map`);
  execFileSync('mkfifo', [`${script}.map`]);
  await assertRefused(frames, /not a regular file/);
});

test('a map that does not belong to the code is not used', async () => {
  const next = compile(`globalThis.version = Math.random() + Date.now();\n${SOURCE}`);
  await assertRefused(deploy({ ...next, map: built.map }).frames, /another version/);
  await assertRefused(deploy({ ...next, frames: built.frames }).frames, /not the one/);
  await assertRefused(changed({ file: 'other.js' }).frames, /"file"/);

  const identified = changed({ debugId: 'a' });
  fs.appendFileSync(identified.script, '//# debugId=b\n');
  await assertRefused(identified.frames, /"debugId"/);

  const { frames } = deploy(built);
  const earlier = scratchFile(JSON.stringify(profileOf(frames)));
  fs.utimesSync(earlier, 1e9, 1e9);
  const { labels, stderr } = await stats(earlier);
  assert.deepEqual(labels, unmapped(frames));
  assert.match(stderr, /newer than the process/);
});

test("--source-maps applies to a collector's file, and this host's maps do not", async () => {
  const maps = scratchDir();
  const { script } = deploy(built, { dir: maps });
  const frames = built.frames.map((frame) => ({ ...frame, url: script }));
  const [profile] = profileEvents(frames);
  const args = { name: 'web: shop', traced_host: 'web' };
  const events = [{ ph: 'M', name: 'process_name', pid: profile.pid, args }, profile];
  const file = scratchFile(JSON.stringify(events), 'collected.json');

  assert.deepEqual((await stats(file)).labels, unmapped(frames));
  assert.deepEqual((await stats(file, '--source-maps', maps)).labels, ORIGINAL);
});

test('--source-maps takes the map with the longest equal path, script or not', async () => {
  const maps = scratchDir();
  const other = compile(SOURCE.replaceAll('checkout', 'wrong'));
  const [right, wrong] = ['web/js', 'admin/js'].map((name) => path.join(maps, name));
  for (const dir of [right, wrong]) fs.mkdirSync(dir, { recursive: true });
  deploy(other, { dir: wrong });
  const { script } = deploy(built, { dir: right, url: 'http://127.0.0.1:1/app.js.map' });
  const at = (url, { frames } = built) => frames.map((frame) => ({ ...frame, url }));

  await assertMapped(at('https://shop.example/web/js/app.js?v=2'), '--source-maps', maps);
  fs.rmSync(script);
  await assertMapped(at('/srv/web/js/app.js'), '--source-maps', maps);
  await assertMapped(at('/srv/app.js'), '--source-maps', right);

  const next = compile(`globalThis.version = Math.random();\n${SOURCE}`);
  await assertRefused(at('/srv/app.js', next), /another version/, '--source-maps', right);

  const input = scratchFile(JSON.stringify(profileOf(built.frames)));
  const missing = await traced(['stats', input, '--source-maps', path.join(maps, 'none')]);
  assert.match(missing.stderr, /cannot read the source maps in .*none: No such file/);
});

test('frames in a file of ours are not mapped again', async () => {
  // Its source is the script itself, so a second lookup would find the same map.
  const { frames } = changed({ sources: ['app.js'] });
  const input = scratchFile(JSON.stringify(profileOf(frames)));
  for (const name of ['a.json', 'a.speedscope.json', 'a.pftrace']) {
    const output = path.join(scratchDir(), name);
    assert.equal((await traced(['convert', input, '-o', output])).status, 0);
    const { labels, stderr } = await stats(output);
    assert.deepEqual([labels, stderr], [['checkout app.js:2', 'refund app.js:4'], '']);
  }
});
