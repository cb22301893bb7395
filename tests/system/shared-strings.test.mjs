// A string that keeps coming in args is stored once. Nothing that reads it can tell.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertHolds, assertSameLines, assertWithinBound, named } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { convertWithRules } from './support/configured.mjs';
import { snapshot, startControlled } from './support/controlled.mjs';
import { B, E, ndjson, onWallClock, senderName, X } from './support/events.mjs';
import { collected, startFleet } from './support/fleet.mjs';
import { dump, saveAs, succeed, SUFFIXES } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';

/** Well over the sightings after which a string is shared. */
const OFTEN = 12;
const REDACTED = '[redacted]';

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const fileOf = (events) => scratchFile(ndjson(events));
/** A slice for each of `argsList`, one after another from `from` µs. */
const slicesWith = (argsList, from = 0) =>
  onWallClock(argsList.map((args, i) => X(`s${from + 2 * i}`, from + 2 * i, 1, { args })));

/** Alike in length and at both ends, which is all that a quick hash sees. */
const lookalike = (n, bytes) => `same-start${String(n).padStart(bytes - 18, '-')}same-end`;

const STRINGS = [
  ...[7, 8, 9, 119, 120, 128, 1022, 1023, 1024, 1025].map((bytes) => 'x'.repeat(bytes)),
  ...times(3, (n) => lookalike(n, 40)),
  'quote " backslash \\ newline \n tab \t',
  'é€😀'.repeat(9),
  '12345678901',
  'also a key',
];

/** Each string often, at every kind of place. */
const repeating = (from = 0) =>
  slicesWith(
    times(OFTEN, () =>
      STRINGS.map((text) => ({ text, 'also a key': { list: [text, 1, { text }] } })),
    ).flat(),
    from,
  );

const argLines = (events) =>
  events.filter((e) => e.ph === 'X').map((e) => `${e.name} ${JSON.stringify(e.args)}`);

const assertReadsAs = async (file, events) =>
  assertSameLines(argLines((await dump(file)).events), argLines(events));

const filesIn = (dir) =>
  fs
    .readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .map((name) => path.join(dir, name))
    .filter((file) => fs.statSync(file).isFile());

const spoolOf = (daemon) =>
  filesIn(path.join(daemon.out, '.state'))
    .map((file) => fs.readFileSync(file, 'latin1'))
    .join('');

test('each writer gives every repeat its value', async (t) => {
  const events = repeating();
  await assertHolds(t, await convert(events), events);
  const input = fileOf(events);
  for (const format of ['perfetto', 'chrome', 'ndjson']) {
    await assertReadsAs(await saveAs(format, input), events);
  }
  const texts = (list) => list.filter((e) => e.args?.text).map((e) => `${e.name} ${e.args.text}`);
  const { events: markers } = await dump(await saveAs('firefox', input));
  assertSameLines(texts(markers), texts(events));
});

test('a string is the same with and without escapes, and as a name', async (t) => {
  const spellings = ['GET /a/b/c', 'GET \\/a\\/b\\/c', '\\u0047ET /a/b/c'];
  const line = (i) =>
    `{"name":"GET /a/b/c","ts":${2 * i},"dur":1,"args":{"url":"${spellings[i % 3]}"}}\n`;
  await inPerfetto(t, await convert(times(3 * OFTEN, line).join('')), ({ slices }) =>
    assert.deepEqual(
      slices.map((s) => [s.name, s.args.url]),
      times(3 * OFTEN, () => ['GET /a/b/c', 'GET /a/b/c']),
    ),
  );
});

test('inputs that share different strings keep their own when merged', async () => {
  const inputs = times(3, (n) =>
    slicesWith(
      times(OFTEN, () => ({ text: lookalike(n, 40) })),
      100 * n,
    ),
  );
  const saved = await Promise.all(inputs.map((events) => saveAs('perfetto', fileOf(events))));
  assertSameLines(argLines((await dump(...saved)).events), argLines(inputs.flat()));
});

test('filters see the first and the last repeat alike', async () => {
  const [yes, no] = [lookalike(1, 24), lookalike(2, 24)];
  const events = slicesWith(
    times(2 * OFTEN, (i) => {
      const text = i % 2 ? no : yes;
      return { text, deep: { list: [no, text] }, number: i % 2 ? '100000000' : '300000000' };
    }),
  );
  const input = fileOf(events);
  for (const filter of [
    `args.text == '${yes}'`,
    `args.text != '${no}'`,
    `args.text in ['other', '${yes}']`,
    `args.text ~ '-1same'`,
    `args.deep.list[1] == '${yes}'`,
    'args.number > 200000000',
  ]) {
    const kept = argLines((await dump(input, '--filter', filter)).events);
    assert.deepEqual(kept, argLines(events.filter((_, i) => i % 2 === 0)), filter);
  }
});

