// Whenever the daemon dies, the next one finishes its work: no event is lost, and none repeated.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { startConfigured } from './support/configured.mjs';
import { startControlled } from './support/controlled.mjs';
import { numbered } from './support/events.mjs';
import { assertNames } from './support/fleet.mjs';
import { killRepeatedly } from './support/kills.mjs';
import {
  completed,
  flushed,
  launch,
  logLines,
  startObserved,
  stateDir,
  untilStatus,
} from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { seeds } from './support/random.mjs';
import { connect } from './support/sender.mjs';
import { assertSequences, audit, eventLines, sendSequence } from './support/sequences.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

test('the checker finds a gap, a short end, a repeat and what was never sent', () => {
  const faults = (times, length) => audit(new Map([['a', times]]), { a: length }).faults;
  assert.deepEqual(faults([1, 1, 1], 3), []);
  assert.deepEqual(faults([1, 1], [0, 3]), []);
  assert.deepEqual(faults([1, 0, 1], [0, 3]), ['a: 1 lost from 1']);
  assert.deepEqual(faults([1, 1], 3), ['a: 1 lost from 2']);
  assert.deepEqual(faults([1, 2, 1], 3), ['a: 1 repeated from 1']);
  assert.deepEqual(faults([1, 1, 1], 2), ['a: 1 invented from 2']);
});

for (const seed of seeds(1)) {
  test(`20 kills under load lose and repeat nothing (seed ${seed})`, async (t) => {
    const { segments, expected } = await killRepeatedly(t, { seed, kills: 20 });
    await assertSequences(t, segments, expected);
    for (const segment of segments) await readSpeedscope(segment);
  });
}

test('an event reaches the spool although nobody asks for a receipt', async (t) => {
  const daemon = await startObserved(t);
  await (await connect(daemon.address)).write(eventLines('unanswered', 0, 100));
  await untilStatus(daemon, ({ events }) => events.received === 100);
  const dir = stateDir(daemon.config);
  const holdsThem = (name) =>
    name.endsWith('.segment') && fs.readFileSync(path.join(dir, name)).includes('unanswered');
  await daemon.until(() => fs.readdirSync(dir).some(holdsThem), 'the write to the spool');
  await daemon.kill();

  const next = await startObserved(t, daemon.config);
  const { events } = await flushed(next);
  assert.deepEqual(events, { received: 100, rejected: 0, filtered: 0, pending: 0, written: 100 });
  await assertSequences(t, await next.stop(), { unanswered: 100 });
});

test('a start with another --out finishes the spool that a crash left', async (t) => {
  const [cwd, events] = [scratchDir(), numbered('e', 10)];
  const startElsewhere = async (config = {}) => {
    const daemon = await startConfigured(t, config, { cwd, args: ['--out', 'other'] });
    await daemon.stop();
    return daemon.stderr;
  };
  const first = await startConfigured(t, {}, { cwd });
  await first.send(events);
  assert.doesNotMatch(await startElsewhere(), /\.state/, 'one that is in use is left alone');
  await first.kill();

  const otherOutputs = { outputs: [{ dir: 'out' }, { dir: 'more' }] };
  assert.match(await startElsewhere(otherOutputs), /out\/\.state holds events/);
  assert.deepEqual(first.files(), []);
  await startElsewhere();
  await assertNames(first.segments()[0], events);
  assert.doesNotMatch(await startElsewhere(), /\.state/);
});

test('a crash after a reload has changed the first output loses nothing', async (t) => {
  const [moved, events] = [{ outputs: [{ dir: 'moved' }] }, numbered('e', 10)];
  const first = await startControlled(t);
  await first.reloadWith(moved);
  await first.send(events);
  await first.kill();
  const second = await startControlled(t, moved, first.dir);
  await assertNames(await second.stopWithOneSegment(), events);
});

test("a reload that is taken back leaves the spool to the daemon's own restart", async (t) => {
  const [moved, events] = [{ outputs: [{ dir: 'moved' }] }, numbered('e', 10)];
  const first = await startControlled(t);
  await first.reloadWith(moved);
  await first.reloadWith({});
  await first.send(events);
  await first.kill();
  await (await startControlled(t, moved, first.dir)).stop();
  const second = await startControlled(t, {}, first.dir);
  await assertNames(await second.stopWithOneSegment(), events);
});

for (const format of ['perfetto', 'speedscope']) {
  test(`a crash that left out the ${format} file is made good with the same pair`, async (t) => {
    const daemon = await startObserved(t);
    await sendSequence(daemon, 'a', 1000);
    await daemon.kill();
    const [state, saved] = [stateDir(daemon.config), scratchDir()];
    fs.cpSync(state, saved, { recursive: true });

    const recover = async () => (await startObserved(t, daemon.config)).stopWithOneSegment();
    const contents = (pair) => Object.values(pair).map((file) => [file, fs.readFileSync(file)]);
    const pair = await recover();
    const before = contents(pair);
    fs.rmSync(pair[format]);
    fs.rmSync(state, { recursive: true });
    fs.cpSync(saved, state, { recursive: true });
    assert.deepEqual(contents(await recover()), before);
  });
}

const SLOW_COUNT = 200_000;

/** Leaves a spool whose first segment takes a while to finish, and resolves to its configuration. */
async function leaveSlowSegment(t) {
  const outputs = [{ dir: path.join(scratchDir(), 'out'), compress: true }];
  const daemon = await startObserved(t, completed({ outputs }));
  await sendSequence(daemon, 'slow', SLOW_COUNT);
  await daemon.kill();
  return daemon.config;
}

/** Starts a daemon, and ends it with `signal` while it writes a file under a hidden name. */
async function interruptRecovery(t, config, signal) {
  const temporaryFiles = () =>
    fs.readdirSync(config.outputs[0].dir).filter((name) => /^\.\d/.test(name));
  const wrapper = ['prlimit', '--core=0'];
  const daemon = launch(t, config, { wrapper });
  await daemon.untilListening(); // By now it has removed the temporary files of the last one.
  await daemon.until(() => temporaryFiles().length > 0, 'a temporary file');
  daemon.process.kill(signal);
  assert.equal((await daemon.ended).status, signal);
  assert.deepEqual(daemon.files(), []);
}

test('a segment whose recovery faults twice is set aside, and the daemon goes on', async (t) => {
  const config = await leaveSlowSegment(t);
  for (const signal of ['SIGSEGV', 'SIGBUS']) await interruptRecovery(t, config, signal);

  const daemon = await startObserved(t, { ...config, outputs: [{ dir: config.outputs[0].dir }] });
  await sendSequence(daemon, 'later', 10);
  await assertSequences(t, await daemon.stop(), { later: 10 });
  assert.equal(logLines(daemon, /set aside/).length, 1, daemon.stderr);
  const aside = fs.statSync(path.join(stateDir(config), '000001.segment.damaged'));
  assert.ok(aside.size > SLOW_COUNT, 'its events are kept');
});

test('kills during recovery, and a single fault, set nothing aside', async (t) => {
  const config = await leaveSlowSegment(t);
  for (const signal of ['SIGKILL', 'SIGFPE', 'SIGKILL']) await interruptRecovery(t, config, signal);

  const daemon = await startObserved(t, { ...config, outputs: [{ dir: config.outputs[0].dir }] });
  await assertSequences(t, await daemon.stop(), { slow: SLOW_COUNT });
});
