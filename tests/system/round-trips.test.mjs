// A random trace is saved in each format and read again. The viewers must then show all that
// docs/formats.md says the format keeps.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { assertHolds, assertSameLines } from './support/assertions.mjs';
import { convertFiles } from './support/cli.mjs';
import { event, ndjson, X } from './support/events.mjs';
import {
  dump,
  sampledProfile,
  saveAs,
  statsOf,
  SUFFIXES,
  weightsByName,
  weightsIn,
} from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { randomSamples, randomTrace } from './support/random-trace.mjs';
import { Random, seeds } from './support/random.mjs';
import { sample, withSamples } from './support/sampled.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const through = async (format, text) =>
  convertFiles(['--strict', await saveAs(format, scratchFile(text))]);

const us = (ns) => Number(ns) / 1000;
const shown = (s) => ({ ...s, ts: us(s.ts), dur: us(s.dur), cpu: us(s.threadDur) });
const sent = (s) => ({
  ...s,
  depth: s.path?.length - 1,
  process: `app ${s.pid}`,
  thread: `é ${s.tid}`,
});

/** The two lists agree in these fields. */
function assertSame(actual, expected, fields) {
  const line = (item) => JSON.stringify(fields.split(' ').map((field) => item[field]));
  assertSameLines(actual.map(line), expected.map(sent).map(line));
}

const onThreads = (trace) => trace.slices.filter((s) => s.tid !== null && s.dur > 0n).map(shown);
const onProcesses = (trace) => trace.slices.filter((s) => s.tid === null).map(shown);

const assertCounters = (trace, { counters }) =>
  assertSame(
    trace.counters().map((c) => ({ ...c, pid: Number(c.pid), ts: us(c.ts) })),
    counters.map((c) => ({ ...c, name: `mem ${c.series}` })),
    'pid name ts value',
  );

// eslint-disable-next-line no-control-regex
const asFolded = (name) => name.replaceAll(';', ',').replace(/[\x00-\x1f]/g, ' ');

