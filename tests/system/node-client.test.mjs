// What the Node client records, as the viewers show it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import http2 from 'node:http2';
import test from 'node:test';
import { named, names } from './support/assertions.mjs';
import { Program, request, traceOf } from './support/client.mjs';
import { startConfigured } from './support/configured.mjs';
import { ANY_TCP_PORT, startDaemon } from './support/daemon.mjs';
import { NODES } from './support/node.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const tree = (slices) => slices.map(({ depth, name }) => '>'.repeat(depth) + name);
const endOf = ({ ts, dur }) => ts + dur;
const withoutIds = ({ trace_id, span_id, parent_id, ...args }) => args;
const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';

for (const { file: node, version } of NODES) {
  test(`Node ${version}: spans nest under their own request`, async (t) => {
    const before = BigInt(Date.now() - 1000) * 1_000_000n;
    const outputs = await traceOf(
      t,
      async ({ configure, span, instant, counter }, { sleep }) => {
        configure({ name: 'shop' });
        span('load', { file: 'a' }, () => span('parse', () => instant('parsed')));
        counter('queue', 3);
        counter('pool', { idle: 1, busy: 2.5 });
        const serve = (user) =>
          span(`request ${user}`, { user }, async () => {
            span(`check ${user}`, () => {});
            await span(`query ${user}`, async () => {
              await sleep(2);
              instant(`row ${user}`);
            });
            span(`render ${user}`, () => {});
          });
        await Promise.all([serve(1), serve(2)]);
      },
      { node },
    );
    const after = BigInt(Date.now() + 1000) * 1_000_000n;

    await inPerfetto(t, outputs, ({ slices, counters }) => {
      const onTrackOf = (name) => slices.filter((s) => s.trackId === named(slices, name).trackId);
      assert.deepEqual(tree(onTrackOf('load')), ['load', '>parse', '>>parsed']);
      for (const n of [1, 2]) {
        const expected = ['request', '>check', '>query', '>>row', '>render'];
        assert.deepEqual(
          tree(onTrackOf(`request ${n}`)),
          expected.map((name) => `${name} ${n}`),
        );
        assert.deepEqual(withoutIds(named(slices, `request ${n}`).args), { user: BigInt(n) });
      }
      const load = named(slices, 'load');
      assert.deepEqual([load.process, load.tid, load.args], ['shop', load.pid, { file: 'a' }]);
      assert.ok(slices.every((slice) => before < slice.ts && endOf(slice) < after));
      assert.deepEqual(
        counters().map(({ value }) => value),
        [2.5, 1, 3],
      );
    });
    const { slices } = await readSpeedscope(outputs);
    const depthOf = (name) => slices.find((slice) => slice.name === name).depth;
    assert.deepEqual([depthOf('parse'), depthOf('query 2')], [1, 1]);
  });

  test(`Node ${version}: each HTTP request is a span, with no query or header`, async (t) => {
    const daemon = await startDaemon(t);
    const main = async ({ span, traceHttp }, { require, say, inputEnded }) => {
      function handle(request, response) {
        if (request.url === '/cut') return request.socket.destroy();
        response.statusCode = { '/b': 201, '/d': 503 }[request.url] ?? 200;
        request.resume().on('end', () => span('answer', () => response.end('ok')));
      }
      const listen = (server) =>
        new Promise((resolve) => server.listen(0, '127.0.0.1', () => resolve(server)));
      const servers = await Promise.all(
        ['http', 'http2'].map((name) => listen(require(name).createServer(handle))),
      );
      traceHttp();
      say(servers.map((server) => server.address().port));
      await inputEnded();
      for (const server of servers) server.close();
    };
    const service = new Program(t, daemon.address, main, { node });
    const [port, http2Port] = await service.hear();

    const traceparent = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
    await request(port, '/a?q=hunter2', { headers: { traceparent, 'x-note': 'hunter2' } });
    await request(port, '/b', { method: 'POST', body: Buffer.alloc(300_000) });
    await request(port, 'http://me:hunter2@localhost/c', { headers: { traceparent: 'hunter2' } });
    await assert.rejects(request(port, '/cut'));
    const session = http2.connect(`http://127.0.0.1:${http2Port}`);
    await session.request({ ':path': '/d' }).toArray();
    session.close();
    await service.exit();

    const outputs = await daemon.stopWithOneSegment();
    assert.ok(!fs.readFileSync(outputs.perfetto).includes('hunter2'));
    await inPerfetto(t, outputs, ({ slices }) => {
      const roots = slices.filter(({ depth }) => depth === 0);
      const { trace_id, parent_id } = named(roots, 'GET /a').args;
      assert.deepEqual([trace_id, parent_id], [TRACE_ID, '00f067aa0ba902b7']);
      assert.ok(roots.every(({ args }) => args.span_kind === 'server'));
      const entry = ({ name, args: { span_kind, ...args } }) => [name, withoutIds(args)];
      assert.deepEqual(Object.fromEntries(roots.map(entry)), {
        'GET /a': { method: 'GET', path: '/a', status: 200n, 'traced.orphan': true },
        'POST /b': { method: 'POST', path: '/b', status: 201n },
        'GET /c': { method: 'GET', path: '/c', status: 200n },
        'GET /cut': { method: 'GET', path: '/cut', aborted: true },
        'GET /d': { method: 'GET', path: '/d', status: 503n, error: true },
      });
      assert.deepEqual(tree(slices.filter(({ depth }) => depth)), Array(4).fill('>answer'));
    });
  });
}

