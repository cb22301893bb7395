// A Node service's spans lie over its own samples.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import test from 'node:test';
import { text } from 'node:stream/consumers';
import { named } from './support/assertions.mjs';
import { Program, traceOf } from './support/client.mjs';
import { startConfigured } from './support/configured.mjs';
import { newUnixAddress, tailedDir } from './support/daemon.mjs';
import { AS_PID_1, noNamespaces } from './support/pid-namespace.mjs';
import { logTo, NODES } from './support/node.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

/** The samples in function `name` are of the thread of the span `name`, and most lie within it. */
function assertUnderSpan({ slices, samples }, name) {
  const span = named(slices, name);
  const work = samples().filter(({ frames }) => frames.includes(name));
  const place = ({ process, pid, tid }) => `${process} ${pid}/${tid}`;
  assert.deepEqual(new Set(work.map(place)), new Set([place(span)]));
  const within = work.filter(({ ts }) => span.ts <= ts && ts <= span.ts + span.dur);
  assert.ok(within.length > work.length / 2, `${within.length} of ${work.length} within ${name}`);
  return span;
}

for (const { file: node, version } of NODES) {
  test(`Node ${version}: profile.start() streams samples until stop()`, async (t) => {
    const main = async ({ span, profile }, { sleep }) => {
      const spin = () => {
        for (const end = performance.now() + 100; performance.now() < end;);
      };
      const work = {
        first: () => spin(),
        second: () => spin(),
        unseen: () => spin(),
        third: () => spin(),
      };
      profile.start();
      span('first', work.first);
      await sleep(1000);
      span('second', work.second);
      profile.stop();
      span('unseen', work.unseen);
      profile.start({ intervalUs: 500 });
      span('third', work.third);
    };
    const outputs = await traceOf(t, main, { node });
    await inPerfetto(t, outputs, (trace) => {
      for (const name of ['first', 'second', 'third']) assertUnderSpan(trace, name);
      assert.ok(!trace.samples().some(({ frames }) => frames.includes('unseen')));
      assert.ok(!trace.samples().some(({ leaf }) => leaf === '(idle)'));
      assert.equal(trace.lost, 0);
    });
    const { calls } = await readSpeedscope(outputs);
    assert.ok(calls.some(({ name }) => name === 'second'));
  });
}

test("keep_tree keeps a span's own samples, and not a timer's that ran meanwhile", async (t) => {
  const daemon = await startConfigured(t, { rules: [{ keep_tree: "name == 'wanted'" }] });
  const main = async ({ span, profile }, { sleep }) => {
    const spin = () => {
      for (const end = performance.now() + 60; performance.now() < end;);
    };
    const work = { inSync: () => spin(), inAsync: () => spin(), inTimer: () => spin() };
    profile.start();
    span('wanted', work.inSync);
    setTimeout(work.inTimer, 1);
    await span('wanted', () => sleep(20).then(work.inAsync));
  };
  await new Program(t, daemon.address, main).exit();
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ samples }) => {
    const count = (name) => samples().filter(({ frames }) => frames.includes(name)).length;
    assert.ok(count('inSync') > 1 && count('inAsync') > 1);
    assert.ok(count('inTimer') <= 1);
  });
});

test('a profile too large for one event is sent in pieces', async (t) => {
  const outputs = await traceOf(t, async ({ configure, span, profile, stats }, { sleep }) => {
    // Each path through these is a node of the profile, with a name of a kilobyte.
    const [a, b] = ['a', 'b'].map((letter) => letter.repeat(1000));
    const body = `{ return n ? (Math.random() < 0.5 ? ${a} : ${b})(n - 1) : Math.random(); }`;
    const branch = new Function(`function ${a}(n) ${body} function ${b}(n) ${body} return ${a}`)();
    const wide = () => {
      const start = process.cpuUsage();
      while (process.cpuUsage(start).user < 100_000) for (let i = 0; i < 100; i++) branch(100);
    };
    configure({ bufferBytes: 2 ** 28 });
    profile.start({ intervalUs: 500 });
    span('wide', wide);
    profile.stop();
    while (stats().bufferedBytes) await sleep(5);
  });
  await inPerfetto(t, outputs, (trace) => {
    assertUnderSpan(trace, 'wide');
    assert.equal(trace.lost, 0);
  });
});

/** Works in a span and a function that are both named after the process's title. */
function namedService({ configure, span }) {
  const name = process.title;
  configure({ name: `${name} service` });
  const spin = 'for (const end = performance.now() + 300; performance.now() < end; );';
  span(name, { pid: process.pid }, new Function(`return function ${name}() { ${spin} }`)());
}

test('two services that are both pid 1 stay apart', { skip: noNamespaces }, async (t) => {
  const logs = tailedDir(t);
  const daemon = await logs.start();
  const titles = ['alpha', 'beta'];
  await Promise.all(
    titles.map((title) => {
      const flags = ['--prof', `--title=${title}`, ...logTo(logs.file(`${title}.log`))];
      return new Program(t, daemon.address, namedService, { flags, wrapper: AS_PID_1 }).exit();
    }),
  );
  await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
    const spans = titles.map((title) => assertUnderSpan(trace, title));
    assert.deepEqual(
      spans.map(({ args }) => args.pid),
      [1n, 1n],
    );
    assert.notEqual(spans[0].pid, spans[1].pid);
    titles.forEach((title, i) => assert.match(spans[i].process, RegExp(`^${title} service`)));
  });
});

test("with --prof, a connection starts by naming the main isolate's log", async (t) => {
  const logs = tailedDir(t);
  const address = newUnixAddress();
  const server = net.createServer().listen(address.slice('unix:'.length));
  t.after(() => server.close());
  const received = new Promise((resolve) => server.on('connection', (s) => resolve(text(s))));

  const flags = ['--prof', `--logfile=${logs.file('app-%p.log')}`];
  await new Program(t, address, ({ instant }) => instant('hello'), { flags }).exit();
  const [log] = fs.readdirSync(logs.dir);
  assert.deepEqual(JSON.parse((await received).split('\n')[0]), {
    ph: 'M',
    name: 'v8_log',
    args: { inode: fs.statSync(logs.file(log)).ino },
  });
});
