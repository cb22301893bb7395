// Source maps in the daemon: deploys, memory, disks that hang, and whose files it reads.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertWithinBound } from './support/assertions.mjs';
import { startControlled } from './support/controlled.mjs';
import { ANY_TCP_PORT } from './support/daemon.mjs';
import { asInput } from './support/events.mjs';
import { collected, startFleet } from './support/fleet.mjs';
import { hangingDisk, needsHungDisk } from './support/hung-disk.mjs';
import { compile, deploy, labelsIn, ORIGINAL, profileEvents, SOURCE } from './support/mapped.mjs';
import { stats, unmapped, warningsIn } from './support/mapped.mjs';
import { asUser, NEEDS_OTHER_USER, publicDir } from './support/other-user.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { run } from './support/process.mjs';

const built = compile();

/** The functions in the file that the daemon writes next. */
async function written(daemon) {
  const files = await daemon.flush();
  return (await stats(files.find((file) => file.endsWith('.pftrace')))).labels;
}

async function writtenFor(daemon, frames, more) {
  await daemon.send(profileEvents(frames, more));
  return written(daemon);
}

test('names last through a deploy and a restart, in files and in the live spool', async (t) => {
  const dir = scratchDir();
  const app = deploy(built);
  let daemon = await startControlled(t, {}, dir);
  const live = async () => labelsIn(await daemon.ask('stats', '--json', '--last', '1h'));
  const now = () => ({ ts: Date.now() * 1000 });
  const sendNow = () => {
    const events = profileEvents(app.frames, now());
    const { cpuProfile } = events[0].args.data;
    cpuProfile.startTime += events[0].ts - 10_000;
    cpuProfile.endTime += events[0].ts - 10_000;
    return daemon.send(events);
  };

  await sendNow();
  assert.deepEqual(await live(), ORIGINAL);
  assert.deepEqual(await written(daemon), ORIGINAL);

  // The script is the same, so only the times of the files tell the two builds apart.
  const next = compile(`\n${SOURCE}`);
  assert.equal(next.code, built.code);
  deploy(next, { dir: app.dir });
  await daemon.stop();
  daemon = await startControlled(t, {}, dir);
  await sendNow();
  assert.deepEqual(await live(), ORIGINAL);
  assert.deepEqual(await written(daemon), ORIGINAL);
  assert.deepEqual(await writtenFor(daemon, app.frames, { pid: 2 }), [
    'checkout shop.ts:3',
    'refund shop.ts:5',
  ]);
  assert.deepEqual(
    await writtenFor(daemon, app.frames, { pid: process.pid }),
    unmapped(app.frames),
  );
  assert.match(warningsIn(daemon.stderr).join(), /^[^,]*newer than the process[^,]*$/);
});

test('a broken map gives one warning in all rotations', async (t) => {
  const { frames } = deploy({ ...built, map: '{"version": 3, "sour' });
  const daemon = await startControlled(t);
  for (const pid of [1, 1, 2]) {
    assert.deepEqual(await writtenFor(daemon, frames, { pid }), unmapped(frames));
  }
  await daemon.stop();
  assert.deepEqual(warningsIn(daemon.stderr), ['it is cut short']);
});

test('a map of 50 MB resolves within the memory bound, and is read once', async (t) => {
  const daemon = await startControlled(t);
  const bytesRead = () =>
    Number(/rchar: (\d+)/.exec(fs.readFileSync(`/proc/${daemon.process.pid}/io`, 'utf8'))[1]);
  const map = {
    ...built.map,
    mappings: `${'AAAA,'.repeat(5e6)}${built.map.mappings}`,
    sourcesContent: [`${SOURCE}//${'x'.repeat(25e6)}`],
  };
  for (const inline of [false, true]) {
    const { dir, frames } = deploy({ ...built, map }, { inline });
    const pid = 10 + inline;
    const before = bytesRead();
    await daemon.send(profileEvents(frames, { pid }));
    assert.ok(bytesRead() - before < 1e6, 'the receipt comes before the map is read');
    assert.deepEqual(await written(daemon), ORIGINAL);

    const after = bytesRead();
    assert.deepEqual(await writtenFor(daemon, frames, { pid }), ORIGINAL);
    assert.ok(after - before > 50e6 && bytesRead() - after < 1e6);
    fs.rmSync(dir, { recursive: true });
  }
  assertWithinBound(daemon.peakMiB());
});