test('results and errors pass through, and no argument makes it throw', async (t) => {
  const outputs = await traceOf(t, async (client, { require }) => {
    const { span, instant, counter } = client;
    const assert = require('node:assert/strict');
    const error = new RangeError('hunter2');
    const fail = () => {
      throw error;
    };
    const isSame = (caught) => caught === error;
    assert.throws(() => span('throws', { n: 1 }, fail), isSame);
    await assert.rejects(
      span('rejects', async () => fail()),
      isSame,
    );
    assert.equal(await span('resolves', async () => 7), 7);
    assert.equal(span('extra', () => Object.assign(Promise.resolve(), { child: 1 })).child, 1);
    const lazy = { then: fail };
    assert.equal(
      span('thenable', () => lazy),
      lazy,
    );
    const unhandled = require('node:events').once(process, 'unhandledRejection');
    span('unhandled', async () => fail());
    assert.equal((await unhandled)[0], error);

    const cycle = {};
    cycle.self = cycle;
    instant('cycle', cycle);
    instant('getter', { toJSON: fail });
    instant('"é😀\\\n', { big: 1n << 70n, text: 'é😀' });
    instant(Symbol(), 'text');
    instant('large', { text: 'é'.repeat(500_000) });
    instant('too large', { text: 'x'.repeat(5 << 20) });
    counter('no value');
    client.configure(null);
    assert.equal(client.stats().dropped, 1);
  });
  await inPerfetto(t, outputs, (trace) => {
    const args = (name) => withoutIds(named(trace.slices, name).args);
    assert.deepEqual(args('throws'), { error: 'RangeError', n: 1n });
    assert.deepEqual(args('rejects'), { error: 'RangeError' });
    assert.deepEqual(Object.values(args('cycle')), ['not serializable']);
    assert.deepEqual(args('getter'), args('cycle'));
    assert.deepEqual(args('"é😀\\\n'), { big: String(1n << 70n), text: 'é😀' });
    assert.deepEqual(args('(unnamed)'), { value: 'text' });
    assert.equal(args('large').text.length, 500_000);
    assert.equal(trace.lost, 2, 'the one too large, and the counter with no value');
  });
});

test('spans of one name that cross keep their name and their own ends', async (t) => {
  const outputs = await traceOf(t, ({ span }, { sleep }) =>
    span('request', async () => {
      const first = span('query', { n: 1 }, () => sleep(1));
      await span('query', { n: 2 }, () => first.then(() => sleep(1)));
      await span('query', { n: 3 }, () => sleep(1));
    }),
  );
  await inPerfetto(t, outputs, ({ slices }) => {
    assert.deepEqual(names(slices), ['request', 'query', 'query', 'query']);
    assert.ok(endOf(slices[1]) < endOf(slices[2]));
  });
});

