// The readers of speedscope files, folded stacks and kui recordings, and what a conversion omits.

import assert from 'node:assert/strict';
import test from 'node:test';
import zlib from 'node:zlib';
import { traced } from './support/cli.mjs';
import { ndjson, X } from './support/events.mjs';
import {
  dump,
  sampledProfile,
  saveAs,
  statsOf,
  succeed,
  SUFFIXES,
  weightsByName,
  weightsIn,
} from './support/formats.mjs';
import { KuiRecording } from './support/kuitrace.mjs';
import { scratchFile } from './support/paths.mjs';
import { randomTrace } from './support/random-trace.mjs';
import { Random } from './support/random.mjs';

const jsonFile = (value) => scratchFile(JSON.stringify(value));

/** A speedscope file from events such as `Oa0`: open `a` at 0. */
function evented(unit, steps) {
  const events = steps.split(' ').map(([type, name, ...at]) => ({
    type,
    frame: 'ab'.indexOf(name),
    at: Number(at.join('')),
  }));
  const profile = { type: 'evented', name: 'main', unit, startValue: 0, endValue: 10, events };
  return jsonFile({ profiles: [profile], shared: { frames: [{ name: 'a' }, { name: 'b' }] } });
}

for (const [unit, shownAs, scale] of [
  ['nanoseconds', 'ns', 1],
  ['microseconds', 'ns', 1e3],
  ['milliseconds', 'ns', 1e6],
  ['seconds', 'ns', 1e9],
  ['bytes', 'bytes', 1],
  ['none', 'count', 1],
]) {
  test(`speedscope profiles in ${unit}, sampled and evented`, async () => {
    const fraction = unit === 'nanoseconds' || shownAs !== 'ns' ? 0 : 0.5;
    const samples = [
      [['a'], 7],
      [['a', 'b'], 3 + fraction],
    ];
    const expected = weightsByName(samples.map(([stack, weight]) => [stack, weight * scale]));
    const sampled = jsonFile(sampledProfile([...samples, [[], 2]], unit));
    const steps = evented(unit, `Oa0 Ob2 Cb${5 + fraction} Ca${10 + fraction}`);

    for (const file of [sampled, steps]) {
      for (const copy of [file, await saveAs('speedscope', file), await saveAs('perfetto', file)]) {
        const report = await statsOf(copy);
        const ofSlices = report.spans.map((s) => [s.name, { self: s.self_ns, total: s.total_ns }]);
        const makesSlices = file === steps && shownAs === 'ns';
        assert.equal(report.unit, shownAs);
        assert.deepEqual(makesSlices ? new Map(ofSlices) : weightsIn(report), expected, copy);
      }
    }
  });
}

test('speedscope events out of turn are repaired and counted', async () => {
  for (const [steps, expected] of [
    ['Oa0 Ob2 Ca5 Cb6', ['a 0 5', 'b 2 3']],
    ['Oa4 Ob2 Cb6 Ca8', ['a 4 4', 'b 4 2']],
    ['Oa1', ['a 1 9']],
  ]) {
    const { events, stderr } = await dump(evented('microseconds', steps));
    const slices = events.filter(({ ph }) => ph === 'X');
    assert.deepEqual(
      slices.map(({ name, ts, dur }) => `${name} ${ts} ${dur}`),
      expected,
    );
    assert.match(stderr, /repaired/);
  }
});

test('folded stacks add up, and split at the last space', async () => {
  const text = '# made by a tool\nsay "x": y;step 2 3\nmain\t4\n\nsay "x": y;step 2 2.5\n# c 4\n';
  const report = await statsOf(scratchFile(text));
  const samples = [
    [['say "x": y', 'step 2'], 5.5],
    [['main'], 4],
    [['# c'], 4],
  ];
  assert.deepEqual([report.unit, report.lost], ['count', 0]);
  assert.deepEqual(weightsIn(report), weightsByName(samples));
});

test('a folded line with no count is rejected by its number, and costs no other', async () => {
  const file = scratchFile('a 1\r\nb 2\r\nno count\r\nc -3\r\nd 4\r\n');
  const { stdout, stderr } = await succeed(['convert', file, '-o', '-', '--to', 'folded']);
  assert.equal(stdout, 'a 1\nb 2\nd 4\n');
  assert.deepEqual(stderr.match(/(?<=input:)\d+/g), ['3', '4']);
});

/** `thread ph ts name` and whatever else each event has, sorted. */
async function kuiLines(bytes, originUs = 0) {
  const { events, stderr } = await dump(scratchFile(bytes));
  const threads = events.filter(({ name }) => name === 'thread_name');
  const lines = events
    .filter(({ ph }) => ph !== 'M')
    .map(({ tid, ph, ts, name, dur, cat, args }) => {
      const thread = threads.find((e) => e.tid === tid).args.name;
      const parts = [thread, ph, ts - originUs, name, dur, cat, args && JSON.stringify(args)];
      return parts.filter((part) => part !== undefined && part !== '').join(' ');
    });
  return { lines: lines.sort(), events, stderr };
}

