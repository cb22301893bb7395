// Changing the configuration of a running daemon.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { assertEachOnce, names } from './support/assertions.mjs';
import { segmentsIn } from './support/configured.mjs';
import { startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT, newUnixAddress } from './support/daemon.mjs';
import { B, E, ndjson, numbered, onWallClock, X } from './support/events.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { connect, send } from './support/sender.mjs';

const DROP_NOISE = { rules: [{ drop: "name ~ '^noise'" }] };

test('fifty reloads under load, and one that is invalid, lose no event', async (t) => {
  const log = scratchFile('', 'events.log');
  const listen = [newUnixAddress(), ANY_TCP_PORT];
  const daemon = await startControlled(t, { listen, tail: [log] });
  const sent = [];
  let reloading = true;

  /** Cuts each batch in two, so that reloads fall inside events. */
  async function load(prefix, write) {
    let count = 0;
    for (; reloading; await sleep(2)) {
      const events = Array.from({ length: 25 }, () => X(`${prefix}${count}`, 2 * count++, 1));
      const text = ndjson(onWallClock(events));
      sent.push(...events);
      await write(text.slice(0, 100), text.slice(100));
    }
    return count;
  }
  const inTwoSteps = (write) => async (head, rest) => {
    await write(head);
    await sleep(1);
    await write(rest);
  };
  async function stream(address, i) {
    const connection = await connect(address);
    const received = await load(`stream${i}_`, inTwoSteps(connection.write));
    assert.deepEqual(await connection.finish(), { received, rejected: 0 });
  }
  const loads = Promise.all([
    ...daemon.addresses.map(stream),
    load('brief', (...parts) => daemon.send(parts.join(''))),
    load(
      'tailed',
      inTwoSteps((text) => fs.appendFileSync(log, text)),
    ),
  ]);

  try {
    for (let i = 0; i < 50; i++) {
      if (i === 25) {
        daemon.configure({ rules: [{ drop: 'dur <' }] });
        assert.equal((await daemon.tryTo('reload')).status, 1);
      }
      const before = sent.length;
      await daemon.until(() => sent.length > before, 'more load');
      await daemon.reloadWith({ rules: [{ drop: `name == 'absent${i}'` }] });
    }
  } finally {
    reloading = false;
  }
  await loads;
  await daemon.untilReceived(sent.length);
  await daemon.flush();

  const { events, reloads } = await daemon.report();
  t.diagnostic(`${sent.length} events in ${daemon.segments().length} segments`);
  assert.deepEqual([reloads, events.written], [50, sent.length]);
  await assertEachOnce(t, await daemon.stop(), sent);
});

for (const how of ['reload', 'SIGHUP']) {
  test(`${how}: new rules apply to what arrives afterwards, on the same connection`, async (t) => {
    const daemon = await startControlled(t);
    const connection = await connect(daemon.address);
    await connection.write([X('noise before', 0, 1)]);
    await daemon.untilReceived(1);

    daemon.configure(DROP_NOISE);
    if (how === 'reload') await daemon.ask('reload');
    else daemon.process.kill(how);
    await daemon.until(() => daemon.stderr.includes('reloaded'), 'the reload');

    await connection.write([X('noise after', 2, 1), X('signal', 4, 1)]);
    assert.deepEqual(await connection.finish(), { received: 3, rejected: 0 });
    await assertEachOnce(t, await daemon.stop(), [{ name: 'noise before' }, { name: 'signal' }]);
  });
}

test('a slice that is open goes on, and its pieces add up', async (t) => {
  const daemon = await startControlled(t);
  const connection = await connect(daemon.address);
  await connection.write(onWallClock([B('long', 0), X('inner', 10, 20)]));
  await daemon.untilReceived(2);
  await daemon.reloadWith(DROP_NOISE);
  await connection.write(onWallClock([E('long', 100)]));
  await connection.finish();

  await inPerfetto(t, await daemon.stop(), (...traces) => {
    const pieces = traces.flatMap(({ slices }) => slices).filter(({ name }) => name === 'long');
    assert.equal(
      pieces.reduce((sum, { dur }) => sum + dur, 0n),
      100_000n,
    );
    assert.ok(!pieces.at(-1).args['traced.continues']);
  });
});

