// `traced snapshot` holds just what arrived in its window, and takes nothing from the daemon.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import test from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { traced } from './support/cli.mjs';
import { linesOf, snapshot, startControlled } from './support/controlled.mjs';
import { B, E, EPOCH_NS, onWallClock, processName, threadName, X } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const names = (trace) => trace.slices.map(({ name }) => name).sort();
const PAST_WHAT_IS_KEPT = /reaches past what is kept, which starts at \d{4}-/;

/** A time that lies between what was sent before and what is sent after. */
async function moment() {
  await sleep(5);
  const now = new Date().toISOString();
  await sleep(5);
  return now;
}

const now = () => Date.now() * 1000;

for (const [where, config] of [
  ['the spool', {}],
  ['finished files', { look_back: '0' }],
  ['compressed files', { look_back: '0', outputs: [{ dir: 'out', compress: true }] }],
]) {
  test(`slices are joined across rotations, and open ones shown, from ${where}`, async (t) => {
    const daemon = await startControlled(t, config);
    const start = now();
    await daemon.send([processName('shop'), threadName('main'), B('open', start)]);
    await daemon.send([B('long', start + 1), X('first', start + 2, 5)]);
    await daemon.flush();
    await daemon.send([X('second', start + 10, 5)]);
    await daemon.flush();
    await daemon.send([E('long', start + 100), X('third', start + 200, 5)]);

    const taken = await snapshot(daemon, '--last', '1m');
    assert.match(taken.stderr, PAST_WHAT_IS_KEPT);
    await inPerfetto(t, taken, ({ slices }) => {
      assert.deepEqual(
        slices.map((s) => [s.name, s.dur, s.depth, s.process, s.thread, s.args]),
        [
          ['open', -1n, 0, 'shop', 'main', {}],
          ['long', 99_000n, 1, 'shop', 'main', {}],
          ['first', 5000n, 2, 'shop', 'main', {}],
          ['second', 5000n, 2, 'shop', 'main', {}],
          ['third', 5000n, 1, 'shop', 'main', {}],
        ],
      );
    });
    assert.equal((await readSpeedscope(taken)).slices.length, 5);

    assert.equal((await daemon.flush()).length, 2, 'the open segment was left to the output');
    assert.equal((await daemon.report()).events.written, 8);
  });

  test(`--from and --to cut inside a segment of ${where}`, async (t) => {
    const daemon = await startControlled(t, config);
    await daemon.send([B('over', now()), { name: 'early' }, E('over', now() + 1)]);
    await daemon.send([B('around', now())]);
    const from = await moment();
    await daemon.send([{ name: 'a' }]);
    await daemon.flush();
    await daemon.send([{ name: 'b' }, E('around', now())]);
    const to = await moment();
    await daemon.send([{ name: 'late' }, B('later', now())]);
    await daemon.flush();

    const taken = await snapshot(daemon, '--from', from, '--to', to);
    assert.doesNotMatch(taken.stderr, PAST_WHAT_IS_KEPT);
    await inPerfetto(t, taken, (trace) => {
      assert.deepEqual(names(trace), ['a', 'around', 'b']);
      assert.ok(trace.slices[0].dur >= 10_000_000n, 'it is whole');
    });
  });

  test(`the daemon's rules apply once, and then --filter, from ${where}`, async (t) => {
    const rules = [{ keep: "name ~ '^user'" }, { rename: '^user \\d+', to: 'someone' }];
    const daemon = await startControlled(t, { ...config, rules });
    const events = [X('user 1', 0, 10), X('user 2', 20, 1), X('noise', 30, 10)];
    await daemon.send(events);
    await daemon.flush();
    await daemon.send(events.map((e) => ({ ...e, ts: e.ts + 100 })));

    const taken = await snapshot(daemon, '--filter', "name == 'someone' and dur > 5us");
    await inPerfetto(t, taken, (trace) => assert.deepEqual(names(trace), ['someone', 'someone']));
  });
}

test('the window goes by arrival, whatever the clock of the events', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send(onWallClock([threadName('main'), B('a', 0), B('b', 0), X('old', 5, 1)]));
  const from = await moment();
  await daemon.send(onWallClock([X('new', 1, 1), E('b', 9)]));

  await inPerfetto(t, await snapshot(daemon, '--from', from), ({ slices }) => {
    assert.deepEqual(
      slices.map((s) => [s.name, s.ts - EPOCH_NS, s.dur, s.depth, s.thread]),
      [
        ['a', 0n, -1n, 0, 'main'],
        ['b', 0n, 9000n, 1, 'main'],
        ['new', 1000n, 1000n, 2, 'main'],
      ],
    );
  });
});

