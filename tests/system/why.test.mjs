// `traced why`, on traces whose causes are worked out by hand.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { startControlled } from './support/controlled.mjs';
import { ndjson, X } from './support/events.mjs';
import {
  call,
  fileOf,
  gc,
  hold,
  named,
  resumed,
  samples,
  span,
  traceId,
  why,
  whyText,
} from './support/explained.mjs';
import { scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { run } from './support/process.mjs';
import { Random, seeds } from './support/random.mjs';

const root = (to, more) => span('GET /', 0, to, { kind: 'server', ...more });
const served = (name, from, to, id, parent, more) =>
  span(name, from, to, { id, parent, kind: 'server', service: 'db', ...more });
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const APP = '@/app/a.js';

/** Such as `wait 96 db SELECT calls=40`. */
function spell({ kind, ns, service, span: name, by_trace: culprit, ...rest }) {
  const keys = ['function', 'by', 'by_requests', 'calls', 'on', 'peer', 'query', 'running'];
  const details = keys.filter((key) => key in rest).map((key) => `${key}=${rest[key]}`);
  if (culprit) details.push(`trace=${times(30, traceId).indexOf(culprit)}`);
  return [kind, ns / 1e6, service, name, ...details].join(' ');
}

const BLOCKED = [
  root(310),
  resumed(1, 309, { on: 'timer', blocked: 300 }),
  span('POST /report', 9, 309, { trace: 2, kind: 'server' }),
  hold(9, 309, { trace: 2 }),
  samples([[10, 309, `handler${APP};buildReport@file:///app/my%20report.js;stringify`, 2]]),
];

const CASES = {
  'of calls at once, only the slowest counts': [
    [root(100), call('a', 5, 30, 2), call('b', 5, 90, 3), call('c', 6, 60, 4)],
    ['wait 85 shop b', 'unknown 15 shop GET /'],
  ],
  'calls that touch end to start all count': [
    [root(90), call('a', 0, 40, 2), call('b', 40, 70, 3), call('c', 70, 90, 4)],
    ['wait 40 shop a', 'wait 30 shop b', 'wait 20 shop c'],
  ],
  'a call in the background does not hide those in a row': [
    [root(200), call('a', 0, 110, 2), call('b', 110, 200, 3), call('log', 0, 150, 4)],
    ['wait 110 shop a', 'wait 90 shop b'],
  ],
  'starts that are rounded to milliseconds lose no call': [
    [
      root(24),
      ...times(40, (i) => call(`get ${i}`, Math.floor(i * 0.6), Math.floor(i * 0.6) + 0.6, i + 2)),
    ],
    ['wait 24 shop get :id calls=40'],
  ],
  "OpenTelemetry's calls are told apart by their URL without ids": [
    [
      root(60),
      ...['7', '550e8400-e29b-41d4-a716-446655440000', 'sku-12'].map((id, i) =>
        call('GET', 10 * i, 10 * i + 10, i + 2, {
          'http.request.method': 'GET',
          'url.full': `http://u:p@db/v2/price/${id}?k=${i}`,
        }),
      ),
      call('GET', 35, 60, 9, {
        'http.method': 'GET',
        'http.url': 'http://db/v2/stock/7',
        'server.address': 'db',
        'server.port': 80,
      }),
    ],
    [
      'wait 30 shop GET /v2/price/:id calls=3',
      'wait 25 shop GET /v2/stock/:id peer=db:80',
      'unknown 5 shop GET /',
    ],
  ],
  'queries are told apart by their text without values': [
    [
      root(35),
      call('SELECT', 0, 10, 2, { 'db.statement': "select * from t1 where a = 1 and b = 'x'" }),
      call('SELECT', 10, 20, 3, { 'db.statement': "select * from t1 where a = 22 and b = 'y z'" }),
      call('SELECT', 20, 35, 4, { 'db.query.text': 'select * from u where a = $1' }),
    ],
    [
      'wait 20 shop SELECT calls=2 query=select * from t1 where a = ? and b = ?',
      'wait 15 shop SELECT query=select * from u where a = $1',
    ],
  ],
  'work that is left running is not blamed': [
    [root(100), call('audit', 2, 500, 2), call('a', 10, 90, 3)],
    ['wait 80 shop a', 'unknown 20 shop GET / running=audit'],
    /audit in shop went on for 400 ms/,
  ],
  'nor is it when the request fails for another reason': [
    [root(100, { error: true }), call('audit', 2, 500, 2), call('a', 10, 98, 3)],
    ['wait 88 shop a', 'unknown 12 shop GET / running=audit'],
  ],
  'nobody waits for a consumer': [
    [
      root(100),
      call('send', 0, 10, 2, { kind: 'producer' }),
      served('work', 5, 90, 3, 2, { kind: 'consumer' }),
    ],
    ['unknown 90 shop GET /', 'wait 10 shop send'],
  ],
  'a request that timed out waited for the call that went on': [
    [root(200, { error: true }), call('a', 1, 400, 2), served('slow', 3, 399, 3, 2)],
    ['unknown 197 db slow', 'wait 2 db slow', 'unknown 1 shop GET /'],
    /no samples from db/,
  ],
  ...Object.fromEntries(
    [-3_600_000, -30, 30, 5000].map((skew) => [
      `a callee whose clock is ${skew} ms off keeps its own samples`,
      [
        [
          root(100),
          call('a', 0, 100, 2),
          served('b', 10 + skew, 90 + skew, 3, 2),
          samples([[10 + skew, 90 + skew, `score${APP}`, 1, 3]], { service: 'db' }),
        ],
        ['cpu 80 db b function=score', 'wait 20 db b'],
        /The clocks differ: b in db is moved/,
      ],
    ]),
  ),
  'a hold by another request blocks': [
    BLOCKED,
    [
      'blocked 300 shop GET / function=buildReport by=POST /report trace=2',
      'wait 8 shop GET / on=timer',
      'cpu 2 shop GET /',
    ],
  ],
  'the hold names the culprit where its trace and samples were not kept': [
    [
      root(309),
      resumed(0, 309, { on: 'timer', blocked: 300 }),
      hold(9, 309, { trace: 2, by: 'POST /x', function: 'f', file: '/a.js', line: 3 }),
    ],
    ['blocked 300 shop GET / function=f by=POST /x trace=2', 'wait 9 shop GET / on=timer'],
  ],
  'the hold names the culprit where the samples name no span': [
    [
      root(309),
      ...BLOCKED.slice(1, 4),
      samples([[10, 309, `f${APP};g@wasm://wasm/1`]], { unnamed: true }),
    ],
    [
      'blocked 300 shop GET / function=f by=POST /report trace=2',
      'wait 8 shop GET / on=timer',
      'cpu 1 shop GET /',
    ],
  ],
  'other work that ends before the answer comes blocks nothing': [
    [
      root(300),
      resumed(0, 300, { on: 'socket', peer: 'db:5432' }),
      hold(20, 200),
      samples([[20, 200, `f${APP}`]]),
    ],
    ['wait 300 shop GET / on=socket peer=db:5432'],
  ],
  'blocked time is taken out of a call': [
    [
      root(310),
      call('a', 0, 310, 2),
      served('b', 1, 21, 3, 2),
      resumed(0, 310, { blocked: 300 }),
      hold(10, 310),
      samples([[10, 310, `tick${APP}`]]),
    ],
    ['blocked 289 shop GET / function=tick', 'unknown 20 db b', 'wait 1 db b'],
  ],
  "a request's own work while its query runs is CPU": [
    [
      root(200),
      resumed(0, 200, { on: 'socket', peer: 'db:1' }),
      hold(5, 200, { trace: 1 }),
      samples([[10, 200, `f${APP}`, 1]]),
    ],
    ['cpu 195 shop GET / function=f', 'wait 5 shop GET / on=socket peer=db:1'],
  ],
  'a wait with no span outweighs a shorter call beside it': [
    [root(300), call('a', 0, 50, 2), resumed(0, 300, { on: 'socket', peer: 'db:1' })],
    ['wait 300 shop GET / on=socket peer=db:1'],
  ],
  "a framework's span that ends late hides no call": [
    [
      root(250),
      {
        ...span('request handler', 0, 255, { id: 2, parent: 1 }),
        cat: '@opentelemetry/instrumentation-express',
      },
      call('connect', 0, 250, 3, { parent: 2 }),
      resumed(0, 250, { on: 'socket', peer: 'db:1' }),
    ],
    ['wait 250 shop connect peer=db:1'],
  ],
  'waits for one server are counted': [
    [root(30), ...times(3, (i) => resumed(10 * i, 10 * i + 10, { on: 'socket', peer: 'db:1' }))],
    ['wait 30 shop GET / calls=3 on=socket peer=db:1'],
  ],
  "calls in a row include their callee's small work": [
    [
      root(100),
      ...times(10, (i) => [
        call(`GET /p/${i}`, 10 * i, 10 * i + 10, 2 * i + 2),
        served('GET /p/:id', 10 * i + 1, 10 * i + 9, 2 * i + 3, 2 * i + 2),
        resumed(10 * i + 2, 10 * i + 9, { id: 2 * i + 3, service: 'db', on: 'timer' }),
      ]).flat(),
    ],
    ['wait 100 db GET /p/:id calls=10 on=timer'],
  ],
  'garbage collection names the function beside it': [
    [
      root(200),
      hold(0, 200, { trace: 1 }),
      gc(15, 190),
      samples([
        [0, 20, `load${APP};Row${APP}`, 1],
        [20, 200, '(garbage collector)', 1],
      ]),
    ],
    ['gc 175 shop GET / function=load', 'cpu 25 shop GET / function=Row'],
  ],
  'what ran before a hold did not set off its garbage collection': [
    [
      root(200),
      hold(0, 200, { trace: 1, function: 'load', file: '/a.js', line: 1 }),
      gc(0, 200),
      samples([
        [-10, 0, `tick${APP}`],
        [0, 200, '(garbage collector)', 1],
      ]),
    ],
    ['gc 200 shop GET / function=load'],
  ],
  'many small culprits are one cause': [
    [
      root(250),
      resumed(0, 250, { on: 'timer', blocked: 250 }),
      samples(times(25, (i) => [10 * i, 10 * i + 10, `f${APP}`, i + 2])),
    ],
    ['blocked 250 shop GET / function=f by_requests=25'],
  ],
  'a callee that queued is blocked there': [
    [
      root(300),
      call('a', 0, 300, 2),
      served('b', 290, 300, 3, 2),
      resumed(-50, 290, { id: 3, service: 'db', on: 'request', blocked: 340 }),
      hold(-50, 290, { service: 'db', function: 'f' }),
    ],
    ['blocked 290 db b function=f', 'cpu 10 db b'],
  ],
  'samples alone tell CPU, blocking and waiting apart': [
    [
      root(300),
      samples([
        [0, 40, `own${APP}`, 1],
        [60, 100, `early${APP}`, 3],
        [150, 290, `late${APP}`, 2],
        [290, 300, `own${APP}`, 1],
      ]),
    ],
    [
      'blocked 140 shop GET / function=late trace=2',
      'wait 110 shop GET /',
      'cpu 50 shop GET / function=own',
    ],
  ],
  'samples that name no span go by time': [
    [root(100), samples([[0, 80, `f${APP};g@/app/node_modules/x/i.js`]], { unnamed: true })],
    ['cpu 80 shop GET / function=f', 'wait 20 shop GET /'],
    /matched by time/,
  ],
};

describe('the causes', { concurrency: 4 }, () => {
  for (const [name, [events, causes, note]] of Object.entries(CASES)) {
    test(name, async () => {
      const file = fileOf(events);
      const report = await why(file, '--trace', traceId(1));
      assert.deepEqual(report.causes.map(spell), causes);
      if (note) assert.match(report.notes.join('\n'), note);

      const saved = path.join(scratchDir(), 'saved.pftrace');
      await traced(['convert', file, '-o', saved]);
      assert.deepEqual(await why(saved, '--trace', traceId(1)), report);
    });
  }
});

test('the text has the causes in words, and then the waterfall', async () => {
  const events = [...BLOCKED, call('log', 0, 0.5, 2), call('audit', 0.5, 400, 3)];
  const text = await whyText(fileOf(events), '--trace', traceId(1));
  assert.deepEqual(text.split('\n'), [
    'GET / in shop took 310 ms at 2023-11-14 22:13:20.000 (trace 000000a1000000a1)',
    '',
    '    300 ms  97%  blocked  by POST /report (000000a2000000a2) in buildReport, /app/my report.js:7',
    '      8 ms   3%  wait     for a timer; still under way was audit',
    '',
    '     START       DUR                            * is on the critical path',
    '      0 ns    310 ms  ########################  * GET /  in shop',
    '      0 ns    500 us  #                         *   log',
    '    500 us    400 ms  ------------------------>     audit',
    '',
    'audit in shop went on for 90 ms after the request ended.',
    '',
  ]);
});

test('a short request says what it may have queued behind', async () => {
  const file = fileOf([
    ...BLOCKED,
    span('GET /health', 310, 311, { trace: 3 }),
    resumed(9, 310, { trace: 3, on: 'request', blocked: 301 }),
  ]);
  const { queued, dur_ns: ns } = await why(file, '--trace', traceId(3));
  assert.deepEqual(
    [ns, queued.up_to_ns, queued.function, queued.by_trace],
    [1e6, 301e6, 'buildReport', traceId(2)],
  );
  assert.match(
    await whyText(file, '--trace', traceId(3)),
    /may have queued for up to 301 ms, blocked by POST \/report/,
  );
  assert.equal((await why(file, '--trace', traceId(1))).queued, undefined);
});

test('without --trace it explains the first row of find', async () => {
  const file = fileOf([
    ...BLOCKED,
    span('late', 60_000, 60_050, { trace: 4 }),
    call('bad', 1, 3, 2, { error: true }),
  ]);
  for (const args of [[], ['--filter', 'error'], ['--since', '2023-11-14T22:14:00Z']]) {
    const [row] = JSON.parse((await traced(['find', file, ...args, '--json'])).stdout);
    const { causes, notes, ...same } = await why(file, ...args);
    assert.deepEqual(same, row, `${causes} ${notes}`);
  }
  const { status, stderr } = await traced(['why', file, '--filter', 'dur > 1h']);
  assert.deepEqual([status, stderr], [1, 'traced: found nothing that matches --filter\n']);
  assert.match(
    (await traced(['why', file, '--trace', 'ffff'])).stderr,
    /no trace id starts with "ffff"/,
  );
});

test('a recording without ids is explained by its nesting, also from a pipe', async () => {
  const input = ndjson([
    X('other', 0, 500),
    X('build', 1000, 9000),
    X('parse', 2000, 6000),
    X('lex', 2000, 1000),
  ]);
  const { stdout } = await traced(['why', '-', '--json'], { input });
  const { name, trace, causes } = JSON.parse(stdout);
  assert.deepEqual(
    [name, trace, causes.map((cause) => `${cause.span} ${cause.ns / 1e6}`)],
    ['build', undefined, ['parse 5', 'build 3', 'lex 1']],
  );
  assert.equal((await why(scratchFile(input), '--all')).count, 2);
});

test("a sender's text cannot act on the terminal", async () => {
  const evil = '\u001b[2J\n';
  const events = [
    span(evil, 0, 100),
    call(evil, 0, 20, 2, { peer: evil }),
    samples([[20, 100, `${evil}@/${evil}`, 1]]),
  ];
  for (const args of [[], ['--all']])
    assert.ok(!(await whyText(fileOf(events), ...args)).includes('\u001b'));
});

test('the daemon explains a request that keep_trace drops, across a rotation', async (t) => {
  const daemon = await startControlled(t, { rules: [{ keep_trace: 'dur > 1h' }] });
  const send = (events) =>
    traced(['send', '--to', daemon.addresses[0]], {
      input: ndjson([{ ph: 'M', name: 'sender', args: { name: 's' } }, ...named(events)]),
    });
  await send(BLOCKED.slice(0, 3));
  await daemon.flush();
  await send(BLOCKED.slice(3));
  assert.deepEqual(
    await why('--control', daemon.control, '--trace', traceId(1)),
    await why(fileOf(BLOCKED), '--trace', traceId(1)),
  );
});

test('--all sums the causes, and shows what the slow requests have', async () => {
  const events = times(200, (i) => {
    const [trace, at, isSlow] = [i + 1, 1000 * i, i % 20 === 0];
    const end = at + 10 + (i % 7) + (isSlow ? 300 : 0);
    return [
      span('GET /item', at, end, {
        trace,
        plan: isSlow || i % 19 === 0 ? 'free' : 'paid',
        odd: i % 3,
        user: i,
      }),
      call('cache', at, at + 5, 2, { trace }),
      ...(isSlow ? [call(`scan ${i}`, at + 5, at + 305, 3, { trace })] : []),
    ];
  });
  const file = fileOf(events.flat());
  for (const [args, count] of [
    [[], 200],
    [['--filter', 'entry and dur > 100ms'], 10],
  ]) {
    const report = await why(file, '--all', ...args);
    const [first] = report.causes;
    assert.deepEqual(
      [report.count, first.span, first.ns, first.requests],
      [count, 'scan :id', 3e9, 10],
    );
    assert.deepEqual([report.slow.count, report.slow.others], [10, 190]);
    assert.deepEqual(
      report.slow.causes.map((cause) => [cause.span, cause.ns, cause.others_ns]),
      [['scan :id', 3e8, 0]],
    );
    assert.deepEqual(report.slow.attributes, [
      { key: 'span', value: 'scan :id', count: 10, others: 0 },
      { key: 'plan', value: 'free', count: 10, others: 10 },
    ]);
  }
  assert.match(await whyText(file, '--all'), /100% +5% {2}have plan = free/);
  assert.match(
    await whyText(file, '--all', '--filter', "args.plan == 'paid'"),
    /No request stands out/,
  );
});

test('the causes of any trace add up', async () => {
  for (const seed of seeds(10)) {
    const random = new Random(seed);
    const times_ = () =>
      [random.between(0, 3000) / 10, random.between(0, 3000) / 10].sort((a, b) => a - b);
    const events = times(300, (i) => {
      const where = {
        trace: 1 + (i % 20),
        id: random.between(1, 12),
        service: random.pick(['shop', 'db']),
      };
      const kind = random.pick(['client', 'server', 'consumer', undefined]);
      return [
        span(`s${i % 3}`, ...times_(), {
          ...where,
          parent: random.between(0, 12) || undefined,
          kind,
          error: !(i % 7),
        }),
        resumed(...times_(), {
          ...where,
          on: random.pick(['timer', 'request', 'immediate', undefined]),
          blocked: random.between(0, 50),
        }),
        ...(i % 50 ? [] : [hold(...times_(), where), gc(...times_())]),
      ];
    });
    const runs = times(20, (i) => [
      15 * i,
      15 * i + random.between(1, 15),
      `f${i}${APP}`,
      random.between(0, 20),
    ]);
    assert.equal(
      (await why(fileOf([...events.flat(), samples(runs)]), '--all')).count,
      20,
      `seed ${seed}`,
    );
  }
});

const LARGE = {
  'in a row': [(i) => call(`get ${i}`, i, i + 1, i + 1), 'wait 99999 shop get :id calls=99999'],
  'each inside the last': [
    (i) => span('deeper', i / 2, 100_000 - i / 2, { id: i + 1, parent: i }),
    'unknown 99999 shop deeper',
  ],
};

for (const [shape, [make, cause]] of Object.entries(LARGE)) {
  test(`100,000 spans, ${shape}, are explained within the memory bound`, async () => {
    const file = fileOf([root(100_000), ...times(99_999, (i) => make(i + 1))]);
    const peakFile = path.join(scratchDir(), 'peak');
    const measured = (...args) =>
      run('/usr/bin/time', ['-f', '%M', '-o', peakFile, TRACED, 'why', file, ...args]);
    assert.equal(spell(JSON.parse((await measured('--json')).stdout).causes[0]), cause);
    assert.ok((await measured()).stdout.toString().split('\n').length < 60);
    assertWithinBound(Number(fs.readFileSync(peakFile, 'utf8')) / 1024);
  });
}

test('a loop of parents is explained', async () => {
  const file = fileOf([
    span('a', 0, 100, { id: 1, parent: 3 }),
    span('b', 10, 90, { id: 2, parent: 1 }),
    span('c', 20, 70, { id: 3, parent: 2 }),
  ]);
  const report = await why(file, '--trace', traceId(1));
  assert.deepEqual(report.causes.map(spell), [
    'unknown 50 shop c',
    'unknown 30 shop b',
    'unknown 20 shop a',
  ]);
});
