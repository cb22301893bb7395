// Logs that are handed over to the daemon cannot fill the disk, and no other file is touched.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { DAMAGES } from './support/damages.mjs';
import { completed, logLines, startObserved, stateDir, untilStatus } from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child } from './support/process.mjs';
import { assertSequences, eventLines, tickLines } from './support/sequences.mjs';
import { code, HEADER } from './support/v8-log.mjs';

const MIB = 1 << 20;
const COUNT = 2000;
const allocated = (file) => fs.statSync(file).blocks * 512;

/** The first COUNT of a sequence in over 16 MiB, which is when a part is punched out. */
function bulky(lines, name) {
  const filler =
    lines === tickLines ? `script-source,1,/a.js,${'x'.repeat(10_000)}` : ' '.repeat(10_000);
  const text = Array.from({ length: COUNT }, (_, n) => `${lines(name, n, n + 1)}${filler}\n`);
  // The head of a log stays, so the right name must come after it to depend on the saved code map.
  return text.join('').replace(HEADER, `${HEADER}${code('replaced', 0x1000)}${filler}\n`);
}

/** A directory of logs that are handed over, and one of logs that are only read. */
function logDirs() {
  const [owned, borrowed] = [scratchDir(), scratchDir()];
  const source = (dir) => ({ path: path.join(dir, '*.log'), clock: 'keep', owned: dir === owned });
  return { owned, borrowed, config: completed({ tail: [owned, borrowed].map(source) }) };
}

/** Makes a log, named as V8 does, that a process holds open until it is killed. */
async function liveLog(t, dir, text) {
  const script = 'exec 3>>"$0/isolate-0x5000-$$-v8.log"; echo open >&2; exec cat';
  const writer = new Child('sh', ['-c', script, dir]);
  t.after(() => writer.kill());
  await new Promise((resolve) => writer.process.stderr.once('data', resolve));
  const file = path.join(dir, `isolate-0x5000-${writer.process.pid}-v8.log`);
  fs.appendFileSync(file, text);
  return { file, writer };
}

/** Kills a daemon that has punched a live log, and appends ten more of its sequence. */
async function killAfterPunch(t, lines) {
  const { owned, config } = logDirs();
  const text = bulky(lines, 'a');
  const { file } = await liveLog(t, owned, text);
  const daemon = await startObserved(t, config);
  await untilStatus(daemon, (s) => s.tail.punched_bytes > 0 && s.events.received === COUNT);
  await daemon.rotate();
  await daemon.kill();
  assert.equal(fs.statSync(file).size, text.length, 'the writer keeps its place');
  assert.ok(allocated(file) < text.length - 15 * MIB, `${allocated(file)} bytes are left`);
  fs.appendFileSync(file, lines('a', COUNT, COUNT + 10));
  return config;
}

// Each spends most of its time waiting.
describe('owned logs', { concurrency: true }, () => {
  for (const [kind, lines] of Object.entries({ 'a v8.log': tickLines, NDJSON: eventLines })) {
    test(`what was read of ${kind} is punched out, and the next daemon goes on`, async (t) => {
      const daemon = await startObserved(t, await killAfterPunch(t, lines));
      await assertSequences(t, await daemon.stop(), { a: COUNT + 10 });
    });
  }

  test('a garbled code map costs names, but no tick, and is reported once', async (t) => {
    const config = await killAfterPunch(t, tickLines);
    const [saved] = fs.readdirSync(stateDir(config)).filter((name) => name.endsWith('.code'));
    DAMAGES.garbled(path.join(stateDir(config), saved));
    const daemon = await startObserved(t, config);
    await inPerfetto(t, await daemon.stop(), (...traces) => {
      const leaves = traces.flatMap((trace) => trace.samples()).map(({ leaf }) => leaf);
      assert.equal(leaves.length, COUNT + 10);
      assert.deepEqual([...new Set(leaves)], ['a', '(unknown)']);
    });
    assert.equal(logLines(daemon, /damaged/).length, 1, daemon.stderr);
  });

  test('a log that is not owned is spared when it is renamed between two daemons', async (t) => {
    const { borrowed, config } = logDirs();
    const { file, writer } = await liveLog(t, borrowed, tickLines('a', 0, 10));
    const first = await startObserved(t, config);
    await untilStatus(first, ({ events }) => events.received === 10);
    await first.stop();
    fs.appendFileSync(file, tickLines('a', 10, 20));
    await writer.kill();
    const renamed = `${file}.1`;
    fs.renameSync(file, renamed);
    fs.utimesSync(renamed, 1, 1);

    const second = await startObserved(t, config);
    await untilStatus(second, ({ events, tail }) => events.received === 10 && !tail.open);
    await assertSequences(t, await second.stop(), { a: 20 });
    assert.ok(fs.existsSync(renamed));
  });

  test('the log of a dead process is deleted once it is read, and no other file', async (t) => {
    const { owned, borrowed, config } = logDirs();
    const linked = await liveLog(t, owned, bulky(tickLines, 'linked'));
    fs.linkSync(linked.file, path.join(scratchDir(), 'second name'));
    const notOurs = await liveLog(t, borrowed, bulky(tickLines, 'borrowed'));
    const alive = await liveLog(t, owned, tickLines('alive', 0, 10));
    const others = {
      [path.join(owned, 'notes.log')]: 'This is no trace.\n'.repeat(MIB),
      [path.join(owned, 'unmatched.txt')]: tickLines('unmatched', 0, 10),
      [path.join(owned, 'shared.log')]: eventLines('shared', 0, 10),
      [path.join(borrowed, 'target')]: tickLines('target', 0, 10),
    };
    for (const [file, text] of Object.entries(others)) fs.writeFileSync(file, text);
    fs.symlinkSync(path.join(borrowed, 'target'), path.join(owned, 'symlink.log'));
    const spared = [linked.file, notOurs.file, alive.file, ...Object.keys(others)];
    const before = spared.map((file) => fs.readFileSync(file));

    const daemon = await startObserved(t, config);
    await untilStatus(daemon, ({ events }) => events.received >= 2 * COUNT + 20);
    for (const { writer } of [linked, notOurs]) await writer.kill();
    // The others have been dead for longer than the second of these by the time it goes.
    for (const [i, name] of ['first', 'second'].entries()) {
      const { file, writer } = await liveLog(t, owned, tickLines(name, 0, 10));
      await writer.kill();
      await untilStatus(daemon, ({ tail }) => tail.deleted_files > i);
      assert.ok(!fs.existsSync(file));
    }
    await daemon.kill();

    spared.forEach((file, i) => assert.ok(fs.readFileSync(file).equals(before[i]), file));
    const segments = await (await startObserved(t, config)).stop();
    const small = { alive: 10, shared: 10, first: 10, second: 10 };
    await assertSequences(t, segments, { linked: COUNT, borrowed: COUNT, ...small });
  });
});