test('a slice of a process that has hung since before the window is shown', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send([processName('stuck'), B('query', now())]);
  await daemon.flush();
  await inPerfetto(t, await snapshot(daemon, '--from', await moment()), ({ slices }) => {
    assert.deepEqual(
      slices.map((s) => [s.name, s.dur, s.process]),
      [['query', -1n, 'stuck']],
    );
  });
});

test('a silent process shows as hung in a window that needs files', async (t) => {
  const daemon = await startControlled(t, { look_back: '0' });
  await daemon.send([processName('stuck'), B('request', now() - 1), B('query', now())]);
  await daemon.flush();
  await sleep(20);
  const from = await moment();
  await daemon.send([{ name: 'inside', pid: 2 }]);
  const to = await moment();
  await daemon.send([B('later', now(), { pid: 3 })]);
  await daemon.flush();

  const windows = [
    await snapshot(daemon, '--from', from, '--to', to),
    await snapshot(daemon, '--from', from),
  ];
  await inPerfetto(t, windows, (...traces) => {
    const shown = [
      ['request', -1n, 0],
      ['query', -1n, 1],
      ['inside', 0n, 0],
    ];
    assert.deepEqual(
      traces.map(({ slices }) => slices.map((s) => [s.name, s.dur, s.depth])),
      [shown, [...shown, ['later', -1n, 0]]],
    );
  });
});

for (const [formats, expected, warning] of [
  [['speedscope'], ['new'], /speedscope files, which lack the time of day and are left out/],
  [['folded'], ['new'], /folded files, which lack the time of day/],
  [['firefox'], ['new', 'old'], /firefox files, whose cut slices cannot be joined/],
  [['chrome'], ['new', 'old'], /^(?![^]*older events)/],
  [['chrome', 'firefox', 'perfetto'], ['new', 'old'], /^(?![^]*older events)/],
]) {
  test(`older events in ${formats} files have their time, or are left out`, async (t) => {
    const daemon = await startControlled(t, { look_back: '0', outputs: [{ dir: 'out', formats }] });
    const start = now();
    await daemon.send([X('old', start, 5)]);
    await daemon.flush();
    await daemon.send([X('new', start + 10, 5)]);
    const taken = await snapshot(daemon);
    assert.match(taken.stderr, warning);
    await inPerfetto(t, taken, (trace) => {
      assert.deepEqual(names(trace), expected);
      assert.ok(trace.slices.every(({ ts }) => ts >= BigInt(start) * 1000n));
    });
  });
}

for (const format of ['chrome', 'firefox']) {
  test(`the pieces of a slice in ${format} files and the spool add up`, async (t) => {
    const outputs = [{ dir: 'out', formats: [format] }];
    const daemon = await startControlled(t, { look_back: '0', outputs });
    const start = now();
    await daemon.send([B('hung', start, { pid: 2 }), B('cut', start), X('x', start + 10, 5)]);
    await daemon.flush();
    await daemon.send([X('x', start + 20, 5)]);
    await daemon.flush();
    await daemon.send([E('cut', start + 60)]);
    const text = await daemon.ask('snapshot', '-o', '-', '--format', 'ndjson');
    const events = linesOf(text).map((line) => JSON.parse(line));
    const lengths = events.filter(({ name }) => name === 'cut').map(({ dur }) => dur);
    assert.deepEqual(lengths, format === 'chrome' ? [60] : [15, 10, 35]);
    assert.ok(events.some(({ name, ph }) => name === 'hung' && ph === 'B'));
  });
}

test(
  "a user of the socket's group who may not read the files gets the spool's part",
  { skip: process.getuid() !== 0 && 'only root can be another user' },
  async (t) => {
    const home = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-group-'));
    t.after(() => fs.rmSync(home, { recursive: true, force: true }));
    const user = { uid: 4243, gid: 4242 };
    const daemon = await startControlled(t, { outputs: [{ dir: scratchDir() }] }, home);
    fs.chownSync(home, user.uid, user.gid);
    fs.chownSync(daemon.control, 0, user.gid);
    fs.chmodSync(daemon.control, 0o660);
    fs.chmodSync(daemon.out, 0o700);
    fs.copyFileSync(TRACED, path.join(home, 'traced'));
    await daemon.send([{ name: 'recent' }]);

    const perfetto = path.join(home, 'mine.pftrace');
    const command = ['snapshot', '-o', perfetto, '--control', daemon.control];
    const ended = spawnSync(path.join(home, 'traced'), command, { ...user, encoding: 'utf8' });
    assert.equal(ended.status, 0, ended.stderr);
    assert.match(ended.stderr, /older events are left out: .*Permission denied/);
    assert.equal(fs.statSync(perfetto).uid, user.uid);
    await inPerfetto(t, { perfetto }, (trace) => assert.deepEqual(names(trace), ['recent']));
  },
);

