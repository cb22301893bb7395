// What hosts send through a broker is what a collector writes.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import {
  assertEachOnce,
  assertOutline,
  assertSameLines,
  named,
  names,
} from './support/assertions.mjs';
import { startControlled } from './support/controlled.mjs';
import { Daemon, newUnixAddress } from './support/daemon.mjs';
import { B, E, EPOCH_NS, event, numbered, onWallClock, processName, X } from './support/events.mjs';
import { assertSameTrace, collected, startFleet } from './support/fleet.mjs';
import {
  forwardAll,
  startCollector,
  startHost,
  startServer,
  untilDrained,
} from './support/nats.mjs';
import { logTo } from './support/node.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { randomTrace } from './support/random-trace.mjs';
import { Random, seeds } from './support/random.mjs';
import { recording } from './support/recordings.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { tick } from './support/v8-log.mjs';
import { v8Recording } from './support/v8-recordings.mjs';

const OWN_FILES = { outputs: [{ dir: 'out' }] };

/** Sends each list of events in a segment of its own. */
async function sendInSegments(host, ...segments) {
  for (const events of segments) {
    await host.send(onWallClock(events));
    await host.flush();
  }
}

test('two hosts are named on one timeline, and each event is written once', async (t) => {
  const server = await startServer(t);
  const start = async (out, ...flags) => {
    const daemon = new Daemon(t, flags, out, { cwd: scratchDir() });
    await daemon.untilListening();
    return daemon;
  };
  const out = path.join(scratchDir(), 'out');
  const collector = await start(out, '--listen', server.url, '--out', out);
  const shown = { alpha: 'alpha: api', beta: 'beta: api (pid 1)' };
  const sent = { alpha: numbered('a', 3000), beta: numbered('b', 2000) };
  for (const [name, events] of Object.entries(sent)) {
    const own = path.join(scratchDir(), 'out');
    const flags = ['--forward', server.url, '--host', name, '--out', own];
    const host = await start(own, '--listen', newUnixAddress(), ...flags);
    await host.send([processName('api'), ...onWallClock(events)]);
    await assertEachOnce(t, await host.stop(), events);
    await untilDrained(server);
  }

  const outputs = await collector.stopWithOneSegment();
  await inPerfetto(t, outputs, ({ slices }) => {
    assertSameLines(
      slices.map((s) => `${s.process} ${s.name} ${(s.ts - EPOCH_NS) / 1000n} ${s.depth}`),
      Object.entries(sent).flatMap(([host, all]) =>
        all.map((e) => `${shown[host]} ${e.name} ${e.ts} 0`),
      ),
    );
  });
  const threads = (await readSpeedscope(outputs)).ofKind('thread');
  assert.deepEqual(
    threads.map(({ name, slices }) => [/\w+: api/.exec(name)[0], slices.length]).sort(),
    [
      ['alpha: api', 3000],
      ['beta: api', 2000],
    ],
  );
});

test('hosts of one name stay apart, and only a global id joins their flows', async (t) => {
  const fleet = await startFleet(t);
  const twin = await startHost(t, fleet.server.url, { host: 'web' });
  const ids = { global: { id2: { global: 7 } }, local: { id2: { local: 7 } }, plain: { id: 7 } };
  const ends = (ph, start) =>
    Object.entries(ids).flatMap(([kind, id], i) => [
      X(`${kind} ${ph}`, start + 10 * i, 5),
      event(ph, kind, start + 10 * i + 1, { cat: 'rpc', bp: 'e', ...id }),
    ]);
  await sendInSegments(fleet.host, [processName('api'), ...ends('s', 0)]);
  await sendInSegments(twin, [processName('api'), ...ends('f', 2)]);

  await inPerfetto(t, await collected(fleet, twin), ({ slices, arrows }) => {
    assert.deepEqual(
      arrows().map(({ from, to }) => [from.name, to.name]),
      [['global s', 'global f']],
    );
    const [from, to] = ['global s', 'global f'].map((name) => named(slices, name));
    assert.notEqual(from.pid, to.pid);
    assert.deepEqual([from.process, to.process].sort(), ['web: api', 'web: api (pid 1)']);
  });
});

