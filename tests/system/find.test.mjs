// `traced find`, against rows worked out here.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import zlib from 'node:zlib';
import { traced } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { B, E, EPOCH_NS, ndjson, onWallClock, processName, X } from './support/events.mjs';
import { ANY_OTLP_PORT, post, request, span } from './support/otlp.mjs';
import { ROOT, scratchDir, scratchFile } from './support/paths.mjs';

const ENV = { ...process.env, TZ: 'UTC' };
const run = (args, env = {}) => traced(['find', ...args], { env: { ...ENV, ...env } });

async function rowsOf(args, env) {
  const { status, stdout, stderr } = await run([...args, '--json'], env);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

const idOf = (n) => (Math.imul(n, 0x9e3779b1) >>> 0).toString(16).padStart(8, '0').repeat(4);
const isoOf = (ns) => new Date(Number(BigInt(ns) / 1_000_000n)).toISOString();

/** Four spans in two services. The job may outlast its request, and the remote call is an entry. */
function traceOf(n) {
  const at = { trace: idOf(n), start: 10_000 * n };
  const dur = 10 * (1000 + ((n * 7919) % 1009));
  const failed = (every) => (n % every ? {} : { status: { code: 2 } });
  const attributes = { user: n % 10 };
  return [
    ['shop', true, span(`GET /${n % 3}`, { ...at, id: 1, dur, attributes, ...failed(7) })],
    ['shop', false, span('query', { ...at, id: 2, parent: 1, dur: dur / 2 + 1, ...failed(5) })],
    [
      'shop',
      false,
      span('job', { ...at, id: 3, parent: 1, start: at.start + 5000, dur: n % 40 ? 2 : 3 * dur }),
    ],
    ['db', true, span('remote', { ...at, id: 4, parent: 2, dur: dur / 10, attributes })],
  ].map(([service, isEntry, otlp]) => ({
    otlp,
    isEntry,
    user: otlp.attributes.length ? n % 10 : undefined,
    row: {
      trace: otlp.traceId,
      name: otlp.name,
      service,
      start: isoOf(otlp.startTimeUnixNano),
      dur_ns: Number(BigInt(otlp.endTimeUnixNano) - BigInt(otlp.startTimeUnixNano)),
      error: Boolean(otlp.status),
    },
  }));
}

const tracesOf = (first, count) =>
  Array.from({ length: count }, (_, i) => traceOf(first + i)).flat();

function expected(spans, matches, top = 20) {
  const rows = spans.filter(matches).map(({ row }) => row);
  rows.sort((a, b) => b.dur_ns - a.dur_ns || a.start.localeCompare(b.start));
  const seen = new Set();
  return rows.filter(({ trace }) => !seen.has(trace) && seen.add(trace)).slice(0, top);
}

async function send(daemon, spans) {
  for (const service of ['shop', 'db']) {
    const own = spans.filter(({ row }) => row.service === service).map(({ otlp }) => otlp);
    const reply = await post(daemon.addresses[0], request(own, { 'service.name': service }));
    assert.equal(reply.status, 200);
  }
}

const startReceiver = (t, config) => startControlled(t, { listen: [ANY_OTLP_PORT], ...config });
const isEntry = (item) => item.isEntry;
const EVER = ['--since', '2001-09-10T00:00:00Z'];

const FILTERS = {
  'dur > 19ms': ({ row }) => row.dur_ns > 19e6,
  'dur >= 1us': () => true,
  'entry and error': ({ isEntry, row }) => isEntry && row.error,
  "entry and service == 'db' and dur > 1.5ms": ({ row }) =>
    row.service === 'db' && row.dur_ns > 1.5e6,
  error: ({ row }) => row.error,
  'not entry': ({ isEntry }) => !isEntry,
  "name == 'job' and dur > 30ms": ({ row }) => row.name === 'job' && row.dur_ns > 30e6,
  'entry and args.user == 3': ({ user }) => user === 3,
  'entry and args.user == 3 and dur < 5ms': ({ user, row }) => user === 3 && row.dur_ns < 5e6,
};

test('the slowest spans of the files and the spool are those of a reference', async (t) => {
  const daemon = await startReceiver(t, { outputs: [{ dir: 'out', compress: true }] });
  const batches = [tracesOf(1, 150), tracesOf(151, 150), tracesOf(301, 100)];
  for (const batch of batches) {
    await send(daemon, batch);
    if (batch !== batches.at(-1)) await daemon.flush();
  }
  const [all, inFiles] = [batches.flat(), batches.slice(0, 2).flat()];
  const [live, dir] = [['--control', daemon.control], path.join(daemon.dir, 'out')];

  await t.test('with no filter', async () => {
    assert.deepEqual(await rowsOf([...live, ...EVER]), expected(all, isEntry));
    assert.deepEqual(await rowsOf([dir, '--top', '1000']), expected(inFiles, isEntry, 1000));
  });

  await t.test('with filters, in a window that cuts traces, with and without indexes', async () => {
    const [since, until] = [traceOf(40)[2].row.start, traceOf(280)[2].row.start];
    for (const [filter, matches] of Object.entries(FILTERS)) {
      const flags = ['--filter', filter, '--top', '50'];
      const inWindow = (item) => matches(item) && item.row.start >= since && item.row.start < until;
      const windowed = [dir, ...flags, '--since', since, '--until', until];
      assert.ok(inFiles.some(inWindow), filter);
      assert.deepEqual(
        await Promise.all([
          rowsOf([...live, ...EVER, ...flags]),
          rowsOf(windowed),
          rowsOf(windowed, { TRACED_NO_INDEX: '1' }),
        ]),
        [expected(all, matches, 50), ...Array(2).fill(expected(inFiles, inWindow, 50))],
        filter,
      );
    }
  });

  await t.test('by an id or a prefix', async () => {
    for (const n of [7, 350]) {
      const [{ row }, query] = traceOf(n);
      assert.deepEqual(await rowsOf([...live, '--trace', row.trace]), [row]);
      assert.deepEqual(
        await rowsOf([...live, '--trace', row.trace.slice(0, 8), '--filter', "name == 'query'"]),
        [query.row],
      );
    }
    const several = await run([dir, '--trace', 'a']);
    assert.equal(several.status, 1);
    assert.match(several.stderr, /several trace ids start with "a".*(\n.* a[0-9a-f]{31}){8}/);
    const none = await run([dir, '--trace', 'f00dfeed']);
    assert.equal(none.status, 1);
    assert.match(none.stderr, /no trace id starts with "f00dfeed"/);
  });

  await t.test('as a table, and in top', async () => {
    const [slowest] = expected(inFiles, isEntry);
    const lines = (await run([dir])).stdout.toString().split('\n');
    assert.equal(lines.length, 22);
    assert.match(lines[0], /^ +START +DUR {2}SERVICE {2}REQUEST +TRACE$/);
    assert.ok(lines[1].startsWith(`  ${slowest.start.replace('T', ' ').slice(0, -1)}  `), lines[1]);
    assert.ok(lines[1].endsWith(`  ${slowest.trace.slice(0, 16)}`), lines[1]);

    const [{ trace, name }] = expected(all, isEntry);
    const row = `SLOWEST REQUESTS\n.* ${trace.slice(0, 16)}  ${name}  in shop`;
    assert.match(await daemon.ask('top'), new RegExp(row));
  });

  await t.test('but none is in the last five minutes', async () => {
    const { status, stdout, stderr } = await run(live);
    assert.deepEqual([status, stdout.length], [0, 0]);
    assert.match(stderr, /found no request from .*wider window/);
  });

  await t.test('though one file is no trace', async () => {
    fs.writeFileSync(path.join(dir, '20200101T000000Z-000099.pftrace'), 'PK\x03\x04 not a trace');
    const { stdout, stderr } = await run([dir, '--json']);
    assert.deepEqual(JSON.parse(stdout), expected(inFiles, isEntry));
    assert.match(stderr, /000099\.pftrace.*it is left out/);
  });
});

test('the spool shows what keep_trace has dropped, after the other rules', async (t) => {
  const rules = [{ drop: "name == 'GET /0'" }, { keep_trace: 'error' }];
  const daemon = await startReceiver(t, { rules });
  const spans = tracesOf(1, 30);
  await send(daemon, spans);
  await daemon.flush();
  assert.deepEqual(
    await rowsOf(['--control', daemon.control, ...EVER, '--top', '99']),
    expected(spans, (item) => item.isEntry && item.row.name !== 'GET /0', 99),
  );
});

const brief = (rows) => rows.map(({ name, dur_ns }) => `${name} ${dur_ns / 1000}`);

test('no slice is missed or listed twice while the daemon rotates', async (t) => {
  const daemon = await startControlled(t, { look_back: '0' });
  const wanted = [];
  await daemon.send(onWallClock([B('cut', 0, { tid: 2 })]));
  for (let i = 1; i <= 8; i++) {
    const last = i === 4 ? [E('cut', 5000, { tid: 2 })] : [];
    await daemon.send(onWallClock([X('work', 100 * i, i), ...last]));
    await daemon.untilReceived(1 + i + (i >= 4));
    wanted.unshift(`work ${i}`);
    const [, rows] = await Promise.all([
      daemon.flush(),
      rowsOf(['--control', daemon.control, ...EVER]),
    ]);
    assert.deepEqual(brief(rows), i >= 4 ? ['cut 5000', ...wanted] : wanted);
  }
});

test('without ids it lists outermost slices, or the outermost matches', async () => {
  const text = ndjson(
    onWallClock([
      X('step', 20, 5),
      X('step', 10, 30),
      X('step', 50, 20),
      X('build', 0, 100),
      X('link\x1b[2J', 200, 40),
      processName('make'),
    ]),
  );
  // Two members, as `cat` makes of two files.
  const halves = [text.slice(0, 100), text.slice(100)].map((half) => zlib.gzipSync(half));
  const file = scratchFile(Buffer.concat(halves));
  const rows = await rowsOf([file, file]);
  assert.deepEqual(brief(rows), ['build 100', 'link\x1b[2J 40']);
  assert.deepEqual(rows[0], {
    name: 'build',
    service: 'make',
    start: isoOf(EPOCH_NS),
    dur_ns: 100_000,
    error: false,
  });
  assert.deepEqual(brief(await rowsOf([file, '--filter', "name == 'step'"])), [
    'step 30',
    'step 20',
  ]);
  const both = ['--filter', "name == 'step'", '--filter', 'dur < 25us'];
  assert.deepEqual(brief(await rowsOf([file, ...both])), ['step 20', 'step 5']);

  const table = (await run([file])).stdout.toString();
  assert.ok(!table.includes('\x1b') && !table.includes('TRACE'), table);
});

test('a slice that has not ended hides no match inside it', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send(onWallClock([B('main', 0), X('query', 10, 5000), X('query', 6000, 10)]));
  await daemon.flush();
  for (const filter of ['dur > 1ms', "name == 'query' and dur > 1ms"])
    for (const TRACED_NO_INDEX of ['', '1'])
      assert.deepEqual(brief(await rowsOf([daemon.out, '--filter', filter], { TRACED_NO_INDEX })), [
        'query 5000',
      ]);
});