test('a slice whose process was silent in the window is found in a later file', async (t) => {
  const daemon = await startControlled(t, { look_back: '0' });
  const request = (ph) => ({ ph, name: 'request', cat: 'net', id: 1, pid: 1 });
  await daemon.send([processName('shop'), B('hung', now()), B('over', now()), request('b')]);
  await daemon.send([B('busy', now(), { pid: 2 }), E('over', now())]);
  await daemon.flush();
  await sleep(20); // A file's own time comes from the coarse clock.
  const from = await moment();
  await daemon.send([X('other', now(), 5, { pid: 2 })]);
  await daemon.flush();
  const to = await moment();
  // The time in a file's name is cut to the second.
  await eventually(() => assert.ok(Date.now() > Date.parse(to) + 1000));
  await daemon.send([B('later', now(), { pid: 3 }), E('busy', now(), { pid: 2 })]);
  await daemon.flush();
  await daemon.send([E('hung', now()), request('e'), E('later', now(), { pid: 3 })]);
  await daemon.flush();

  await inPerfetto(t, await snapshot(daemon, '--from', from, '--to', to), ({ slices }) => {
    assert.deepEqual(slices.map((s) => `${s.name} ${s.pid} ${s.dur}`).sort(), [
      'busy 2 -1',
      'hung 1 -1',
      'other 2 5000',
      'request 1 -1',
    ]);
    assert.ok(slices.every(({ pid, process }) => pid !== 1 || process === 'shop'));
  });
});

test('a begin dated days ahead does not hide what was open before the window', async (t) => {
  const daemon = await startControlled(t);
  await daemon.send([B('open', now()), B('future', now() + 72 * 3600e6, { tid: 2 })]);
  const from = await moment();
  await daemon.send([X('new', now(), 1)]);
  await inPerfetto(t, await snapshot(daemon, '--from', from), (trace) =>
    assert.deepEqual(names(trace), ['future', 'new', 'open']),
  );
});

test('older events come from the output that serves best', async (t) => {
  const outputs = [
    { dir: 'out', formats: ['speedscope'] },
    { dir: 'some', rules: [{ drop: "name == 'old'" }] },
    { dir: 'all', formats: ['perfetto'] },
  ];
  const daemon = await startControlled(t, { look_back: '0', outputs });
  await daemon.send([X('old', now(), 5)]);
  await daemon.flush();
  await inPerfetto(t, await snapshot(daemon), (trace) => assert.deepEqual(names(trace), ['old']));
});

test('snapshots beside a busy retention succeed, and have no holes', async (t) => {
  const daemon = await startControlled(t, {
    look_back: '0',
    rotate: { every: '20ms' },
    outputs: [{ dir: 'out', formats: ['perfetto'], keep: '30KB' }],
  });
  let [sent, isOver] = [0, false];
  const send = () =>
    daemon.send(Array.from({ length: 300 }, () => ({ name: 'e', args: { n: sent++ } })));
  await send();
  const sending = (async () => {
    while (!isOver) await send().then(() => sleep(5));
  })();
  const takeSome = async () => {
    for (let i = 0; i < 10; i++) {
      const text = await daemon.ask('snapshot', '-o', '-', '--format', 'ndjson');
      const numbers = Array.from(text.matchAll(/"n":(\d+)/g), (match) => Number(match[1]));
      assert.equal(Math.max(...numbers) - Math.min(...numbers) + 1, numbers.length);
    }
  };
  await Promise.all([takeSome(), takeSome(), takeSome()]).finally(() => {
    isOver = true;
    return sending;
  });
});

test('a time of day for --to may be most of a day after --from', async (t) => {
  const daemon = await startControlled(t);
  const window = ['--from', '2020-01-02 08:00', '--to', '21:00'];
  const taken = await daemon.tryTo('snapshot', ...window, '-o', 'x.json');
  assert.match(taken.stderr, /from 2020-01-02 08:00:00.000 to 2020-01-02 21:00:00.000/);
});