test('children that run at once all belong to their root', async (t) => {
  const daemon = await startConfigured(t, { rules: [{ keep_tree: "name == 'root'" }] });
  const main = ({ span }, { sleep }) =>
    span('root', () => Promise.all([3, 24, 9].map((ms) => span(`wait ${ms}`, () => sleep(ms)))));
  await new Program(t, daemon.address, main).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    const [root, ...children] = slices;
    assert.deepEqual(names(children), ['wait 3', 'wait 24', 'wait 9']);
    assert.ok(children.every(({ args }) => args.parent_id === root.args.span_id));
  });
});

test("a trace id of the application's own is kept, and traceId() gives it", async (t) => {
  const outputs = await traceOf(t, async ({ span, traceId, setAttributes }, { require }) => {
    const assert = require('node:assert/strict');
    assert.equal(traceId(), undefined);
    await span('given', { trace_id: 'req "17"', n: 1 }, async () => {
      setAttributes({ n: 2, user: 'ann' });
      span('child', () => assert.equal(traceId(), 'req "17"'));
    });
    span('sync', () => setAttributes({ logged: traceId() }));
  });
  await inPerfetto(t, outputs, ({ slices }) => {
    const [given, child, sync] = ['given', 'child', 'sync'].map((n) => named(slices, n).args);
    assert.deepEqual(withoutIds(given), { n: 2n, user: 'ann' });
    assert.deepEqual([child.trace_id, child.parent_id], ['req "17"', given.span_id]);
    assert.match(sync.logged, /^[\da-f]{32}$/);
    assert.equal(sync.trace_id, sync.logged);
  });
});

test('keep_tree keeps a request with all its children, and no others', async (t) => {
  const daemon = await startConfigured(t, { rules: [{ keep_tree: "name == 'wanted'" }] });
  const main = ({ span, instant }, { sleep }) => {
    const serve = (name) =>
      span(name, async () => {
        for (let i = 0; i < 1500; i++) span(`early ${name}`, () => {});
        await span(`late ${name}`, () => sleep(1));
        instant(`mark ${name}`);
      });
    return Promise.all([serve('wanted'), serve('other')]);
  };
  await new Program(t, daemon.address, main).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    const early = Array(1500).fill('>early wanted');
    assert.deepEqual(tree(slices), ['wanted', ...early, '>late wanted', '>mark wanted']);
  });
});

test('a hung span shows while it is still open', async (t) => {
  const daemon = await startDaemon(t);
  const service = new Program(t, daemon.address, ({ span }, { inputEnded }) =>
    span('request', () => span('hung', { on: 'input' }, inputEnded)),
  );
  const hasHung = ({ perfetto }) => fs.readFileSync(perfetto).includes('hung');
  await daemon.until(() => {
    daemon.process.kill('SIGUSR1');
    return daemon.segments().some(hasHung);
  }, 'a file with the span');
  await service.exit();
  await inPerfetto(t, await daemon.stop(), (...traces) => {
    const pieces = traces.flatMap(({ slices }) => slices).filter(({ name }) => name === 'hung');
    assert.deepEqual([pieces[0].args.on, pieces[0].args['traced.continues']], ['input', true]);
    const { args } = pieces.at(-1);
    assert.deepEqual([args['traced.continued'], args['traced.continues']], [true, undefined]);
    const root = traces[0].slices.find(({ name }) => name === 'request');
    assert.equal(pieces[0].args.parent_id, root.args.span_id);
    assert.ok(pieces[0].dur >= 500_000_000n, 'it is drawn for as long as it has hung');
  });
});

test('what is buffered or open arrives after an uncaught exception, and after exit()', async (t) => {
  const daemon = await startDaemon(t);
  const crash = ({ span }) => {
    span('before the crash', () => {});
    span('open at the crash', () => new Promise(() => {}));
    throw new TypeError('fatal');
  };
  const crashed = await new Program(t, daemon.address, crash).ended;
  assert.equal(crashed.status, 1);
  assert.match(crashed.stderr, /TypeError: fatal/);
  const leave = ({ span, instant }) => {
    process.on('exit', () => instant('in an exit handler'));
    span('open at exit', () => span('before exit', () => {}) ?? process.exit(3));
  };
  assert.equal((await new Program(t, daemon.address, leave).ended).status, 3);

  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    assert.deepEqual(names(slices), [
      ...['before the crash', 'open at the crash', 'uncaught exception'],
      ...['open at exit', 'before exit', 'in an exit handler'],
    ]);
    assert.deepEqual(named(slices, 'uncaught exception').args, { error: 'TypeError' });
  });
});

