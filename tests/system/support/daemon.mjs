// Starts and stops `traced run` in a directory of its own.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { outputsAt } from './cli.mjs';
import { scratchDir, TRACED } from './paths.mjs';
import { Child, until } from './process.mjs';
import { send } from './sender.mjs';

export const ANY_TCP_PORT = 'tcp:127.0.0.1:0';
export const newUnixAddress = () => `unix:${path.join(scratchDir(), 'events.sock')}`;

export class Daemon extends Child {
  /**
   * Runs `traced run ARGS`, which must write to `out`, through the command `wrapper` if there is
   * one. It is killed when test `t` ends.
   */
  constructor(t, args, out, { wrapper = [], ...options } = {}) {
    const [command, ...rest] = [...wrapper, TRACED, 'run', ...args];
    super(command, rest, options);
    this.out = out;
    t.after(() => this.kill());
  }

  #logged(pattern) {
    return Array.from(this.stderr.matchAll(pattern), (match) => match[1]);
  }

  /** Where it listens, with real ports. */
  get addresses() {
    return this.#logged(/listening on (\S+).*\n/g);
  }

  get address() {
    return this.addresses[0];
  }

  /** The finished files, oldest first. */
  files() {
    const names = fs.existsSync(this.out) ? fs.readdirSync(this.out) : [];
    return names.filter((name) => !name.startsWith('.')).sort();
  }

  /** The outputs of each segment that is finished in both formats, oldest first. */
  segments() {
    return this.files()
      .filter((name) => name.endsWith('.pftrace'))
      .map((name) => outputsAt(path.join(this.out, path.basename(name, '.pftrace'))))
      .filter((outputs) => fs.existsSync(outputs.speedscope));
  }

  /** Waits for `condition`, and fails at once if the daemon ends first. */
  until(condition, what) {
    const describe = () => `${what}; the daemon said:\n${this.stderr}`;
    return until(() => {
      if (condition()) return true;
      assert.equal(this.status, undefined, `ended with ${this.status} before ${describe()}`);
      return false;
    }, describe);
  }

  untilListening(count = 1) {
    return this.until(() => this.addresses.length >= count, 'listening');
  }

  untilSegments(count) {
    return this.until(() => this.segments().length >= count, `segment ${count}`);
  }

  /** Sends to the first listener, and resolves to the receipt. */
  send(input, options) {
    return send(this.address, input, options);
  }

  /** Closes the open segment, which must hold an event, and waits for its files. */
  rotate() {
    const count = this.segments().length;
    this.process.kill('SIGUSR1');
    return this.untilSegments(count + 1);
  }

  /** Ends the daemon, which must exit cleanly, and resolves to all of its segments. */
  async stop(signal = 'SIGTERM') {
    this.process.kill(signal);
    assert.equal((await this.ended).status, 0, this.stderr);
    return this.segments();
  }

  /** As stop, for a daemon that must have written exactly one segment. */
  async stopWithOneSegment(signal) {
    const segments = await this.stop(signal);
    assert.equal(segments.length, 1, this.stderr);
    return segments[0];
  }
}

/** Resolves to a daemon that is ready, by default on one Unix socket. `tail` lists globs. */
export async function startDaemon(t, options = {}) {
  const { listen = [newUnixAddress()], out = path.join(scratchDir(), 'out') } = options;
  const { tail = [], args = [], wrapper } = options;
  const each = (flag, values) => values.flatMap((value) => [flag, value]);
  const flags = [...each('--listen', listen), ...each('--tail', tail), '--out', out, ...args];
  const daemon = new Daemon(t, flags, out, { cwd: scratchDir(), wrapper });
  await daemon.untilListening(listen.length);
  for (const glob of tail) {
    await daemon.until(() => daemon.stderr.includes(`tailing ${glob}`), `tailing ${glob}`);
  }
  return daemon;
}

/** A directory of logs. Each daemon that `start` gives tails it, and has the same output. */
export function tailedDir(t, glob = '*.log') {
  const dir = scratchDir();
  const out = path.join(scratchDir(), 'out');
  return {
    dir,
    out,
    file: (name) => path.join(dir, name),
    start: (options) => startDaemon(t, { tail: [path.join(dir, glob)], out, ...options }),
  };
}
