// Searches give the answers of a reference, whatever has become of the indexes and files.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { traced } from './support/cli.mjs';
import { EPOCH_NS, onWallClock } from './support/events.mjs';
import { failedCalls, unlessStrace } from './support/failed-calls.mjs';
import { bothListeners, inParts, mixedTraces, sendSteps } from './support/mixed-traces.mjs';
import { pack, post, request, span, startReceiver } from './support/otlp.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { run } from './support/process.mjs';
import { Random, seeds } from './support/random.mjs';
import { randomTrace } from './support/random-trace.mjs';

const FILES = 5;
const MINUTE_MS = 60_000;
const EPOCH_MS = Number(EPOCH_NS / 1_000_000n);
const [INTERNAL, SERVER, CLIENT] = [1, 2, 3];
const ROUNDS = Number(process.env.ROUNDS ?? 2);

const indexOf = (file) => path.join(path.dirname(file), `.${path.basename(file)}.index`);

/** Spans as `{ file, service, name, trace, id, parent, kind, startMs, durUs, error }`. */
function randomSpans(random) {
  const hex = (words) =>
    Array.from({ length: words }, () => random.between(0x1000, 0xffff).toString(16)).join('');
  const spans = [];
  for (let file = 0; file < FILES; file++) {
    for (let left = random.pick([1, 30, 400]); left; left--) {
      const [trace, beginMs] = [hex(8), file * MINUTE_MS + random.between(-5000, MINUTE_MS)];
      const add = (service, name, kind, parent) => {
        const [id, digits] = [hex(4), random.between(1, 6)];
        // A trace's spans may come with the next file, and a child may outlast its parent.
        spans.push({
          ...{ service, name, trace, id, parent, kind, error: !random.between(0, 9) },
          file: Math.min(file + random.pick([0, 0, 0, 1]), FILES - 1),
          startMs: EPOCH_MS + beginMs + random.between(0, 2000),
          // The last digits keep durations apart, so that the order is known.
          durUs: random.between(0, (10 ** digits) >> 6) * 10_000 + spans.length + 1,
        });
        return id;
      };
      const root = add('shop', random.pick(['GET /', 'POST /']), random.pick([INTERNAL, SERVER]));
      if (random.between(0, 1))
        add('stock', 'GET /stock', SERVER, add('shop', 'call', CLIENT, root));
    }
  }
  return spans;
}

const asOtlp = ({ name, trace, id, parent, kind, startMs, durUs, error }) =>
  span(name, {
    ...{ trace, id, parent, kind, start: (startMs - EPOCH_MS) * 1000, dur: durUs },
    ...(error && { status: { code: 2 } }),
  });

/** Resolves to the Perfetto files that a daemon writes for the spans. */
async function filesOf(t, spans, compress) {
  const daemon = await startReceiver(t, { outputs: [{ dir: scratchDir(), compress }] });
  const files = [];
  for (let file = 0; file < FILES; file++) {
    const resourceSpans = ['shop', 'stock'].flatMap((service) => {
      const own = spans.filter((item) => item.file === file && item.service === service);
      return request(own.map(asOtlp), { 'service.name': service }).resourceSpans;
    });
    assert.equal((await post(daemon.address, pack({ resourceSpans }))).status, 200);
    files.push((await daemon.flush()).find((name) => name.includes('.pftrace')));
  }
  await daemon.stop();
  return files;
}

const isEntry = (item) => !item.parent || item.kind === SERVER;

const FILTERS = {
  'dur > 300ms': (item) => item.durUs > 300_000,
  error: (item) => item.error,
  "entry and service == 'stock'": (item) => isEntry(item) && item.service === 'stock',
  "name == 'call' and dur > 20ms": (item) => item.name === 'call' && item.durUs > 20_000,
};

function slowest(spans, top) {
  const rows = new Map();
  for (const item of [...spans].sort((a, b) => b.durUs - a.durUs)) {
    const { trace, name, service, startMs, durUs, error } = item;
    if (!rows.has(trace)) rows.set(trace, { trace, name, service, startMs, durUs, error });
  }
  return [...rows.values()].slice(0, top);
}

const foundRows = (rows) =>
  rows.map(({ start, dur_ns: ns, ...rest }) => ({
    ...rest,
    startMs: Date.parse(start),
    durUs: ns / 1000,
  }));

function stepsOf(spans, everyMs) {
  const startOf = (item) => item.startMs - (item.startMs % everyMs);
  return [...new Set(spans.map(startOf))].sort().map((startMs) => {
    const own = spans.filter((item) => startOf(item) === startMs);
    const ns = own.map((item) => item.durUs * 1000).sort((a, b) => a - b);
    const at = (percent) => ns[Math.ceil((percent * ns.length) / 100) - 1];
    const errors = own.filter((item) => item.error).length;
    return { startMs, count: ns.length, errors, median: at(50), p99: at(99), worst: at(100) };
  });
}