/** The host's own files are those of a single daemon. */
async function assertArrivesUnchanged(t, input, options) {
  const fleet = await startFleet(t, { host: OWN_FILES, ...options });
  await fleet.host.send(input);
  const outputs = await collected(fleet);
  await assertSameTrace(t, outputs, await fleet.host.stopWithOneSegment());
}

test('a slice as long as time allows arrives, and so does the rest of its batch', async (t) => {
  const fleet = await startFleet(t);
  const far = 4_000_000_000_000_000;
  await fleet.host.send([B('aeon', -far), E('aeon', far), X('usual', 0, 1)]);
  await forwardAll(fleet.host);
  await untilDrained(fleet.server);
  const { events } = await fleet.collector.report();
  assert.deepEqual([events.received, events.rejected], [3, 0]);
});

for (const seed of seeds(2)) {
  test(`a random trace arrives unchanged (seed ${seed})`, (t) =>
    assertArrivesUnchanged(t, randomTrace(new Random(seed)).events));

  test(`ties, overlaps and tangled flows arrive unchanged (seed ${seed})`, (t) => {
    const random = new Random(seed);
    const events = Array.from({ length: 600 }, (_, i) => {
      const [name, ts, dur] = [`s${i}`, random.between(0, 40), random.between(0, 3)];
      const on = { pid: random.between(1, 2), tid: random.between(1, 2), cat: 'c' };
      const id = random.between(1, 4);
      // Nothing tells the order of one flow's points at one time, so each has a time of its own.
      const [flow, at] = [{ ...on, id, bp: random.pick(['e', '']) }, ts + i / 1000];
      return random.pick([
        [X(name, ts, dur, on)],
        [X(name, at, dur, { ...on, bind_id: id, [random.pick(['flow_in', 'flow_out'])]: true })],
        [event('b', name, ts, { ...on, id }), event('e', name, ts + dur, { ...on, id })],
        [event('n', name, ts, { ...on, id })],
        [event('i', name, ts, { ...on, s: random.pick(['t', 'p', 'g']) })],
        ['c', 'd'].map((cat) => event(random.pick(['s', 't', 'f']), 'hop', at, { ...flow, cat })),
      ]);
    });
    return assertArrivesUnchanged(t, events.flat());
  });
}

for (const producer of ['cmake', 'node', 'chrome']) {
  test(`a recording of ${producer} arrives unchanged`, (t) => {
    const { lines } = recording(producer);
    return assertArrivesUnchanged(t, fs.readFileSync(lines, 'utf8').split('\n', 10_000).join('\n'));
  });
}

test('a recorded v8.log arrives unchanged', (t) =>
  assertArrivesUnchanged(t, Buffer.from(v8Recording('moves-node20.log').text(), 'latin1')));

test('a trace arrives unchanged through a broker that takes only small messages', (t) =>
  assertArrivesUnchanged(t, randomTrace(new Random(7)).events, { broker: 'max_payload: 2048' }));

test('native code is named on the host, from a binary that is then gone', async (t) => {
  const library = path.join(scratchDir(), 'libdemo.so');
  execFileSync('gcc', ['-shared', '-fPIC', '-xc', '-', '-o', library], {
    input: 'int work(int n) { return n + 1; }',
  });
  const offset = parseInt(/^(\w+) T work$/m.exec(execFileSync('nm', [library]))[1], 16);
  const log = path.join(scratchDir(), 'v8.log');
  execFileSync(process.execPath, ['--prof', ...logTo(log), '-e', '0'], {
    env: { ...process.env, LD_PRELOAD: library },
  });
  const head = fs.readFileSync(log, 'utf8').match(/^(v8-version|shared-library),.*\n/gm);
  const start = Number(head.find((line) => line.includes(library)).split(',')[2]);
  fs.writeFileSync(log, head.join('') + tick(100, [start + offset + 1]));

  const server = await startServer(t);
  const host = await startHost(t, server.url, { tail: [log] });
  await host.untilReceived(1);
  await forwardAll(host);
  fs.rmSync(library);
  const outputs = await collected({ server, host, collector: await startCollector(t, server.url) });
  await inPerfetto(t, outputs, ({ samples }) =>
    assert.deepEqual(
      samples().map(({ leaf }) => leaf),
      ['work'],
    ),
  );
});