test('under full load it holds exactly the events of its window', async (t) => {
  const daemon = await startControlled(t, { rotate: { size: '2MiB' } });
  const connection = await connect(daemon.address);
  let sent = 0;
  const floodUntil = async (isOver) => {
    while (!isOver()) {
      // With no time of their own, they are stamped as they arrive.
      const line = () => `{"name":"e","args":{"n":${sent++}}}\n`;
      await connection.write(Array.from({ length: 2000 }, line).join(''));
    }
  };
  await floodUntil(() => sent >= 50_000);
  const from = Date.now();
  await floodUntil(() => sent >= 150_000);
  const to = Date.now();
  await floodUntil(() => sent >= 170_000);
  let taken;
  const iso = (ms) => new Date(ms).toISOString();
  const taking = snapshot(daemon, '--from', iso(from), '--to', iso(to)).then((s) => (taken = s));
  await Promise.all([taking, floodUntil(() => taken || sent >= 400_000)]);
  assert.deepEqual(await connection.finish(), { received: sent, rejected: 0 });
  const segments = await daemon.stop();

  await inPerfetto(t, [taken, ...segments], (window, ...files) => {
    const totals = (traces, where) =>
      traces
        .map(({ query }) =>
          query(`select count(*) count, coalesce(sum(int_value), 0) sum
            from slice join args using (arg_set_id) where key = 'debug.n' and ${where}`),
        )
        .reduce((all, [row]) => [all[0] + row.count, all[1] + row.sum], [0n, 0n]);
    const expected = totals(files, `ts >= ${from}000000 and ts < ${to}000000`);
    assert.ok(expected[0] > 50_000n, `${expected[0]} events in the window`);
    assert.deepEqual(totals([window], 'true'), expected);
    assert.equal(totals(files, 'true')[0], BigInt(sent));
  });
});

test('finished segments leave the spool after look_back, and on exit', async (t) => {
  const daemon = await startControlled(t, { look_back: '1s' });
  const segments = () =>
    fs.readdirSync(path.join(daemon.out, '.state')).filter((name) => name.endsWith('.segment'));
  await daemon.send([{ name: 'a' }]);
  await daemon.flush();
  await eventually(() => assert.deepEqual(segments(), ['000002.segment']));
  await daemon.send([{ name: 'b' }]);
  await daemon.stop();
  assert.deepEqual(segments(), ['000003.segment']);
});

test('a time of day is local, and the last one that has been', async (t) => {
  const daemon = await startControlled(t);
  const env = { TZ: 'Asia/Kolkata' };
  const local = (ms) => new Date(ms + 5.5 * 3600e3).toISOString().replace('T', ' ').slice(0, 16);
  for (const [asked, meant] of [
    [Date.now() - 3600e3, Date.now() - 3600e3],
    [Date.now() + 3600e3, Date.now() - 23 * 3600e3],
  ]) {
    const flags = ['--from', local(asked).slice(11), '--to', local(asked + 120e3).slice(11)];
    const command = ['snapshot', ...flags, '-o', 'x.json', '--control', daemon.control];
    const { stderr } = await traced(command, { env });
    assert.ok(stderr.includes(`from ${local(meant)}:00.000 to ${local(meant + 120e3)}:00`), stderr);
  }
});

for (const [flags, status, message] of [
  [['--last', '5'], 2, /--last takes a duration/],
  [['--last', '5m', '--from', '03:12'], 2, /not both/],
  [['--from', 'lunch'], 2, /"lunch" is not a time/],
  [['--from', '2020-02-30 03:12'], 2, /is not a time/],
  [['--from', '25:00'], 2, /is not a time/],
  [['--from', '2020-01-02 03:12', '--to', '03:11'], 2, /not before --to/],
  [['--from', '2099-01-01 00:00'], 2, /not before now/],
  [['--filter', 'dur >'], 2, /--filter:/],
  [['-o', 'x.txt'], 2, /give --format/],
  [['-o', '/nowhere/x.json'], 1, /cannot write \/nowhere/],
  [[], 1, /cannot connect to .*none\.sock/],
]) {
  test(`snapshot ${flags.join(' ')} is refused`, async () => {
    const ended = await traced(['snapshot', '-o', 'x.json', '--control', 'none.sock', ...flags]);
    assert.equal(ended.status, status);
    assert.match(ended.stderr, message);
  });
}

test("a snapshot is as private as the daemon's files, and needs a window that is kept", async (t) => {
  const daemon = await startControlled(t, {});
  const file = path.join(scratchDir(), 'kept.json');
  await daemon.send([X('a', 0, 1)]);
  await daemon.ask('snapshot', '-o', file);
  assert.equal(fs.statSync(file).mode & 0o007, 0);

  const before = fs.readFileSync(file);
  const long = ['--from', '2020-01-01 03:00', '--to', '2020-01-01 03:01'];
  const { status, stderr } = await daemon.tryTo('snapshot', ...long, '-o', file);
  assert.equal(status, 1);
  assert.match(stderr, /lies before what is kept/);
  assert.deepEqual(fs.readFileSync(file), before);
});
