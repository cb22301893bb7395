// Each line is read once when a log is copied, truncated, replaced, moved or mounted again.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test, { describe } from 'node:test';
import { gzipSync } from 'node:zlib';
import {
  completed,
  flushed,
  logLines,
  reasonsOf,
  startObserved,
  untilStatus,
} from './support/observed.mjs';
import { scratchDir } from './support/paths.mjs';
import { assertSequences, eventLines, tickLines } from './support/sequences.mjs';
import { unseen, watchedDir } from './support/tailing.mjs';

const A = (from, to) => eventLines('a', from, to);

/** A daemon that has read `text`, which is in `app.log`. */
async function afterReading(t, glob, text) {
  const logs = watchedDir(t, glob);
  const log = logs.file('app.log');
  fs.writeFileSync(log, text);
  const daemon = await logs.start();
  await flushed(daemon);
  return { logs, log, daemon };
}

function copyTruncate(log, copy = `${log}.1`) {
  fs.copyFileSync(log, copy);
  fs.truncateSync(log);
}

/** As rsync does. */
function replace(log, text) {
  const hidden = path.join(path.dirname(log), '.next');
  fs.writeFileSync(hidden, text);
  fs.renameSync(hidden, log);
}

async function assertAllOnce(t, daemon, expected) {
  assert.equal(reasonsOf(await flushed(daemon)).log_lost ?? 0, 0);
  await assertSequences(t, await daemon.stop(), expected);
  assert.deepEqual(logLines(daemon, /lost|rejected: [1-9]|cut short/), []);
}

describe('copytruncate', { concurrency: 2 }, () => {
  for (const glob of ['app.log', 'app.log*']) {
    for (const [copies, suffix] of [
      ['new copies', (round) => round],
      ['one copy that is overwritten', () => 1],
    ]) {
      test(`${glob} with ${copies}: lines written just before are read from the copy`, async (t) => {
        const { log, daemon } = await afterReading(t, glob, A(0, 20));
        for (const round of [1, 2, 3]) {
          await unseen(daemon, () => {
            fs.appendFileSync(log, A(20 * round, 20 * round + 20));
            copyTruncate(log, `${log}.${suffix(round)}`);
            if (round === 3) fs.appendFileSync(log, A(80, 90));
          });
          await flushed(daemon);
        }
        await assertAllOnce(t, daemon, { a: 90 });
      });
    }

    test(`${glob}: a log that was never seen with content is read from its copy`, async (t) => {
      const logs = watchedDir(t, glob);
      const daemon = await logs.start();
      await unseen(daemon, () => {
        fs.writeFileSync(logs.file('app.log'), A(0, 20));
        copyTruncate(logs.file('app.log'));
      });
      await assertAllOnce(t, daemon, { a: 20 });
    });

    test(`${glob}: while the daemon is stopped, in the middle of a line`, async (t) => {
      const text = tickLines('a', 0, 40);
      const logs = watchedDir(t, glob);
      const log = logs.file('app.log');
      const fd = fs.openSync(log, 'a');
      t.after(() => fs.closeSync(fd));
      fs.writeSync(fd, text.slice(0, -100));
      await (await logs.start()).stop();
      fs.writeSync(fd, text.slice(-100));
      copyTruncate(log);
      await assertAllOnce(t, await logs.start(), { a: 40 });
    });
  }

  test('a copy is skipped while its original grows on, and after that is truncated', async (t) => {
    const { logs, log, daemon } = await afterReading(t, 'app*', A(0, 20));
    fs.copyFileSync(log, `${log}.1`);
    fs.copyFileSync(log, logs.file('app-2027.log'));
    fs.appendFileSync(log, A(20, 30));
    await flushed(daemon);
    await daemon.stop();
    fs.writeFileSync(log, A(30, 40));
    await assertSequences(t, await (await logs.start()).stop(), { a: 40 });
  });

  test('of copies that do not match, those made since the first start are read', async (t) => {
    const logs = watchedDir(t, 'app.log');
    const log = logs.file('app.log');
    fs.writeFileSync(log, eventLines('earlier', 0, 5));
    copyTruncate(log);
    fs.appendFileSync(log, A(0, 10));
    await (await logs.start()).stop();
    for (const round of [1, 2]) {
      fs.appendFileSync(log, A(10 * round, 10 * round + 10));
      copyTruncate(log, `${log}-2027010${round}`);
      fs.utimesSync(`${log}-2027010${round}`, 0, Date.now() / 1000 + round);
    }
    await assertAllOnce(t, await logs.start(), { a: 30 });
  });

  test('a log that is rewritten longer counts as no loss', async (t) => {
    const { log, daemon } = await afterReading(t, '*.log', A(0, 5));
    await unseen(daemon, () => fs.writeFileSync(log, A(5, 20)));
    const status = await flushed(daemon);
    assert.deepEqual([status.events.received, reasonsOf(status).log_lost], [20, undefined]);
  });

  test('without a readable copy, the possible loss is reported', async (t) => {
    const { log, daemon } = await afterReading(t, 'app.log', A(0, 20));
    for (const round of [1, 2]) {
      await unseen(daemon, () => {
        fs.appendFileSync(log, A(20, 40));
        fs.writeFileSync(`${log}.1`, gzipSync(fs.readFileSync(log)));
        fs.truncateSync(log);
      });
      await daemon.until(
        () => logLines(daemon, /app\.log was truncated.*lost/).length >= round,
        'a warning',
      );
    }
    const { events } = await flushed(daemon);
    assert.deepEqual([events.received, events.rejected], [20, 0]);
  });
});