for (const seed of seeds(2)) {
  const made = randomTrace(new Random(seed));
  const text = ndjson(made.events);

  for (const format of ['perfetto', 'chrome', 'ndjson']) {
    test(`${format} keeps everything (seed ${seed})`, async (t) => {
      const alsoInPerfetto = (trace) => {
        assertSame(onThreads(trace), made.slices, 'process thread name ts dur depth cpu');
        assertSame(onProcesses(trace), made.asyncs, 'process name ts dur depth');
        assertCounters(trace, made);
        assertSameLines(
          trace.arrows().map(({ from, to }) => `${from.name} > ${to.name}`),
          made.arrows.map(([from, to]) => `${from.name} > ${to.name}`),
        );
      };
      await assertHolds(t, await through(format, text), made.events, { alsoInPerfetto });
    });
  }

  test(`speedscope keeps slices that have a length (seed ${seed})`, async (t) => {
    const start = Math.min(...made.slices.map(({ ts }) => ts));
    const moved = (slices) => slices.map((s) => ({ ...s, ts: s.ts - start }));
    await inPerfetto(t, await through('speedscope', text), (trace) => {
      const origin = onThreads(trace)[0].ts;
      const placed = (slices) => slices.map((s) => ({ ...s, ts: s.ts - origin }));
      assertSame(placed(onThreads(trace)), moved(made.slices), 'name cat ts dur depth');
      assertSame(placed(onProcesses(trace)), moved(made.asyncs), 'name cat ts dur depth');
      for (const slice of onThreads(trace).filter(({ name }) => /^(from|to) /.test(name))) {
        const { process, thread } = sent(made.slices.find(({ name }) => name === slice.name));
        assert.ok(
          slice.process.startsWith(process) && slice.thread.startsWith(thread),
          slice.thread,
        );
      }
    });
  });

  test(`firefox keeps slices, instants, counters and args (seed ${seed})`, async (t) => {
    const copy = await saveAs('firefox', scratchFile(text));
    await inPerfetto(t, await convertFiles(['--strict', copy]), (trace) => {
      const isAsync = ({ name }) => made.asyncs.some((slice) => slice.name === name);
      const all = trace.slices.map(shown);
      const long = all.filter((s) => s.dur > 0 && !isAsync(s));
      assertSame(long, made.slices, 'pid tid thread name cat ts dur');
      assertSame(all.filter(isAsync), made.asyncs, 'pid name cat ts dur');
      const points = all.filter((s) => s.dur === 0);
      assertSame(points, [...made.instants, ...made.empties], 'pid tid name cat ts');
      assertCounters(trace, made);
    });

    const asText = (value) =>
      typeof value === 'string' ? value.replaceAll('\\u0009', '\\t') : JSON.stringify(value);
    const argLines = (items) =>
      items.flatMap(({ ts, name, args = {} }) =>
        Object.entries(args)
          .filter(([key]) => key !== 'type')
          .map(([key, value]) => `${ts} ${name} ${key}=${asText(value)}`),
      );
    const { events } = await dump(copy);
    assertSameLines(
      argLines(events.filter(({ ph }) => 'XBbi'.includes(ph))),
      argLines([...made.slices, ...made.asyncs, ...made.instants, ...made.empties]),
    );
  });

  test(`folded keeps the self time of each stack of slices (seed ${seed})`, async () => {
    const { events, slices } = randomTrace(new Random(seed), 1);
    const expected = new Map();
    for (const { pid, tid, path, self } of slices.filter((slice) => slice.self > 0)) {
      const title = `app ${pid} (pid ${pid}) / é ${tid} (tid ${tid})`;
      const stack = [title, ...path.map(asFolded)].join(';');
      expected.set(stack, (expected.get(stack) ?? 0) + self);
    }
    const lines = [...expected].map((pair) => pair.join(' '));
    const once = await saveAs('folded', scratchFile(ndjson(events)));
    for (const file of [once, await saveAs('folded', once)]) {
      assertSameLines(fs.readFileSync(file, 'utf8').trimEnd().split('\n'), lines);
    }
  });

  for (const format of Object.keys(SUFFIXES)) {
    test(`${format} keeps the weights of samples (seed ${seed})`, async () => {
      const samples = randomSamples(new Random(seed), 200);
      const rename = format === 'folded' ? asFolded : (name) => name;
      const expected = weightsByName(samples.map(([stack, n]) => [stack.map(rename), n]));
      const copy = await saveAs(
        format,
        scratchFile(JSON.stringify(sampledProfile(samples, 'none'))),
      );

      if (['perfetto', 'speedscope', 'folded'].includes(format)) {
        const report = await statsOf(copy);
        assert.equal(report.unit, 'count');
        assert.deepEqual(weightsIn(report), expected);
      } else if (format === 'firefox') {
        const { functions } = await statsOf(copy);
        assertSameLines(
          functions.map(({ name, self_samples: count }) => `${name} ${count}`),
          [...expected].map(([name, { self }]) => `${name} ${self}`),
        );
      } else {
        const [{ weights }] = (await readSpeedscope(await convertFiles([copy]))).ofKind('samples');
        assert.deepEqual(weights, expected);
      }
    });
  }

  for (const format of ['perfetto', 'firefox', 'chrome', 'ndjson']) {
    test(`${format} keeps the time, thread and stack of samples (seed ${seed})`, async (t) => {
      const random = new Random(seed);
      const samples = randomSamples(random, 100, ['main', 'é "f"', 'g\th']).map(([stack], i) => ({
        stack: stack.join(';'),
        ts: 1000 * (i >> 1),
        tid: 5 + (i % 2),
      }));
      const input = withSamples(samples.map(({ stack, ts, tid }) => sample(stack, ts, { tid })));
      await inPerfetto(t, await through(format, input), (trace) => {
        const read = trace.samples().map((s) => ({ ...s, ts: us(s.ts) }));
        assertSame(read, samples, 'tid ts stack');
      });
    });
  }
}

for (const format of ['perfetto', 'chrome', 'ndjson']) {
  test(`${format} keeps the count of lost events`, async () => {
    const loss = event('M', 'dropped_events', 5, { args: { count: 12 } });
    const copy = await saveAs(format, scratchFile(ndjson([X('a', 0, 10), loss])));
    assert.equal((await statsOf(copy)).lost, 12);
  });
}

for (const format of ['perfetto', 'firefox', 'chrome', 'ndjson']) {
  test(`${format} keeps slices on a small clock beside those on the wall clock`, async () => {
    const events = [X('a', 5, 1, { pid: 1 }), X('b', 1_700_000_000_000_000, 1, { pid: 2 })];
    const copy = await saveAs(format, scratchFile(ndjson(events)));
    assert.equal((await statsOf(copy)).slices, 2);
  });
}