const JOB = { cat: 'jobs', id: 1 };
const CUT_SLICES = [
  [
    B('outer', 0, { args: { first: 1 } }),
    B('same start', 0),
    B('twin', 0),
    event('b', 'job', 5, JOB),
    event('b', 'step', 5, JOB),
    X('early', 10, 10),
    event('C', 'heap', 15, { args: { bytes: 3 } }),
  ],
  [X('middle', 30, 10), E('twin', 50), E('same start', 50), B('again', 55), B('again', 55)],
  [X('late', 60, 10), E('again', 75), event('e', 'step', 77, JOB), E('again', 80)],
  [event('e', 'job', 90, JOB), B('caller', 92), B('callee', 92), X('up to the cut', 93, 2)],
  [E('callee', 95), E('caller', 95), E('outer', 100, { args: { last: 2 } })],
  [event('b', 'job', 110, JOB), X('up to the cut', 110, 5)],
  [event('e', 'job', 115, JOB), event('b', 'job', 115, JOB), X('up to the cut', 115, 5)],
  [event('e', 'job', 125, JOB)],
  [B('wrapper', 130), X('wrapped', 130, 5)],
  [E('wrapper', 135)],
];

test('slices that rotations cut on the host arrive whole', async (t) => {
  const fleet = await startFleet(t);
  const single = await startControlled(t);
  await sendInSegments(fleet.host, ...CUT_SLICES);
  await sendInSegments(single, CUT_SLICES.flat());
  await assertSameTrace(t, await collected(fleet), await single.stopWithOneSegment());
});

