// Whose code the Node preload says was running, and what it says that a request waited for.

import assert from 'node:assert/strict';
import test from 'node:test';
import { named } from './support/assertions.mjs';
import { NODES } from './support/node.mjs';
import { runPreloaded } from './support/preloaded.mjs';

/** On a busy machine any request may queue, which is reported as a wait before it begins. */
const isAfterBegin = ({ on }) => on !== 'request';
const longest = (waits) =>
  waits.filter(isAfterBegin).reduce((a, b) => (b.waited_us > a.waited_us ? b : a));

async function heldUp({ serve, ask, sleep, spin }) {
  let started;
  const isWaiting = new Promise((resolve) => (started = resolve));
  let culpritRan = false;
  const port = await serve(async ({ url }, response) => {
    if (url === '/victim') {
      started();
      while (!culpritRan) await sleep(20);
    } else {
      spin('atOnce', 40);
      await null;
      spin('afterAwait', 80);
      culpritRan = true;
    }
    response.end();
  });
  await Promise.all([ask(port, '/victim'), isWaiting.then(() => ask(port, '/culprit'))]);
}

for (const { file: node, version } of NODES) {
  test(`Node ${version}: a hold names its request and function, and its victim's wait`, async (t) => {
    const sent = await runPreloaded(t, heldUp, { node });
    const [victim, culprit] = ['victim', 'culprit'].map((n) => named(sent.spans, `GET /${n}`));
    const { start, dur, ...hold } = sent.holds.find(({ by }) => by === 'GET /culprit');
    assert.deepEqual(hold, {
      ...{ by: 'GET /culprit', by_trace: culprit.trace_id, by_span: culprit.span_id },
      ...{ function: 'afterAwait', file: '/app/work.js', line: 1 },
    });
    assert.ok(start <= culprit.start && dur >= 120_000);
    for (const name of ['atOnce', 'afterAwait']) assert.equal(sent.ownerOf(name), culprit.span_id);
    const wait = longest(sent.waitsOf(victim));
    assert.equal(wait.on, 'timer');
    assert.ok(dur <= wait.blocked_us + 1 && wait.blocked_us <= wait.waited_us);
  });

  test(`Node ${version}: a wait says what ended it`, async (t) => {
    const main = async ({ require, serve, ask, sleep, say }) => {
      const { once } = require('node:events');
      const { promisify } = require('node:util');
      const fs = require('node:fs');
      const { execFile, execFileSync } = require('node:child_process');
      const slow = await serve((_, response) => setTimeout(() => response.end(), 20));
      execFileSync('mkfifo', ['pipe']);
      const fill = () => execFile('sh', ['-c', 'exec 3>pipe; sleep 0.02; echo >&3']);
      const waits = {
        timer: () => sleep(20),
        file: () => fs.promises.readFile('pipe'),
        'file-callback': () => promisify(fs.readFile)('pipe'),
        process: () => promisify(execFile)('sleep', ['0.05']),
        threadpool: () => promisify(require('node:crypto').pbkdf2)('a', 'b', 1e5, 32, 'sha256'),
        socket: () => ask(slow, '/'),
        call: () => once(require('node:http').get(`http://127.0.0.1:${slow}`), 'response'),
        'hang-up': (response) => once(response, 'close'),
      };
      const port = await serve(async ({ url }, response) => {
        await waits[url.slice(1)](response);
        response.end();
      });
      for (const name of Object.keys(waits)) {
        const asked = ask(port, `/${name}`);
        if (name.startsWith('file')) fill();
        if (name === 'hang-up') sleep(50).then(() => asked.socket.destroy());
        await asked;
      }
      await sleep(20);
      say(slow);
    };
    const sent = await runPreloaded(t, main, { node });
    const waitsOf = (name) => sent.waitsOf(named(sent.spans, `GET /${name}`));
    const has = (name, wanted) => {
      const matches = (wait) => Object.entries(wanted).every(([key, value]) => wait[key] === value);
      assert.ok(waitsOf(name).some(matches), `${name}: ${JSON.stringify(waitsOf(name))}`);
    };
    for (const on of ['timer', 'process', 'threadpool']) has(on, { on });
    assert.ok(!waitsOf('process').some(({ on }) => on === 'socket'));
    has('file', { on: 'file', path: 'pipe' });
    has('file-callback', { on: 'file', path: 'pipe' });
    has('socket', { on: 'socket', peer: `127.0.0.1:${sent.said[0]}` });
    has('hang-up', { on: undefined });
    assert.ok(longest(waitsOf('timer')).waited_us > 15_000);
    assert.deepEqual(
      waitsOf('call').filter((wait) => wait.on && isAfterBegin(wait)),
      [],
    );
  });
}

test('holds and waits are sent with sampling off', async (t) => {
  const sent = await runPreloaded(t, heldUp, { env: { TRACED_SAMPLING: 'off' } });
  assert.deepEqual(sent.samples, []);
  assert.equal(sent.holds.find(({ by }) => by === 'GET /culprit').function, undefined);
  assert.ok(longest(sent.waitsOf(named(sent.spans, 'GET /victim'))).blocked_us >= 120_000);
});