test('every kind of kui record', async () => {
  const epochMs = 1_700_000_000_000;
  const { bytes } = new KuiRecording()
    .session('démo', epochMs)
    .track(2, 'decoder')
    .sleep(10, 99)
    .osEvent(15, 'resize')
    .woke(20, 'timer')
    .input(21, 'key', 3)
    .event(22, 'click', 255)
    .wake(23, 'socket')
    .request(24, 'animation', 'app.rs:7')
    .frameBegin(100, 1, 'input', 'timer')
    .holder(1, 'spring', 'panel', 16)
    .span(120, 'measure', 10, { origin: 'host', cpu: 0, node: 1 })
    .span(110, 'layout', 50, { cpu: 40 })
    .span(105, 'decode', 500, { track: 2, origin: 'images', cut: 1 })
    .placement(170, 2, 'List', 'built', 'changed')
    .placement(171, 3, 'List', 'replayed', 'same')
    .counter(200, 1, 'nodes', -5)
    .frameEnd(200, 1, false, 42)
    .present(260, 1, 40, 20)
    .gauge(300, 'fps', 59.5)
    .mark(310, 7, 'here')
    .note(320, 'a "note"');

  const { lines, events } = await kuiLines(bytes, epochMs * 1000);
  assert.equal(events.find(({ name }) => name === 'process_name').args.name, 'démo');
  assert.deepEqual(
    lines,
    [
      'loop X 10 asleep 10',
      'loop i 15 os resize',
      'loop i 20 woke timer',
      'main i 21 input key {"count":3}',
      'main i 22 event click {"node":"00000000000000ff"}',
      'main i 23 wake socket',
      'main i 24 request animation {"at":"app.rs:7"}',
      'frames X 100 frame 100 {"frame":1,"causes":["input","timer"],"unchanged":false,"nodes":42}',
      'frames i 100 held for spring {"node":"0000000000000010","name":"panel"}',
      'main X 120 measure 10 host {"node":"0000000000000001","cpu_us":0}',
      'main X 110 layout 50 kui {"cpu_us":40}',
      'decoder X 105 decode 500 images {"cut":true}',
      'main i 170 List built {"node":"0000000000000002","why":"changed"}',
      'main C 100 {"nodes":-5}',
      'main C 200 {"nodes":0}',
      'frames X 200 render 40',
      'frames X 240 vsync wait 20',
      'main C 300 {"fps":59.5}',
      'track 7 i 310 here',
      'frames i 320 note {"text":"a \\"note\\""}',
    ].sort(),
  );
  assert.deepEqual((await kuiLines(zlib.gzipSync(bytes), epochMs * 1000)).lines, lines);
});

test('unknown kui tags and extra fields are passed over, and do not move the clock', async () => {
  const { bytes } = new KuiRecording()
    .mark(5, 0, 'a', 1, 2)
    .record(99, 80, 1)
    .record(0)
    .mark(7, 0, 'b');
  const { lines, stderr } = await kuiLines(bytes);
  assert.deepEqual(lines, ['main i 5 a', 'main i 7 b']);
  assert.match(stderr, /2 events left out/);
});

test('a kui record that is too short or cut costs no other', async () => {
  const recording = new KuiRecording().mark(5, 0, 'a').record(8).mark(7, 0, 'a');
  const cutAt = recording.bytes.length;
  const { lines, stderr } = await kuiLines(recording.note(9, 'lost').bytes.subarray(0, -1));
  assert.deepEqual(lines, ['main i 5 a', 'main i 7 a']);
  assert.match(stderr, /fields do not fit/);
  assert.match(stderr, new RegExp(`at byte ${cutAt}: the recording ends inside a record`));
});

test('another version of kui recording is refused by its number', async () => {
  const file = scratchFile(new KuiRecording(257).mark(5, 0, 'a').bytes);
  const { status, stderr } = await traced(['convert', file, '-o', 'out.json']);
  assert.equal(status, 1);
  assert.match(stderr, /version 257, and only version 1 /);
});

test('one line says what no output of a conversion has a place for', async () => {
  const everything = scratchFile(ndjson(randomTrace(new Random(1)).events));
  const slices = scratchFile(ndjson([X('a', 0, 1)]));
  const bytes = jsonFile(sampledProfile([[['a'], 5]], 'bytes'));
  for (const [inputs, formats, expected] of [
    [[everything], ['perfetto'], []],
    [[everything], ['chrome'], []],
    [[everything], ['ndjson'], []],
    [[everything], ['firefox'], ['arrows']],
    [[everything], ['speedscope'], ['instants, counters, args and arrows']],
    [[everything], ['folded'], ['async slices, instants, counters, args and arrows']],
    [[everything], ['speedscope', 'firefox'], ['arrows']],
    [[everything], ['folded', 'perfetto'], []],
    [[slices], ['folded'], []],
    [[slices, bytes], ['folded'], ['slices']],
    [[bytes], ['chrome'], ['the unit of weights']],
    [[bytes], ['speedscope'], []],
  ]) {
    const outputs = formats.flatMap((format) => ['-o', `out${SUFFIXES[format]}`]);
    const { stderr } = await succeed(['convert', ...inputs, ...outputs]);
    const said = stderr.match(/(?<=no place for them: ).*/g) ?? [];
    assert.deepEqual(said, expected, formats.join(' and '));
  }
});

test('what a filter drops is not said to be left out', async () => {
  const file = scratchFile(ndjson([X('a', 0, 1), { ph: 'i', name: 'b', ts: 0 }]));
  const { stderr } = await succeed(['convert', file, '--filter', "name == 'a'", '-o', 'a.folded']);
  assert.doesNotMatch(stderr, /no place/);
});
