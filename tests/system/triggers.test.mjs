// An output with a trigger writes one file for each incident, and nothing else.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { gunzipSync } from 'node:zlib';
import { traced } from './support/cli.mjs';
import { configFile, segmentsIn } from './support/configured.mjs';
import { startControlled } from './support/controlled.mjs';
import { B, E, event, onWallClock, X } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { logTo } from './support/node.mjs';
import { ROOT, scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child, until } from './support/process.mjs';
import { sendFromAnotherProcess } from './support/sender.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { steppedClock } from './support/stepped-clock.mjs';

const names = (trace) => trace.slices.map(({ name }) => name).sort();
const SLOW = { name: 'request', dur: 60_000 };
const WHEN = "name == 'request' and dur > 50ms";

const recorder = (trigger, more) => ({
  rotate: { every: '300ms' },
  outputs: [{ dir: 'out', trigger: { when: WHEN, before: '5min', after: '5min', ...trigger } }],
  ...more,
});

/** Resolves to a daemon whose `skip(minutes)` lets that much time pass. */
async function startSkipping(t, config) {
  const clock = steppedClock();
  const daemon = await startControlled(t, config, scratchDir(), clock);
  daemon.skip = (minutes) => {
    clock.skip(minutes * 60);
    return daemon.report(); // This wakes it, so that its timers run.
  };
  return daemon;
}

test('triggers', { concurrency: true }, async (t) => {
  const cases = [];
  const also = (name, body) => cases.push(t.test(name, body));

  also('an incident has all sources from before and after, once', async (t) => {
    const daemon = await startSkipping(t, recorder({ cooldown: '1h' }));
    await daemon.send([{ name: 'long before' }]);
    await daemon.skip(2);
    await sendFromAnotherProcess(daemon.address, [{ name: 'before' }]);
    await daemon.skip(4);
    await daemon.send([SLOW, SLOW, { name: 'request', dur: 1 }]);
    await daemon.skip(4);
    await daemon.send([{ name: 'after' }, SLOW]);
    await daemon.skip(2);
    await daemon.untilSegments(1);
    await daemon.send([{ name: 'long after' }, SLOW]);
    await daemon.flush();

    const { outputs, events } = await daemon.report();
    assert.deepEqual([outputs[0].incidents, outputs[0].matches_suppressed], [1, 3]);
    assert.deepEqual([events.written, events.filtered], [6, 3]);
    await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
      assert.deepEqual(names(trace), ['after', 'before', ...Array(4).fill('request')]);
    });
  });

  also('flush says that an incident waits for its window', async (t) => {
    const daemon = await startControlled(t, recorder({}, { rotate: { every: '1h' } }));
    assert.match((await daemon.tryTo('flush')).stderr, /nothing new/);
    await daemon.send([SLOW]);
    for (let i = 0; i < 2; i++) {
      assert.match((await daemon.tryTo('flush')).stderr, /^traced: an incident waits[^\n]*\n$/);
    }
    await daemon.stopWithOneSegment();
  });

  also('after its cool-down it fires again, and keeps what it is told to', async (t) => {
    const config = recorder({ cooldown: '10min', before: '0' }, { rotate: { every: '1h' } });
    config.outputs.push({ dir: 'newest', keep: '1B', trigger: config.outputs[0].trigger });
    const daemon = await startSkipping(t, config);
    await daemon.send([{ ...SLOW, args: { n: 1 } }]);
    await daemon.skip(11);
    await daemon.send([{ ...SLOW, args: { n: 2 } }]);

    const incidents = await daemon.stop();
    const newest = segmentsIn(daemon, path.join(daemon.dir, 'newest'));
    await inPerfetto(t, [...incidents, ...newest], (...traces) => {
      assert.deepEqual(
        traces.map(({ slices }) => slices.map(({ args }) => args.n)),
        [[1n], [2n], [2n]],
      );
    });
  });

  also('a slice that rotations cut fires once, whole, on any clock', async (t) => {
    const daemon = await startControlled(t, recorder({ before: '0', cooldown: '0' }));
    await daemon.send(onWallClock([B('request', 0)]));
    for (const ts of [100_000, 200_000]) {
      await daemon.send(onWallClock([X('step', ts, 1)]));
      await daemon.flush();
    }
    await daemon.send(onWallClock([E('request', 20_000_000)]));

    await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
      assert.deepEqual(
        slices.map(({ name, dur, depth }) => [name, dur, depth]),
        [
          ['request', 20_000_000_000n, 0],
          ['step', 1000n, 1],
          ['step', 1000n, 1],
        ],
      );
    });
  });

  also('an async span fires, through a reload, with tree rules and compression', async (t) => {
    const { trigger } = recorder().outputs[0];
    const outputs = [
      { dir: 'out', trigger, rules: [{ keep_tree: WHEN }] },
      { dir: 'packed', trigger, compress: true },
    ];
    const daemon = await startControlled(t, { outputs });
    const beginOrEnd = (ph, name, ts) => event(ph, name, ts, { cat: 'http', id: 1 });
    await daemon.send(
      onWallClock([
        beginOrEnd('b', 'request', 0),
        beginOrEnd('b', 'db', 5),
        beginOrEnd('e', 'db', 9),
      ]),
    );
    await daemon.flush();
    await daemon.send(
      onWallClock([X('noise', 7, 1, { tid: 2 }), beginOrEnd('e', 'request', 60_000)]),
    );
    await daemon.flush();
    await daemon.reloadWith({ look_back: '1min' });

    const tree = await daemon.stopWithOneSegment();
    const packed = path.join(daemon.dir, 'packed');
    const all = fs.readdirSync(packed).filter((name) => name.endsWith('.pftrace.gz'));
    const files = [tree, ...all.map((name) => ({ perfetto: path.join(scratchDir(), name) }))];
    assert.equal(all.length, 1);
    fs.writeFileSync(files[1].perfetto, gunzipSync(fs.readFileSync(path.join(packed, all[0]))));
    await inPerfetto(t, files, (...traces) => {
      assert.deepEqual(traces.map(names), [
        ['db', 'request'],
        ['db', 'noise', 'request'],
      ]);
      assert.equal(traces[0].slices[0].dur, 60_000_000n);
    });
  });

  also('a kill between the cause and its file costs nothing, nor the cool-down', async (t) => {
    const config = recorder({}, { rotate: { every: '1h' } });
    const first = await startControlled(t, config);
    await first.send([SLOW]);
    assert.deepEqual(await first.flush(), []);
    await first.kill();

    const second = await startControlled(t, config, first.dir);
    await second.send([{ name: 'after' }, SLOW]);
    await inPerfetto(t, await second.stopWithOneSegment(), (trace) => {
      assert.deepEqual(names(trace), ['after', 'request', 'request']);
    });
  });

  also('beside an ordinary output, each event is counted once', async (t) => {
    const daemon = await startControlled(t, {
      outputs: [{ dir: 'out', trigger: { when: WHEN, after: '0' } }, { dir: 'all' }],
    });
    await daemon.send([{ name: 'other' }, SLOW]);
    await daemon.flush();
    await daemon.untilSegments(1);
    const { events, outputs } = await daemon.report();
    assert.deepEqual([events.received, events.written], [2, 2]);
    assert.deepEqual(
      outputs.map((output) => output.events_written),
      [2, 2],
    );
  });

  also('an incident that cannot be written is kept and tried again', async (t) => {
    const daemon = await startControlled(t, recorder({ after: '1s' }, { state: 'state' }));
    fs.rmdirSync(daemon.out);
    fs.writeFileSync(daemon.out, '');
    await daemon.send([SLOW]);
    await daemon.until(() => /cannot write an incident/.test(daemon.stderr), 'the failure');
    fs.rmSync(daemon.out);
    await daemon.untilSegments(1);
    await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
      assert.deepEqual(names(trace), ['request']);
    });
  });

  also('a window with more names than fit is narrowed, within the memory bound', async (t) => {
    const daemon = await startSkipping(t, recorder());
    const unique = (batch) =>
      Array.from({ length: 2000 }, (_, i) => ({ name: `${batch} ${i} `.padEnd(1000, 'x') }));
    for (let batch = 0; batch < 20; batch++) await daemon.send(unique(batch));
    await daemon.skip(1);
    await daemon.send([SLOW]);
    await daemon.skip(6);
    await daemon.untilSegments(1);
    assert.ok(daemon.peakMiB() < 64, `${daemon.peakMiB()} MiB`);
    const { slices } = await readSpeedscope(await daemon.stopWithOneSegment());
    assert.equal(slices.filter(({ name }) => name === 'request').length, 1);
    assert.match(daemon.stderr, /lacks part of its window/);
  });

  await Promise.all(cases);
});