test('work that ran while the answer was not ready is not said to block', async (t) => {
  const sent = await runPreloaded(t, async ({ serve, ask, spin }) => {
    let answer;
    const port = await serve(async (_, response) => {
      await new Promise((resolve) => (answer = resolve));
      response.end();
    });
    const asked = ask(port, '/');
    while (!answer) await new Promise(setImmediate);
    spin('early', 100);
    for (let i = 0; i < 3; i++) await new Promise(setImmediate);
    answer();
    await asked;
  });
  const { waited_us, blocked_us = 0 } = longest(sent.waitsOf(sent.spans[0]));
  assert.ok(waited_us - blocked_us >= 100_000);
});

test("a synchronous call and a collection are the application's function's", async (t) => {
  const sent = await runPreloaded(t, async ({ require, serve, ask }) => {
    const work = {
      convert: () => require('node:child_process').execFileSync('sleep', ['0.1']),
      hoard() {
        let chain;
        for (const end = performance.now() + 150; performance.now() < end;) {
          for (let i = 0; i < 1e4; i++) chain = { chain };
        }
      },
    };
    const port = await serve(({ url }, response) => response.end(void work[url.slice(1)]()));
    for (const name of Object.keys(work)) await ask(port, `/${name}`);
  });
  for (const name of ['convert', 'hoard']) {
    assert.equal(sent.holds.find(({ by }) => by === `GET /${name}`).function, name);
  }
  assert.ok(sent.events.some(({ cat }) => cat === 'gc'));
});

test('a hold that no sample falls in still names its function, up to an exit', async (t) => {
  const main = async ({ serve, ask, sleep, spin }) => {
    const port = await serve(() => process.exit(spin('unsampled', 400)));
    await sleep(200);
    await ask(port, '/');
  };
  const sent = await runPreloaded(t, main, { env: { TRACED_SAMPLE_INTERVAL_US: '1000000' } });
  assert.equal(sent.holds.at(-1).function, 'unsampled');
});

test('it follows the loop after uncaught exceptions that the application survives', async (t) => {
  const sent = await runPreloaded(t, async ({ require, serve, ask, sleep, spin }) => {
    process.on('uncaughtException', () => {});
    const fail = () => require('node:assert').fail();
    const port = await serve(({ url, socket }, response) => {
      if (url === '/ok') return response.end(spin('work', 60));
      for (const later of [setTimeout, setImmediate, process.nextTick, queueMicrotask]) later(fail);
      require('node:fs').stat('.', fail);
      setTimeout(() => socket.destroy(), 10);
      fail();
    });
    await ask(port, '/fail');
    await sleep(60);
    await ask(port, '/ok');
  });
  const hold = sent.holds.find(({ by }) => by === 'GET /ok');
  assert.ok(hold.start > named(sent.spans, 'GET /fail').end + 50_000);
});

test('a pooled socket serves the request that wrote to it, not the one that opened it', async (t) => {
  const sent = await runPreloaded(t, async ({ require, listen, serve, ask, spin, say }) => {
    const net = require('node:net');
    const echo = (socket) => socket.on('data', (data) => setTimeout(() => socket.write(data), 10));
    const database = await listen(net.createServer(echo));
    let pooled, first;
    const port = await serve((_, response) => {
      pooled ??= net.connect(database, '127.0.0.1');
      pooled.write('query');
      pooled.once('data', () => {
        if (!first) return (first = response) && ask(port, '/second');
        spin('parseRows', 40);
        response.end();
        first.end();
      });
    });
    await ask(port, '/first');
    say(database);
  });
  const second = named(sent.spans, 'GET /second');
  assert.equal(sent.ownerOf('parseRows'), second.span_id);
  assert.equal(longest(sent.waitsOf(second)).peer, `127.0.0.1:${sent.said[0]}`);
});

test("a callback that waits in pg's pool keeps its request", async (t) => {
  const { said } = await runPreloaded(t, async ({ require, client, serve, ask, say }) => {
    class Client extends require('node:events') {
      _queryable = true;
      connect = (done) => setTimeout(done, 1);
    }
    const pool = new (require('pg').Pool)({ max: 1, Client });
    const port = await serve((_, response) => {
      const own = client().traceId();
      pool.connect((_error, _client, release) => {
        say([own, client().traceId()]);
        setTimeout(() => response.end(release()), 20);
      });
    });
    await Promise.all([ask(port, '/'), ask(port, '/')]);
  });
  assert.equal(said.length, 2);
  for (const [own, inCallback] of said) assert.equal(inCallback, own);
});

test('work left running names its request for a second, and an interval not at all', async (t) => {
  const sent = await runPreloaded(t, async ({ serve, ask, spin, sleep }) => {
    let last;
    const port = await serve((_, response) => {
      setTimeout(() => spin('soonAfter', 30), 20);
      const interval = setInterval(() => clearInterval(interval, spin('inInterval', 30)), 100);
      last = sleep(1300).then(() => spin('longAfter', 60));
      response.end();
    });
    await ask(port, '/');
    await last;
  });
  assert.deepEqual(
    ['soonAfter', 'inInterval', 'longAfter'].map((name) => sent.ownerOf(name)),
    [sent.spans[0].span_id, undefined, undefined],
  );
  assert.equal(sent.holds.at(-1).by_trace, undefined);
  const counter = (wanted) => sent.events.find(({ name }) => name === wanted).args;
  assert.ok(counter('event loop delay').max_ms >= 30 && counter('heap').used_bytes > 0);
});