test('sampling by trace_id gives all repeats one fate', async (t) => {
  const ids = times(40, (n) => lookalike(n, 32));
  const events = slicesWith(times(OFTEN, () => ids.map((id) => ({ trace_id: id }))).flat());
  await inPerfetto(t, await convertWithRules([{ sample: '50%' }], events), ({ slices }) => {
    const counts = ids.map((id) => slices.filter((s) => s.args.trace_id === id).length);
    assert.deepEqual(new Set(counts), new Set([0, OFTEN]));
  });
});

test('diff --by has one row for a string', async () => {
  const recording = (slowUs) =>
    fileOf(
      times(4 * OFTEN, (i) =>
        X('Source', 1000 * i, i % 2 ? slowUs : 100, {
          args: { detail: i % 2 ? 'include/slow.h' : 'include/same.h' },
        }),
      ),
    );
  const { stdout } = await succeed(['diff', recording(100), recording(900), '--by', 'detail']);
  assert.equal(stdout.match(/Source/g).length, 1, stdout);
  assert.match(stdout, /include\/slow\.h/);
});

test('the args of a begin and its end merge', async (t) => {
  const [early, late] = ['from the begin', 'from the end'];
  const events = times(OFTEN, (i) => [
    B('pair', 2 * i, { args: { kept: early, lost: early, both: { kept: early, lost: early } } }),
    E('pair', 2 * i + 1, { args: { lost: late, added: late, both: { lost: late, added: late } } }),
  ]).flat();
  await assertHolds(t, await convert(events), events);
});

test('a repeat is stored once, and is whole in a snapshot and after kill -9', async (t) => {
  const daemon = await startControlled(t);
  const events = repeating();
  await daemon.send(events.slice(0, 100));
  await daemon.send(events.slice(100));
  assert.ok(spoolOf(daemon).split(lookalike(0, 40)).length < 8, 'it is shared');
  await assertHolds(t, await snapshot(daemon, '--last', '1m'), events, { streamed: true });

  await daemon.kill();
  const next = await startControlled(t, {}, daemon.dir);
  await assertHolds(t, await next.stopWithOneSegment(), events, { streamed: true });
});

test('open begins keep their strings through rotations and a kill', async (t) => {
  const open = times(OFTEN, (i) => B(`open${i}`, i, { args: { url: '/long/running', i } }));
  const ends = times(OFTEN, (i) => E(undefined, 900 + i, { args: { status: 'completed' } }));
  // Each segment gives its numbers to other strings.
  const filler = (n) =>
    slicesWith(
      times(OFTEN, () => ({ text: lookalike(n, 30) })),
      100 * n,
    );
  const hello = senderName('one');

  const daemon = await startControlled(t);
  await daemon.send([hello, ...onWallClock(open)]);
  await daemon.flush();
  await daemon.send([hello, ...filler(1)]);
  await daemon.flush();
  await daemon.send([hello, ...filler(2)]);
  const taken = await snapshot(daemon, '--last', '1m');
  await daemon.kill();
  const next = await startControlled(t, {}, daemon.dir);
  await next.send([hello, ...filler(3), ...onWallClock(ends)]);
  const segments = await next.stop();

  await inPerfetto(t, [taken, ...segments], (...traces) => {
    for (const { slices } of traces) {
      for (const { name } of open) assert.equal(named(slices, name).args.url, '/long/running');
    }
  });
  const whole = open.map((e) => ({ ...e, ph: 'X', args: { ...e.args, status: 'completed' } }));
  await assertReadsAs(next.out, [...whole, ...[1, 2, 3].flatMap(filler)]);
});

test('a tree rule matches a repeat, and reads repeats back from earlier segments', async (t) => {
  const rules = [{ keep_tree: "args.route == '/checkout/pay'" }];
  const daemon = await startControlled(t, { rules });
  const children = (n) =>
    onWallClock(
      times(2 * OFTEN, (i) =>
        X(`child${n}.${i}`, 100 * i + 10 * n, 1, { args: { sql: lookalike(n, 50) } }),
      ),
    );
  const roots = onWallClock(
    times(2 * OFTEN, (i) =>
      X(`root${i}`, 100 * i, 90, { args: { route: i % 2 ? '/checkout/pay' : '/health/live' } }),
    ),
  );
  const parts = [children(1), children(2), roots];
  for (const events of parts) {
    await daemon.send(events);
    await daemon.flush();
  }
  await daemon.stop();
  await assertReadsAs(
    daemon.out,
    parts.flat().filter((_, i) => i % 2),
  );
});

