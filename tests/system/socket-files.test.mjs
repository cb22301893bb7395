// Unix sockets whose files are deleted or taken while the daemon runs.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, test } from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { ControlledDaemon, startControlled } from './support/controlled.mjs';
import { Daemon } from './support/daemon.mjs';
import { numbered } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { NEEDS_OTHER_USER } from './support/other-user.mjs';
import { scratchDir } from './support/paths.mjs';
import { connect, send } from './support/sender.mjs';

const EVENTS = numbered('e', 2);
const modeOf = (file) => fs.statSync(file).mode & 0o777;
const untilLogged = (daemon, pattern) => daemon.until(() => pattern.test(daemon.stderr), pattern);

/** Resolves to a daemon that has its three sockets in one directory. */
async function start(t) {
  const dir = path.join(scratchDir(), 'run');
  fs.mkdirSync(dir, { mode: 0o710 });
  const [events, control, metrics] = ['events', 'control', 'metrics'].map((n) => `${dir}/${n}`);
  const config = { listen: [`unix:${events}`], control, metrics: `unix:${metrics}` };
  return { daemon: await startControlled(t, config), dir, events, control, metrics };
}

/** Binds the path and passes the socket on, as systemd does. */
const ACTIVATE = `import os, socket, sys
s = socket.socket(socket.AF_UNIX)
s.bind(sys.argv[1])
os.chmod(sys.argv[1], 0o666)
s.listen()
os.dup2(s.fileno(), 3)
os.set_inheritable(3, True)
os.environ.update(LISTEN_FDS='1', LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])`;

describe('socket files', { concurrency: true }, () => {
  test('all three are made again as they were, and open connections go on', async (t) => {
    const { daemon, dir, events, control, metrics } = await start(t);
    const open = await connect(daemon.address);
    fs.chmodSync(events, 0o622);
    await daemon.ask('reload');
    const modes = () => [dir, events, control, metrics].map(modeOf);
    const before = modes();

    fs.renameSync(dir, `${dir}.old`);
    await untilLogged(daemon, /(was deleted or replaced; it is made again.*){3}/s);
    assert.deepEqual(modes(), before);
    await open.write([EVENTS[0]]);
    await open.finish();
    await daemon.send([EVENTS[1]]);
    assert.match(await daemon.ask('status'), /made again/);
    const scrape = await connect(`unix:${metrics}`);
    await scrape.write('GET /metrics HTTP/1.0\r\n\r\n');
    assert.match(await scrape.closed, /traced_events_received_total.* 2\n/);

    await assertEachOnce(t, await daemon.stop(), EVENTS);
    assert.deepEqual(fs.readdirSync(dir), []);
  });

  test('a reload has made it again by the time it answers', async (t) => {
    const { daemon, events } = await start(t);
    for (let i = 0; i < 3; i++) {
      fs.rmSync(events);
      await daemon.ask('reload');
      assert.equal((await daemon.send(EVENTS)).received, 2);
    }
  });

  test('a path that another process serves is left to it, also on exit', async (t) => {
    const { daemon, events, control, metrics } = await start(t);
    let connections = 0;
    async function takeOver(file) {
      const server = net.createServer((socket) => socket.end(`other ${++connections}`));
      t.after(() => server.close());
      await once(server.listen(`${file}.new`), 'listening');
      fs.renameSync(`${file}.new`, file);
      return server;
    }
    const [first] = await Promise.all([events, control, metrics].map(takeOver));
    await untilLogged(daemon, /(already in use by another program.*){3}/s);
    assert.equal(await (await connect(`unix:${events}`)).closed, 'other 1');

    // Its file stays, with nothing behind it.
    first.close();
    await eventually(() => daemon.send(EVENTS));
    await daemon.stop();
    assert.deepEqual([events, control, metrics].map(fs.existsSync), [false, true, true]);
    assert.equal(daemon.stderr.match(/already in use/g).length, 3);
  });

  test(
    "the default directory is not used once it is another user's",
    NEEDS_OTHER_USER,
    async (t) => {
      const [cwd, runtime] = [scratchDir(), scratchDir()];
      const daemon = new Daemon(t, [], `${cwd}/traces`, { cwd, env: { XDG_RUNTIME_DIR: runtime } });
      await daemon.untilListening();
      const dir = path.join(runtime, 'traced');
      daemon.process.kill('SIGSTOP');
      fs.rmSync(dir, { recursive: true });
      fs.mkdirSync(dir);
      fs.chownSync(dir, 4242, 4242);
      daemon.process.kill('SIGCONT');
      await untilLogged(daemon, /(Operation not permitted.*){2}/s);
      assert.deepEqual(fs.readdirSync(dir), []);

      fs.rmdirSync(dir);
      await eventually(() => daemon.send(EVENTS));
      assert.equal(modeOf(dir), 0o700);
    },
  );

  test('a socket that systemd passed is made again, and else left in place', async (t) => {
    for (const isDeleted of [true, false]) {
      const file = path.join(scratchDir(), 'events');
      const config = { listen: [`unix:${file}`], outputs: [{ dir: 'out' }] };
      const wrapper = ['python3', '-c', ACTIVATE, file];
      const daemon = new ControlledDaemon(t, scratchDir(), config, { wrapper });
      await daemon.untilListening();
      if (isDeleted) fs.rmSync(file);
      await daemon.ask('reload');
      assert.equal((await send(`unix:${file}`, EVENTS)).received, 2);
      assert.equal(modeOf(file), 0o666);
      await daemon.stop();
      assert.equal(fs.existsSync(file), !isDeleted);
    }
  });
});
