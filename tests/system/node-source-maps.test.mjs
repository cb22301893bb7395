// The Node preload shows the functions of a compiled service as they were written.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { needsConda } from './support/conda.mjs';
import { buildShop, FUNCTIONS, SCRIPT_FUNCTIONS } from './support/builds.mjs';
import { traced } from './support/cli.mjs';
import { request } from './support/client.mjs';
import { ANY_TCP_PORT, startDaemon } from './support/daemon.mjs';
import { traceId, why } from './support/explained.mjs';
import { NODES } from './support/node.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Listener, REGISTER } from './support/preloaded.mjs';
import { Child } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const KINDS = ['tsc', 'esbuild', 'webpack', 'tsx'];
const builds = await Promise.all(KINDS.map(buildShop));

function start(t, address, args, node = process.execPath) {
  const env = { TRACED_SOCKET: address, TRACED_SAMPLE_INTERVAL_US: '1000' };
  const child = new Child(node, ['--no-warnings', '--require', REGISTER, ...args], { env });
  t.after(() => child.kill());
  return child;
}

async function assertEndsWell(child) {
  const { status, stderr } = await child.ended;
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
}

/** Resolves to `get(path, trace)`, `runAll()` and `exit()`. */
async function serve(t, address, args, node) {
  const child = start(t, address, [...args, 'serve'], node);
  const port = Number(await once(child.process.stdout, 'data'));
  const get = (route, trace) => {
    const headers = trace ? { traceparent: `00-${trace}-${'1'.repeat(16)}-01` } : {};
    return request(port, route, { headers });
  };
  // In rounds, so that one pause of the sampler cannot hide a function.
  const runAll = async () => {
    for (let i = 0; i < 4; i++) await get('/all?ms=6');
  };
  return { get, runAll, exit: () => get('/exit?ms=0').then(() => assertEndsWell(child)) };
}

const placeOf = ({ name, file, line }) => `${name} ${file?.replace('file://', '')}:${line}`;
const placeIn = (dir, row) => placeOf({ ...row, file: path.join(dir, row.file) });
const named = (name) => FUNCTIONS.find((row) => row.name === name);

function assertHas(found, dir, rows = FUNCTIONS) {
  const places = new Set(found.map(placeOf));
  const missing = rows.map((row) => placeIn(dir, row)).filter((place) => !places.has(place));
  assert.deepEqual(missing, []);
}

const framesOf = ({ events }) =>
  events
    .filter(({ name }) => name === 'CpuProfile')
    .flatMap(({ args }) => args.data.cpuProfile.nodes)
    .map(({ callFrame: { functionName, url, lineNumber } }) => ({
      name: functionName || '(anonymous)',
      file: url,
      line: lineNumber + 1,
    }));

/** Perfetto has the line in a frame's address, and an anonymous function's place in its name. */
const PERFETTO_FRAMES = `select iif(f.name like '(anonymous%', '(anonymous)', f.name) name,
  m.name file, f.rel_pc & 0xffffffff line
  from stack_profile_frame f join stack_profile_mapping m on m.id = f.mapping`;

for (const { file: node, version } of NODES) {
  test(`Node ${version}: each build has its original functions, over TCP`, async (t) => {
    const daemon = await startDaemon(t, { listen: [ANY_TCP_PORT] });
    const tracesOf = (i) => ({
      cpu: traceId(3 * i),
      blocked: traceId(3 * i + 1),
      gc: traceId(3 * i + 2),
    });
    const exits = [];
    for (const [i, { args }] of builds.entries()) {
      const { get, runAll, exit } = await serve(t, daemon.address, args, node);
      const traces = tracesOf(i);
      await runAll();
      await Promise.all([get('/wait?ms=50', traces.blocked), get('/report?ms=150', traces.cpu)]);
      await get('/catalog?ms=150', traces.gc);
      exits.push(exit);
    }
    // An exit leaves little time for maps, so the last profile is sent by its own timer.
    await sleep(1500);
    for (const exit of exits) await exit();
    const outputs = await daemon.stopWithOneSegment();

    const stats = await traced(['stats', '--json', '--top', '5000', outputs.perfetto]);
    const { profiles } = await readSpeedscope(outputs);
    for (const [i, { dir }] of builds.entries()) {
      assertHas(JSON.parse(stats.stdout).functions, dir);
      assertHas(
        profiles.flatMap(({ frames }) => frames),
        dir,
      );
      for (const [kind, trace] of Object.entries(tracesOf(i))) {
        const { causes } = await why(outputs.perfetto, '--trace', trace);
        const cause = causes.find((each) => each.kind === kind);
        assert.ok(cause, JSON.stringify(causes));
        // Some of the collector's time goes to the caller of the function that allocates.
        const blamed = (kind === 'gc' && cause.functions) || [cause];
        assertHas(
          blamed.map((each) => ({ ...each, name: each.function })),
          dir,
          [named(kind === 'gc' ? 'copyCatalog' : 'buildReport')],
        );
      }
    }
    await inPerfetto(t, outputs, ({ query, slices }) => {
      const holds = slices
        .filter(({ name }) => name === 'event loop blocked')
        .map(({ args }) => ({ ...args, name: args.function }));
      for (const { dir } of builds) {
        assertHas(query(PERFETTO_FRAMES), dir);
        assertHas(holds, dir, [named('buildReport')]);
      }
    });
  });
}

const TYPESCRIPT_NODE = NODES.find(({ version }) => parseInt(version.slice(1), 10) >= 24)?.file;

for (const flag of ['--experimental-strip-types', '--experimental-transform-types']) {
  const isKnown = () => !spawnSync(TYPESCRIPT_NODE, [flag, '-e', '']).status;
  const skip = TYPESCRIPT_NODE
    ? !isKnown() && `needs a Node with ${flag}`
    : needsConda('Node 24 or later');
  test(`${flag} keeps the original lines`, { skip }, async (t) => {
    const { dir, script } = builds[KINDS.indexOf('tsx')];
    const listener = new Listener(t);
    await assertEndsWell(start(t, listener.address, [flag, script, '50'], TYPESCRIPT_NODE));
    assertHas(framesOf(await listener.drained()), dir, SCRIPT_FUNCTIONS);
  });
}

test('a worker resolves its own frames, by an inline map', async (t) => {
  const { dir, script } = await buildShop('esbuild-inline');
  const main = path.join(dir, 'start.js');
  fs.writeFileSync(main, `new (require('worker_threads').Worker)('${script}', { argv: [50] })`);
  const listener = new Listener(t);
  await assertEndsWell(start(t, listener.address, [main]));
  assertHas(framesOf(await listener.drained()), dir, SCRIPT_FUNCTIONS);
});

test('functions keep their names after a deploy deletes the running release', async (t) => {
  const { dir } = await buildShop('esbuild');
  const current = path.join(scratchDir(), 'current');
  fs.symlinkSync(dir, current);
  const listener = new Listener(t);
  const { runAll, exit } = await serve(t, listener.address, [path.join(current, 'dist/main')]);
  fs.rmSync(current);
  fs.symlinkSync(builds[KINDS.indexOf('webpack')].dir, current);
  fs.rmSync(dir, { recursive: true });
  await runAll();
  await exit();
  assertHas(framesOf(await listener.drained()), dir, SCRIPT_FUNCTIONS);
});