describe('copies', { concurrency: 2 }, () => {
  test('a log that is replaced by a longer copy is read on, running or stopped', async (t) => {
    const { logs, log, daemon } = await afterReading(t, '*.log', tickLines('a', 0, 20));
    replace(log, tickLines('a', 0, 200));
    await flushed(daemon);
    await daemon.stop();
    replace(log, tickLines('a', 0, 300));
    await assertAllOnce(t, await logs.start(), { a: 300 });
  });

  for (const slash of ['//', '/./', '/.//./']) {
    test(`a copy is known as one though its pattern has ${slash} for a slash`, async (t) => {
      const dir = scratchDir();
      const log = path.join(dir, 'app.log');
      const tail = [log, `${dir}${slash}app.log.*`].map((glob) => ({ path: glob, clock: 'keep' }));
      fs.writeFileSync(log, A(0, 20));
      const daemon = await startObserved(t, completed({ tail }));
      await flushed(daemon);
      fs.copyFileSync(log, `${log}.1`);
      await flushed(daemon);
      fs.appendFileSync(`${log}.1`, A(20, 30));
      await assertAllOnce(t, daemon, { a: 30 });
    });
  }

  test('logs that only have the same lines are not copies', async (t) => {
    const { logs, log, daemon } = await afterReading(t, '*.log', A(0, 3));
    const steps = [
      () => fs.writeFileSync(logs.file('other.log'), A(0, 3)),
      () => fs.writeFileSync(logs.file('app-2.log'), A(0, 3)),
      () => fs.renameSync(log, `${log}.1`) ?? fs.writeFileSync(log, A(0, 3)),
      () => fs.rmSync(log) ?? fs.writeFileSync(log, A(0, 3)),
    ];
    for (const [i, step] of steps.entries()) {
      await unseen(daemon, step);
      assert.equal((await flushed(daemon)).events.received, 3 * (i + 2), String(step));
    }
  });
});

describe('moves and holes', { concurrency: 2 }, () => {
  test('a log that has long been quiet is read on after it is moved away', async (t) => {
    const logs = watchedDir(t);
    const targets = { a: logs.file('a.log.1'), b: path.join(scratchDir(), 'b.log') };
    for (const name of ['a', 'b']) {
      fs.writeFileSync(logs.file(`${name}.log`), eventLines(name, 0, 10));
      fs.utimesSync(logs.file(`${name}.log`), 1, 1);
    }
    const daemon = await logs.start();
    await untilStatus(daemon, ({ events, tail }) => events.received === 20 && !tail.open);
    await unseen(daemon, () => {
      for (const [name, target] of Object.entries(targets)) {
        fs.appendFileSync(logs.file(`${name}.log`), eventLines(name, 10, 110));
        fs.renameSync(logs.file(`${name}.log`), target);
      }
    });
    await assertAllOnce(t, daemon, { a: 110, b: 110 });
  });

  test('a log whose directory is missing or empty at a start is read on later', async (t) => {
    const { logs, log, daemon } = await afterReading(t, '*.log', A(0, 20));
    await daemon.stop();
    fs.appendFileSync(log, A(20, 30));
    fs.renameSync(logs.dir, `${logs.dir}.away`);
    await (await logs.start()).stop();
    fs.mkdirSync(logs.dir);
    const last = await logs.start();
    await flushed(last);
    fs.renameSync(`${logs.dir}.away`, logs.dir);
    await assertAllOnce(t, last, { a: 30 });
  });

  test('a hole of a terabyte is skipped, and may still be written to', async (t) => {
    const head = tickLines('a', 0, 10);
    const { logs, log, daemon } = await afterReading(t, '*.log', head);
    fs.truncateSync(log, 2 ** 40);
    await flushed(daemon);
    const fd = fs.openSync(log, 'r+');
    fs.writeSync(fd, tickLines('a', 10, 20), head.length);
    await untilStatus(daemon, ({ events }) => events.received === 20);
    fs.writeSync(fd, tickLines('a', 20, 30), 2 ** 40);
    await untilStatus(daemon, ({ events }) => events.received === 30);
    await daemon.stop();
    fs.closeSync(fd);
    fs.appendFileSync(log, tickLines('a', 30, 40));
    await assertAllOnce(t, await logs.start(), { a: 40 });
  });
});

const canMount = spawnSync('unshare', ['--mount', 'losetup', '--find']).status === 0;

test(
  'logs are read on when their disks have swapped device numbers',
  { skip: !canMount && 'needs root and loop devices' },
  async (t) => {
    const run = (...words) => execFileSync(words[0], words.slice(1), { encoding: 'utf8' }).trim();
    const logs = watchedDir(t, '*/*.log');
    const disks = ['a', 'b'].map((name) => ({ name, image: path.join(scratchDir(), 'disk') }));
    for (const { name, image } of disks) {
      fs.mkdirSync(logs.file(name));
      run('mkfs.ext4', '-q', image, '4M');
    }

    /** The mounts, and with them the loop devices, last as long as the daemon. */
    const startAfter = (order, script) => {
      const mounts = order.map(({ name, image }) => `mount -o loop ${image} ${logs.file(name)}`);
      const steps = [...mounts, `cd ${logs.dir}`, script, 'exec "$0" "$@"'].join('\n');
      return logs.start({ wrapper: ['unshare', '--mount', 'sh', '-ec', steps] });
    };
    const append = (name, from, to) => `printf '${eventLines(name, from, to)}' >> ${name}/app.log`;

    await (await startAfter(disks, `${append('a', 0, 5)}; ${append('b', 0, 5)}`)).stop();
    const more = `${append('a', 5, 9)}; ${append('b', 5, 9)}; mv b/app.log b/old`;
    await assertAllOnce(t, await startAfter([...disks].reverse(), more), { a: 9, b: 9 });
  },
);