test('a bad configuration changes nothing, and the message says what is wrong', async (t) => {
  const daemon = await startControlled(t, DROP_NOISE);
  const taken = (await startControlled(t)).address;
  const unused = newUnixAddress();
  const cases = [
    ['{"listen": [', /traced\.json/],
    [{ rules: [], rotat: {} }, /rotat.*rotate/],
    [{ rules: [{ drop: 'dur <' }] }, /dur </],
    [{ rules: [], listen: [unused, taken] }, /already in use/],
    [{ rules: [], metrics: taken }, /already in use/],
    [{ rules: [], outputs: [{ dir: path.join(scratchFile(''), 'out') }] }, /cannot write/],
  ];
  for (const [changes, message] of cases) {
    daemon.configure(changes);
    const { status, stderr } = await daemon.tryTo('reload');
    assert.equal(status, 1);
    assert.match(stderr, message);
  }
  fs.rmSync(daemon.file);
  daemon.process.kill('SIGHUP');
  await daemon.until(() => daemon.stderr.includes('No such file'), 'the complaint');

  const { reloads, errors } = await daemon.report();
  assert.equal(reloads, 0);
  assert.match(errors.at(-1).text, /old configuration stays/);
  await assert.rejects(connect(unused));
  await daemon.send([X('noise', 0, 1), X('signal', 2, 1)]);
  await assertEachOnce(t, await daemon.stop(), [{ name: 'signal' }]);
});

test('listeners come and go, and a connection outlives its listener', async (t) => {
  const daemon = await startControlled(t);
  const [old, fresh] = [daemon.address, newUnixAddress()];
  const connection = await connect(old);
  await connection.write([X('before', 0, 1)]);
  await daemon.untilReceived(1);
  await daemon.reloadWith({ listen: [fresh] });

  await assert.rejects(connect(old));
  await send(fresh, [X('fresh', 2, 1)]);
  await connection.write([X('after', 4, 1)]);
  await connection.finish();
  const expected = ['before', 'fresh', 'after'].map((name) => ({ name }));
  await assertEachOnce(t, await daemon.stop(), expected);
});

test('an output has what arrived while it was configured', async (t) => {
  const daemon = await startControlled(t, { state: 'state' });
  const [first, second, third] = ['a', 'b', 'c'].map((prefix) => numbered(prefix, 3));
  await daemon.send(first);
  await daemon.reloadWith({ outputs: [{ dir: 'new' }, { dir: 'out' }] });
  await daemon.send(second);
  await daemon.reloadWith({ outputs: [{ dir: 'new' }] });
  await daemon.send(third);
  await assertEachOnce(t, await daemon.stop(), [...first, ...second]);
  await assertEachOnce(t, segmentsIn(daemon, path.join(daemon.dir, 'new')), [...second, ...third]);
});

test('tailed patterns come and go, and no line is read twice', async (t) => {
  const dir = scratchDir();
  const [kept, removed, added] = ['kept', 'removed', 'added'].map((name) => path.join(dir, name));
  const append = (suffix) =>
    [kept, removed, added].forEach((file) =>
      fs.appendFileSync(file, ndjson([X(path.basename(file) + suffix, suffix, 1)])),
    );
  const daemon = await startControlled(t, { tail: [kept, removed] });
  append(1);
  await daemon.untilReceived(2);
  await daemon.reloadWith({ tail: [added, kept] });
  append(2);
  await inPerfetto(t, await daemon.stop(), (...traces) => {
    const found = names(traces.flatMap(({ slices }) => slices));
    assert.deepEqual(found.sort(), ['added1', 'added2', 'kept1', 'kept2', 'removed1']);
  });
});

test('a shorter rotation takes effect at once', async (t) => {
  const daemon = await startControlled(t, { rotate: { every: '1h' } });
  await daemon.reloadWith({ rotate: { every: '200ms' } });
  await daemon.send([X('a', 0, 1)]);
  await daemon.untilSegments(1);
  await assertEachOnce(t, daemon.segments(), [{ name: 'a' }]);
});