test("a real service's slow request is saved with the samples under it", async (t) => {
  const log = path.join(scratchDir(), 'v8.log');
  const daemon = await startSkipping(
    t,
    recorder({ when: "name == 'request' and dur > 400ms" }, { tail: log }),
  );
  const script = path.join(ROOT, 'tests/system/workloads/slow-request.cjs');
  const service = new Child(process.execPath, ['--prof', ...logTo(log), script], {
    env: { TRACED_SOCKET: daemon.address },
  });
  t.after(() => service.kill());
  let replies = '';
  service.process.stdout.on('data', (text) => (replies += text));
  service.process.stdin.write('1\n1\n600\n1\n');
  await until(
    () => replies === 'done\n'.repeat(4),
    () => service.stderr,
  );
  const ticks = fs.readFileSync(log, 'latin1').match(/^tick,/gm).length;
  await eventually(async () => {
    const { events } = await daemon.report();
    assert.ok(
      events.received >= ticks + 4,
      `${events.received} events, of ${ticks} ticks and 4 spans`,
    );
  });
  await daemon.skip(6);
  await daemon.untilSegments(1);
  service.process.stdin.end();
  await service.ended;

  const incident = await daemon.stopWithOneSegment();
  await inPerfetto(t, incident, (trace) => {
    const slow = trace.slices.filter(({ dur }) => dur > 400_000_000n);
    assert.equal(slow.length, 1);
    const [{ ts, dur, pid }] = slow;
    const under = trace.samples().filter((s) => s.pid === pid && s.ts >= ts && s.ts < ts + dur);
    const inCause = under.filter(({ frames }) => frames.includes('renderSlowly'));
    assert.ok(inCause.length > 50 && inCause.length > under.length * 0.8, `${inCause.length}`);
  });
  const { calls } = await readSpeedscope(incident);
  assert.ok(calls.some(({ name }) => name === 'renderSlowly'));
});

for (const [trigger, message] of [
  [{}, /trigger: "when" is missing/],
  [{ when: 'dur >' }, /trigger\.when:/],
  [{ when: WHEN, before: 10 }, /trigger\.before: expected a duration/],
  [{ when: WHEN, cool_down: '1s' }, /did you mean "cooldown"/],
  [7, /trigger: expected text/],
]) {
  test(`the trigger ${JSON.stringify(trigger)} is refused`, async () => {
    const ended = await traced(['check', configFile({ outputs: [{ dir: 'out', trigger }] })]);
    assert.equal(ended.status, 1);
    assert.match(ended.stderr, message);
  });
}