/** The steps that are not empty. A percentile within 1% of the expected one becomes that. */
function foundSteps({ steps }, expected) {
  const near = (ns, wanted) => (Math.abs(ns - wanted) <= wanted / 100 ? wanted : ns);
  return steps
    .filter((step) => step.count)
    .map(({ start_ns: startNs, count, errors, median_ns: median, p99_ns: p99, ...step }, i) => ({
      ...{ startMs: Math.round(startNs / 1e6), count, errors, worst: step.worst_ns },
      median: near(median, expected[i]?.median),
      p99: near(p99, expected[i]?.p99),
    }));
}

/** A query has `args`, the answer to `expect` for some spans, and a way to `read` the real one. */
function randomQueries(random, spans) {
  const choice = () => {
    const filter = random.pick([undefined, undefined, undefined, ...Object.keys(FILTERS)]);
    const [unitMs, hasWindow] = [random.pick([1, MINUTE_MS]), random.between(0, 1)];
    const [since, until] = [0, 1]
      .map(() => Math.floor(random.pick(spans).startMs / unitMs) * unitMs)
      .sort()
      .map((ms, i) => ms + i * unitMs);
    const isInWindow = (item) => !hasWindow || (item.startMs >= since && item.startMs < until);
    return {
      args: [
        ...(filter ? ['--filter', filter] : []),
        ...(hasWindow ? ['--since', `${since}`, '--until', `${until}`] : []),
      ],
      of: (all) => all.filter(isInWindow).filter(FILTERS[filter] ?? isEntry),
    };
  };
  const [forFind, forStats, top] = [choice(), choice(), random.pick([1, 20, 100, 5000])];
  const [everyMs, { trace }] = [random.pick([7000, MINUTE_MS, 2 * MINUTE_MS]), random.pick(spans)];
  return [
    {
      args: ['find', ...forFind.args, '--top', `${top}`],
      expect: (all) => slowest(forFind.of(all), top),
      read: foundRows,
    },
    {
      args: ['find', '--trace', trace.slice(0, random.pick([12, 16, 32]))],
      expect(all) {
        const own = all.filter((item) => item.trace === trace);
        return slowest(own.some(isEntry) ? own.filter(isEntry) : own, 1);
      },
      read: foundRows,
    },
    {
      args: ['stats', ...forStats.args, '--every', `${everyMs}ms`],
      expect: (all) => stepsOf(forStats.of(all), everyMs),
      read: foundSteps,
    },
  ];
}