test("the event loop's delay and GC pauses are recorded", async (t) => {
  const main = async ({ span, traceRuntime }, { sleep }) => {
    traceRuntime({ intervalMs: 20 });
    for (let i = 0; i < 3; i++) {
      await sleep(35);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60);
    }
    span('collect', () => globalThis.gc());
    for (let i = 0; i < 5; i++) await sleep(20);
  };
  const outputs = await traceOf(t, main, { flags: ['--expose-gc'] });
  await inPerfetto(t, outputs, ({ slices, counters }) => {
    const pauses = slices.filter(({ cat }) => cat === 'gc');
    assert.ok(tree(pauses).includes('>major GC'), tree(slices).join());
    assert.ok(counters().some(({ name, value }) => /delay.*max_ms/.test(name) && value >= 50));
  });
});

test('a worker is a thread of the same process, over TCP too', async (t) => {
  const daemon = await startDaemon(t, { listen: [ANY_TCP_PORT] });
  const main = async ({ span, stats }, { require, sleep }) => {
    const { Worker, isMainThread } = require('node:worker_threads');
    if (isMainThread) new Worker(process.argv[1]);
    span(isMainThread ? 'in main' : 'in worker', () => {});
    while (stats().bufferedBytes) await sleep(10);
  };
  await new Program(t, daemon.address, main).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) => {
    const [inMain, inWorker] = ['in main', 'in worker'].map((name) => named(slices, name));
    assert.deepEqual([inWorker.pid, inWorker.process], [inMain.pid, 'program']);
    assert.equal(inWorker.thread, 'worker 1');
  });
});

test('a span lasts until its thenable settles, and does not start a lazy one', async (t) => {
  const outputs = await traceOf(t, async ({ span }, { require, sleep }) => {
    const assert = require('node:assert/strict');
    let runs = 0;
    class Query {
      then(onValue, onError) {
        runs++;
        return sleep(30)
          .then(() => (this.fails ? Promise.reject(new RangeError()) : 'rows'))
          .then(onValue, onError);
      }
    }
    const [query, lazy] = [new Query(), new Query()];
    assert.equal(await span('outer', () => span('awaited', () => query)), 'rows');
    const failing = span('fails', () => Object.assign(new Query(), { fails: true }));
    await assert.rejects(failing.then(assert.fail), RangeError);
    span('never awaited', () => lazy);
    await sleep(30);
    span('later', () => {});
    assert.deepEqual([runs, Reflect.ownKeys(query), Reflect.ownKeys(lazy)], [2, [], []]);
  });
  await inPerfetto(t, outputs, ({ slices }) => {
    for (const name of ['outer', 'awaited', 'fails']) {
      assert.ok(named(slices, name).dur > 25_000_000n, name);
    }
    assert.deepEqual(withoutIds(named(slices, 'fails').args), { error: 'RangeError' });
    assert.ok(endOf(named(slices, 'never awaited')) < named(slices, 'later').ts - 25_000_000n);
  });
});

test("requests are recorded once where another library has wrapped the server's emit", async (t) => {
  const outputs = await traceOf(t, async ({ traceHttp }, { require }) => {
    const { createServer, get, Server } = require('node:http');
    const { emit } = Server.prototype;
    Server.prototype.emit = function (...args) {
      return emit.apply(this, args);
    };
    traceHttp();
    const server = createServer((_, response) => response.end()).listen(0, '127.0.0.1', () =>
      get({ host: '127.0.0.1', port: server.address().port, agent: false }, () => server.close()),
    );
  });
  await inPerfetto(t, outputs, ({ slices }) => assert.deepEqual(names(slices), ['GET /']));
});