for (const seed of seeds(2)) {
  test(`a random forest that rotations cut arrives whole (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const stacks = [[], [], [], []];
    let ts = 0;
    const beginOrEnd = (stack, opens, name) => {
      const id = stacks.indexOf(stack);
      const ph = (id < 2 ? 'BE' : 'be')[opens ? 0 : 1];
      if (opens) stack.push(name);
      ts += random.pick([0, 0, 3]);
      const on = id < 2 ? { tid: id + 1 } : { id, cat: 'c' };
      return event(ph, opens ? name : stack.pop(), ts, { ...on, args: { [ph]: ts } });
    };
    const segments = Array.from({ length: 6 }, () =>
      Array.from({ length: 25 }, () => {
        const stack = random.pick(stacks);
        return beginOrEnd(
          stack,
          !stack.length || random.between(0, 4) < 3,
          random.pick(['a', 'b', 'c']),
        );
      }),
    );
    segments.push(stacks.flatMap((stack) => [...stack].map(() => beginOrEnd(stack, false))));

    const fleet = await startFleet(t);
    const single = await startControlled(t);
    await sendInSegments(fleet.host, ...segments);
    await sendInSegments(single, segments.flat());
    await assertSameTrace(t, await collected(fleet), await single.stopWithOneSegment());
  });
}

test('a slice that both the host and the collector cut adds up', async (t) => {
  const fleet = await startFleet(t);
  await sendInSegments(fleet.host, [B('call', 0), event('b', 'job', 0, JOB), X('early', 10, 10)]);
  await forwardAll(fleet.host);
  await untilDrained(fleet.server);
  await fleet.collector.flush();
  await sendInSegments(
    fleet.host,
    [X('late', 30, 10)],
    [E('call', 50), event('e', 'job', 60, JOB)],
  );
  await forwardAll(fleet.host);
  await untilDrained(fleet.server);

  const [first, second] = await fleet.collector.stop();
  await assertOutline(t, first, ['call 0 20', 'job 0 20', '>early 10 10'], EPOCH_NS);
  await assertOutline(t, second, ['call 20 30', 'job 20 40', '>late 30 10'], EPOCH_NS);
});

test('a cut slice that rules keep arrives whole, and one that they drop leaves nothing', async (t) => {
  const rules = [{ drop: "name == 'noise' or dur < 25us" }];
  const fleet = await startFleet(t, { host: { forward: { rules } } });
  await sendInSegments(
    fleet.host,
    [B('slow', 0), B('noise', 1), B('brief', 2), X('tick', 3, 1)],
    [E('brief', 6), X('long', 10, 30)],
    [X('tick', 50, 1)],
    [E('noise', 90), E('slow', 100)],
  );
  await assertOutline(t, await collected(fleet), ['slow 0 100', '>long 10 30'], EPOCH_NS);
});

test("the host's rules and redaction come before the wire, the collector's after", async (t) => {
  const server = await startServer(t);
  const host = await startHost(t, server.url, {
    host: 'web',
    ...OWN_FILES,
    rules: [{ redact: ['ssn'] }, { drop: "name == 'nowhere'" }],
    forward: { rules: [{ drop: "name == 'at home'" }] },
  });
  const args = { ssn: '078-05-1120', user: { email: 'a@example.com', id: 5 }, note: 'is sk_12' };
  await sendInSegments(host, [
    X('nowhere', 0, 1),
    X('at home', 2, 1),
    X('on the wire', 4, 1),
    X('GET /sk_34', 6, 1, { args }),
  ]);
  await forwardAll(host);
  await assertOutline(
    t,
    host.segments()[0],
    ['at home 2 1', 'on the wire 4 1', 'GET /sk_34 6 1'],
    EPOCH_NS,
  );

  const messages = await server.messages();
  const collect = async (rules) => {
    const collector = await startCollector(t, server.url, { rules });
    return collected({ server, host, collector });
  };
  const asSent = await collect([]);
  for (const { subject, data } of messages) await server.publish(subject, data);
  const redacted = await collect([
    { redact: ['args.user.email', { pattern: 'sk_\\w+' }] },
    { drop: "name == 'on the wire' and source == 'web'" },
  ]);
  await inPerfetto(t, [asSent, redacted], (wire, { slices }) => {
    const hidden = '[redacted]';
    const onWire = { ssn: hidden, 'user.email': 'a@example.com', 'user.id': 5n, note: 'is sk_12' };
    assert.deepEqual(names(wire.slices), ['on the wire', 'GET /sk_34']);
    assert.deepEqual(wire.slices[1].args, onWire);
    assert.deepEqual(names(slices), [`GET /${hidden}`]);
    assert.deepEqual(slices[0].args, { ...onWire, 'user.email': hidden, note: `is ${hidden}` });
  });
});

test('an event that no message can hold loses its args, and is counted', async (t) => {
  const fleet = await startFleet(t);
  const noise = randomBytes(1536 * 1024).toString('base64');
  const plain = 'a'.repeat(noise.length);
  await sendInSegments(fleet.host, [
    X('before', 0, 1, { args: { n: 1 } }),
    X('noise', 2, 1, { args: { noise } }),
    X('plain', 4, 1, { args: { plain } }),
  ]);
  await inPerfetto(t, await collected(fleet), ({ slices }) => {
    assert.deepEqual(names(slices), ['before', 'noise', 'plain']);
    assert.deepEqual(slices[0].args, { n: 1n });
    assert.deepEqual(slices[1].args, {});
    assert.ok(slices[2].args.plain === plain);
  });
  assert.deepEqual((await fleet.host.report()).reasons.altered, { args_cut: 1 });
});