test('a name that comes after the spans of its process is theirs', async () => {
  const saved = path.join(scratchDir(), 'saved.ndjson');
  const ids = { trace_id: idOf(1), span_id: idOf(2).slice(16) };
  const input = scratchFile(ndjson([X('call', 0, 10, { args: ids })]));
  assert.equal((await traced(['convert', input, '-o', saved])).status, 0);
  fs.appendFileSync(saved, ndjson([processName('late')]));
  assert.deepEqual(brief(await rowsOf([saved, '--filter', "service == 'late'"])), ['call 10']);
});

test('a whole name wins over longer ones, and a trace with no request shows a span', async () => {
  const file = scratchFile(
    ndjson([
      X('first', 0, 10, { args: { trace_id: 'req-1' } }),
      X('tenth', 20, 50, { args: { trace_id: 'req-10' } }),
      X('orphan', 0, 7, { pid: 2, args: { trace_id: 'lost', span_id: 'b', parent_id: 'a' } }),
    ]),
  );
  assert.deepEqual(brief(await rowsOf([file, '--trace', 'req-1'])), ['first 10']);
  assert.deepEqual(brief(await rowsOf([file, '--trace', 'lo'])), ['orphan 7']);
});

test('the files of the first release can be searched', async () => {
  const dir = scratchDir();
  execFileSync('tar', ['xzf', path.join(ROOT, 'tests/system/fixtures/upgrade/spool-2.tar.gz')], {
    cwd: dir,
  });
  const out = path.join(dir, 'spool/out');
  assert.deepEqual(brief(await rowsOf([out])), ['fetch finished 10', 'head finished 5']);
  assert.deepEqual(
    brief(await rowsOf([out, '--filter', "cat == 'db' and args.i >= 4"])),
    Array(2).fill('query finished 2.125'),
  );
});

test('wrong usage and missing input are explained', async () => {
  for (const [args, status, message] of [
    [['x', '--filter', 'dur >'], 2, /--filter: /],
    [['x', '--top', '0'], 2, /--top takes a count/],
    [['missing'], 1, /cannot read missing: No such file/],
    [[scratchDir()], 1, /holds no files that the daemon wrote/],
  ]) {
    const result = await run(args);
    assert.equal(result.status, status);
    assert.match(result.stderr, message);
  }
});