test('a script on a disk that hangs holds up no other', needsHungDisk, async (t) => {
  const disk = await hangingDisk(t);
  const [stuck, fine] = [deploy(built, { dir: disk.dir }), deploy(built)];
  const daemon = await startControlled(t, {}, scratchDir(), { wrapper: disk.wrapper });
  const recover = await disk.hang();
  const frames = [...stuck.frames, ...fine.frames];
  const expected = [...unmapped(stuck.frames), ...ORIGINAL].sort();
  for (let i = 0; i < 2; i++) assert.deepEqual(await writtenFor(daemon, frames), expected);
  assert.deepEqual(warningsIn(daemon.stderr), ['its disk does not answer']);
  await recover();
});

test('a sender over TCP gets no file read', async (t) => {
  const { frames } = deploy(built);
  const daemon = await startControlled(t, { listen: [ANY_TCP_PORT] });
  assert.deepEqual(await writtenFor(daemon, frames), unmapped(frames));
});

test('no file is read that the sender could not read', NEEDS_OTHER_USER, async (t) => {
  const root = publicDir(t);
  const at = (name) => path.join(root, name);
  const address = `unix:${at('events.sock')}`;
  const daemon = await startControlled(t, { listen: [address] });
  fs.chmodSync(at('events.sock'), 0o666);
  fs.copyFileSync(TRACED, at('traced'));

  // Each case has a source of its own name, and all but the first two must stay unmapped.
  const cases = {
    open: () => {},
    linked: (dir) => {
      fs.renameSync(dir, `${dir}-1`);
      fs.symlinkSync('linked-1', dir);
    },
    script: (dir) => fs.chmodSync(`${dir}/app.js`, 0o640),
    map: (dir) => fs.chmodSync(`${dir}/app.js.map`, 0o600),
    directory: (dir) => fs.chmodSync(dir, 0o744),
    link: (dir) => {
      fs.mkdirSync(`${dir}/private`, 0o700);
      fs.renameSync(`${dir}/app.js.map`, `${dir}/private/map`);
      fs.symlinkSync(`${dir}/private/map`, `${dir}/app.js.map`);
    },
  };
  const frames = Object.entries(cases).map(([name, change]) => {
    fs.mkdirSync(at(name), 0o755);
    const app = deploy({ ...built, map: { ...built.map, sources: [name] } }, { dir: at(name) });
    change(at(name));
    return app.frames[0];
  });
  const mappedFor = async (wrapper) => {
    const [command, ...args] = [...wrapper, at('traced'), 'send', '--to', address];
    const sent = await run(command, args, { input: asInput(profileEvents(frames)), cwd: '/' });
    assert.equal(sent.status, 0, sent.stderr);
    return (await written(daemon)).flatMap((row) => /^checkout (\w+):/.exec(row)?.[1] ?? []);
  };
  assert.deepEqual(await mappedFor([]), Object.keys(cases).sort());
  assert.deepEqual(await mappedFor(asUser(4242)), ['linked', 'open']);
});

test('a host forwards original names, and a collector reads no map', async (t) => {
  const fleet = await startFleet(t);
  const known = deploy(built);
  const late = deploy(built);
  fs.renameSync(late.script, `${late.script}.new`);
  await fleet.host.send(profileEvents([...known.frames, ...late.frames]));
  await fleet.host.flush();
  fs.renameSync(`${late.script}.new`, late.script);
  const { labels } = await stats((await collected(fleet)).perfetto);
  assert.deepEqual(labels, [...unmapped(late.frames), ...ORIGINAL].sort());
});