test('a repeated secret is never stored, even beside a plain twin', async (t) => {
  const rules = [{ redact: ['ssn', 'args.user.email', { pattern: 'sk_live_\\w+' }] }];
  const daemon = await startControlled(t, { rules });
  const twin = 'plain under one key';
  const sent = {
    note: twin,
    password: twin,
    ssn: 'hidden-by-key',
    user: { email: 'hidden-by-path' },
    text: 'key sk_live_hidden_by_pattern',
    url: 'https://a.test/?token=hidden-in-url',
    headers: ['Authorization', 'hidden-in-list', 'Accept', twin],
    header: { name: 'Authorization', value: 'hidden-by-label' },
    sk_live_hidden_as_key: 'sk_live_hidden_as_key',
  };
  await daemon.send(slicesWith(times(OFTEN, () => sent)));
  assert.ok(spoolOf(daemon).includes(twin));
  assert.doesNotMatch(spoolOf(daemon), /hidden/);

  const shown = {
    note: twin,
    password: REDACTED,
    ssn: REDACTED,
    user: { email: REDACTED },
    text: `key ${REDACTED}`,
    url: `https://a.test/?token=${REDACTED}`,
    headers: ['Authorization', REDACTED, 'Accept', twin],
    header: { name: 'Authorization', value: REDACTED },
    [REDACTED]: REDACTED,
  };
  const { perfetto } = await daemon.stopWithOneSegment();
  await assertReadsAs(perfetto, slicesWith(times(OFTEN, () => shown)));
});

test('a reload changes what becomes of a string that is shared already', async (t) => {
  const daemon = await startControlled(t);
  const plain = { text: 'key sk_live_abcdef', ssn: '078-05-1120' };
  const hidden = { text: `key ${REDACTED}`, ssn: REDACTED };
  const rules = [{ redact: ['ssn', { pattern: 'sk_live_\\w+' }] }];
  const expected = [];
  for (const [n, shown] of [plain, hidden, plain].entries()) {
    await daemon.reloadWith(shown === hidden ? { rules } : {});
    await daemon.send(slicesWith(Array(OFTEN).fill(plain), 100 * n));
    expected.push(...slicesWith(Array(OFTEN).fill(shown), 100 * n));
  }
  await daemon.stop();
  await assertReadsAs(daemon.out, expected);
});

/** Half as many again as one catalog shares. */
const overBudget = (first, from) =>
  slicesWith(
    times(1500, (n) => ({ list: Array(6).fill(lookalike(first + n, 1000)) })),
    from,
  );

test('strings past the budget keep their values, in files and in a snapshot', async (t) => {
  const daemon = await startControlled(t);
  const parts = [overBudget(0, 0), overBudget(2000, 10_000)];
  await daemon.send(parts[0]);
  await daemon.flush();
  await daemon.send(parts[1]);
  await assertReadsAs((await snapshot(daemon, '--last', '1m')).perfetto, parts.flat());
  await daemon.stop();
  await assertReadsAs(daemon.out, parts.flat());
});

test('a collector gives the values that a host saw, less its own secrets', async (t) => {
  const rules = [{ redact: ['ssn', { pattern: 'sk_live_\\w+' }] }];
  const fleet = await startFleet(t, { collector: { rules } });
  const secrets = (args, from) => slicesWith(Array(OFTEN).fill(args), from);
  const twin = 'plain under one key';
  const headers = ['X-Request-Id', 'plain header'];
  const plain = [...repeating(), ...overBudget(0, 10_000)];
  await fleet.host.send(secrets({ a: 'key sk_live_hidden', ssn: 'hidden-by-key', headers }, 5000));
  await fleet.host.flush();
  await fleet.host.send([...plain, ...secrets({ note: twin, ssn: twin }, 6000)]);

  const { perfetto } = await collected(fleet);
  await assertReadsAs(perfetto, [
    ...secrets({ a: `key ${REDACTED}`, ssn: REDACTED, headers }, 5000),
    ...plain,
    ...secrets({ note: twin, ssn: REDACTED }, 6000),
  ]);
  for (const file of filesIn(fleet.collector.out)) {
    assert.ok(!fs.readFileSync(file).includes('hidden'), `a secret in ${file}`);
  }
});

// In the spool each repeat is a few bytes, but most writers have to spell it out.
const LONG = lookalike(0, 1000);
const holding = (count) => ({ args: { list: Array(count).fill(LONG) } });

for (const [shape, events] of Object.entries({
  'one event': [X('big', 0, 1, holding(3300))],
  'many events': times(7000, (i) => X('small', 2 * i, 1, holding(10))),
  'a begin and its end': [
    B('big', 0, holding(3300)),
    E('big', 1, { args: { more: holding(3300).args } }),
  ],
})) {
  test(`thousands of repeats in ${shape} are written within the memory bound`, async (t) => {
    const outputs = [{ dir: 'out', formats: Object.keys(SUFFIXES) }];
    const daemon = await startControlled(t, { outputs });
    const receipt = await daemon.send(onWallClock(events));
    assert.deepEqual(receipt, { received: events.length, rejected: 0 });
    const files = await daemon.flush();
    assertWithinBound(daemon.peakMiB());

    const repeats = ndjson(events).split(JSON.stringify(LONG)).length - 1;
    const written = fs.readFileSync(
      files.find((file) => file.endsWith('.ndjson')),
      'latin1',
    );
    assert.equal(written.split(JSON.stringify(LONG)).length - 1, repeats);
  });
}