async function ask(query, dir, { env = {}, wrapper = [] } = {}) {
  const [command, ...args] = [...wrapper, TRACED, ...query.args, dir, '--json'];
  const { status, stdout, stderr } = await run(command, args, { env: { TZ: 'UTC', ...env } });
  if (query.args.includes('--trace') && /no trace/.test(stderr)) return [];
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

function assertAnswer(query, answer, spans, what) {
  const expected = query.expect(spans);
  assert.deepEqual(query.read(answer, expected), expected, `${query.args.join(' ')}, ${what}`);
}

const DAMAGES = {
  deleted: (index) => fs.rmSync(index),
  cut: (index, random) => fs.truncateSync(index, random.between(0, fs.statSync(index).size - 1)),
  garbled(index, random) {
    const bytes = fs.readFileSync(index);
    const end = Math.min(bytes.length, random.pick([64, 1024, Infinity]));
    for (let left = random.pick([1, 20]); left; left--)
      bytes[random.between(0, end - 1)] ^= 1 << random.between(0, 7);
    fs.writeFileSync(index, bytes);
  },
  stale: (index, random, others) => fs.writeFileSync(index, random.pick(others)),
};

/** Runs `work` with each index damaged in one of these ways, and then restores them. */
async function withDamage(files, random, ways, work) {
  const good = files.map((file) => fs.readFileSync(indexOf(file)));
  for (const [i, file] of files.entries())
    random.pick(ways)(
      indexOf(file),
      random,
      good.filter((_, other) => other !== i),
    );
  await work();
  for (const [i, file] of files.entries()) fs.writeFileSync(indexOf(file), good[i]);
}

/** A second directory with the same files and indexes. */
function linkedCopy(files) {
  const dir = scratchDir();
  return files.map((file) => {
    const link = path.join(dir, path.basename(file));
    fs.linkSync(file, link);
    if (fs.existsSync(indexOf(file))) fs.linkSync(indexOf(file), indexOf(link));
    return link;
  });
}

async function removeDuring(query, files, spans, random) {
  const [oldest, second] = linkedCopy(files);
  const asking = ask(query, path.dirname(oldest));
  for (const file of [oldest, second]) {
    await sleep(random.between(0, 4));
    for (const name of random.shuffled([file, indexOf(file)])) fs.rmSync(name, { force: true });
  }
  const answer = await asking;
  const isRightWithout = (gone) => {
    const expected = query.expect(spans.filter((item) => !gone.includes(item.file)));
    return isDeepStrictEqual(query.read(answer, expected), expected);
  };
  assert.ok([[], [0], [1], [0, 1]].some(isRightWithout), query.args.join(' '));
}

for (const seed of seeds(2)) {
  test(`searches agree with the reference, seed ${seed}`, async (t) => {
    const random = new Random(seed);
    const spans = randomSpans(random);
    const files = await filesOf(t, spans, seed % 2 === 1);
    const dir = path.dirname(files[0]);
    const queries = () => Array.from({ length: ROUNDS }, () => randomQueries(random, spans)).flat();
    const check = async (what, options) => {
      for (const query of queries())
        assertAnswer(query, await ask(query, dir, options), spans, what);
    };

    await t.test('by the indexes, and by a scan', async () => {
      for (const query of queries()) {
        const indexed = await ask(query, dir);
        assertAnswer(query, indexed, spans, 'indexed');
        assert.deepEqual(await ask(query, dir, { env: { TRACED_NO_INDEX: '1' } }), indexed);
      }
    });

    for (const [what, damage] of Object.entries(DAMAGES)) {
      await t.test(`with indexes ${what}`, () =>
        withDamage(files, random, [damage, damage, () => {}], () => check(what)),
      );
    }

    await t.test('with indexes rebuilt', () =>
      withDamage(files, random, Object.values(DAMAGES), async () => {
        assert.equal((await traced(['index', dir])).status, 0);
        await check('rebuilt');
      }),
    );

    await t.test('while the oldest files are removed', () =>
      withDamage(files, random, [DAMAGES.deleted, DAMAGES.garbled, () => {}], async () => {
        for (const query of queries()) await removeDuring(query, files, spans, random);
      }),
    );

    await t.test('with a file that goes just before it is read', { skip: unlessStrace }, () =>
      withDamage(files, random, [DAMAGES.deleted], async () => {
        const gone = ['-P', files[0], '-e', 'inject=openat:error=ENOENT'];
        const rest = spans.filter((item) => item.file);
        // The leak checker cannot work in a process that is traced.
        const options = { ...failedCalls('openat', gone), env: { LSAN_OPTIONS: 'detect_leaks=0' } };
        for (const query of randomQueries(random, spans))
          assertAnswer(query, await ask(query, dir, options), rest, 'removed');
      }),
    );
  });
}

/** As begins and ends, each sent at its time. */
const inOrder = (events) =>
  events
    .flatMap(({ dur, ...event }) =>
      event.ph === 'X'
        ? [
            { ...event, ph: 'B' },
            { ...event, ph: 'E', ts: event.ts + dur },
          ]
        : [event],
    )
    .sort((a, b) => (a.ts ?? 0) - (b.ts ?? 0));

const RECORDINGS = {
  'traces sent in every way': (random) => mixedTraces(random, 60).steps,
  'slices without ids': (random) =>
    inOrder(onWallClock(randomTrace(random, 1).events)).map((event) => ({ events: [event] })),
  'slices without ids, in any order': (random) =>
    onWallClock(randomTrace(random, 1).events).map((event) => ({ events: [event] })),
};

for (const [what, record] of Object.entries(RECORDINGS)) {
  for (const seed of seeds(1)) {
    test(`the daemon's indexes agree with a scan of ${what}, cut by rotation, seed ${seed}`, async (t) => {
      const daemon = await startReceiver(t, { listen: bothListeners() });
      for (const steps of inParts(record(new Random(seed)), FILES)) {
        await sendSteps(daemon.config, steps);
        await daemon.flush();
      }
      await daemon.stop();
      const agreed = async (...args) => {
        const indexed = await ask({ args }, daemon.out);
        const scanned = await ask({ args }, daemon.out, { env: { TRACED_NO_INDEX: '1' } });
        assert.deepEqual(indexed, scanned, args.join(' '));
        return indexed;
      };
      const rows = await agreed('find', '--top', '1000');
      assert.ok(rows.length);
      await agreed('find', '--filter', `dur >= ${rows[rows.length >> 1].dur_ns}ns`);
      for (const every of ['1m', '250ms']) await agreed('stats', '--every', every);
      for (const { trace } of rows.filter((row) => row.trace).slice(0, ROUNDS))
        await agreed('find', '--trace', trace);
    });
  }
}
