// Names, categories and typed, nested args.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertHolds, assertOutline } from './support/assertions.mjs';
import { convert } from './support/cli.mjs';
import { B, E, ndjson, X } from './support/events.mjs';
import { Exact } from './support/json.mjs';
import { inPerfetto } from './support/perfetto.mjs';

const withArgs = (args) => [X('a', 0, 1, { args })];

function keeps(promise, input, expected) {
  test(promise, async (t) => {
    await inPerfetto(t, await convert(input), ({ slices }) => {
      assert.deepEqual(
        slices.map(({ name, args }) => ({ name, args })),
        [{ name: 'a', args: expected }],
      );
    });
  });
}

keeps(
  'args keep their types',
  withArgs({ int: -7, real: 0.1, tiny: 1e-300, yes: true, no: false, text: '12', empty: '' }),
  { int: -7n, real: 0.1, tiny: 1e-300, yes: true, no: false, text: '12', empty: '' },
);
keeps('args keep their nesting', withArgs({ user: { id: 1, tags: ['x', { deep: [[2]] }] } }), {
  'user.id': 1n,
  'user.tags[0]': 'x',
  'user.tags[1].deep[0][0]': 2n,
});
keeps(
  'null and empty containers stay visible, and move no index',
  withArgs({ nothing: null, list: [{}, [], null, 4] }),
  { nothing: 'null', 'list[0]': '{}', 'list[1]': '[]', 'list[2]': 'null', 'list[3]': 4n },
);
keeps(
  'integers keep every digit, as strings beyond int64',
  withArgs({
    max: new Exact(2n ** 63n - 1n),
    min: new Exact(-(2n ** 63n)),
    over: new Exact(2n ** 63n),
  }),
  { max: 2n ** 63n - 1n, min: -(2n ** 63n), over: '9223372036854775808' },
);
keeps('an empty array in place of args is no args', withArgs([]), {});
keeps(
  'a begin and its end make one slice with the args of both',
  [B('a', 0, { args: { x: 1 } }), E('a', 5, { args: { y: 2 } })],
  { x: 1n, y: 2n },
);
keeps(
  'args merge deeply, and those of the end win',
  [
    B('a', 0, { args: { data: { url: '/', state: 'open' }, list: [1, 2], result: { code: 0 } } }),
    E('a', 5, { args: { data: { state: 'done' }, list: [3], result: 'ok' } }),
  ],
  { 'data.url': '/', 'data.state': 'done', 'list[0]': 3n, result: 'ok' },
);
keeps(
  'escapes are decoded in keys and values',
  String.raw`{"ph":"X","ts":0,"dur":1,"n\u0061me":"\u0061","args":{"\u00e9":"\ud83d\udd25\/\t\\"}}`,
  { é: '🔥/\t\\' },
);

test('any text in a name or category reaches both viewers', async (t) => {
  const texts = [
    '"quoted" \\',
    'line\nbreak\t\u001b[0m',
    '日本語 🔥',
    '# tracer',
    'x'.repeat(70_000),
  ];
  const events = texts.map((text, i) => X(text, i, 1, { cat: `${text},second`, args: { text } }));
  await assertHolds(t, await convert(events), events);
});

test('invalid UTF-8 and lone surrogates become U+FFFD', async (t) => {
  const input = Buffer.from(ndjson([X('caf\xe9', 0, 1), X('half\ud83d', 1, 1)]), 'latin1');
  await assertOutline(t, await convert(input), ['caf\uFFFD 0 1', 'half\uFFFD 1 1']);
});

test('a NUL does not cut a name short', async (t) => {
  await inPerfetto(t, await convert([X('before\0after', 0, 1)]), ({ slices }) => {
    assert.match(slices[0].name, /^before.+after$/);
  });
});
