// A throwaway Debian with systemd as pid 1, booted by tests/with-systemd.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import zlib from 'node:zlib';
import { outputsAt } from './cli.mjs';
import { unlessInstalled } from './installed.mjs';
import { ROOT, scratchDir } from './paths.mjs';
import { PATIENCE_MS } from './process.mjs';

function obstacle() {
  if (process.getuid() !== 0) return 'needs root to boot systemd: run sudo ./dev test service';
  const hasCgroups = / cgroup2 /.test(fs.readFileSync('/proc/mounts', 'utf8'));
  return hasCgroups ? unlessInstalled('debootstrap', 'pgrep') : 'needs a cgroup2 mount';
}

/** A test's `skip` option: the remedy if systemd cannot boot here. In CI it is never skipped. */
export const unlessBootable = process.env.CI !== 'true' && obstacle();

export class System {
  /** What is put in this directory shows inside, read-only, in /mnt. */
  shared = scratchDir();
  #process;
  #replies;
  #stderr = '';

  /**
   * Boots with these Debian packages and Node, and powers off when test `t` ends. The checkout's
   * npm packages are in /srv/node_modules.
   */
  constructor(t, packages) {
    fs.chmodSync(this.shared, 0o755);
    const agent = this.share(path.join(ROOT, 'tests/system/support/systemd-agent.cjs'));
    const args = [path.join(ROOT, 'build/sysroot'), 'node', agent];
    this.#process = spawn(path.join(ROOT, 'tests/with-systemd'), args, {
      cwd: this.shared,
      env: {
        ...process.env,
        WITH_SYSTEMD_PACKAGES: ['nodejs', ...packages].join(' '),
        WITH_SYSTEMD_SRV: path.join(ROOT, 'node_modules'),
      },
    });
    this.#process.stdin.on('error', () => {}); // A failed boot shows as a missing reply.
    this.#process.stderr.setEncoding('utf8').on('data', (text) => (this.#stderr += text));
    const lines = readline.createInterface({ input: this.#process.stdout });
    this.#replies = lines[Symbol.asyncIterator]();
    const closed = once(this.#process, 'close');
    t.after(() => {
      this.#process.stdin.end();
      return closed;
    });
  }

  /** Returns the path of a copy of `file` that every user inside can read. */
  share(file) {
    const copy = path.join(this.shared, path.basename(file));
    fs.copyFileSync(file, copy);
    fs.chmodSync(copy, 0o644);
    return `/mnt/${path.basename(file)}`;
  }

  /** Runs a shell script inside. Resolves to `{ status, stdout, stderr }`. */
  async tryTo(script, { user = 'root', input = '' } = {}) {
    const request = { script, user, input, timeout: 2 * PATIENCE_MS };
    this.#process.stdin.write(`${JSON.stringify(request)}\n`);
    const { value } = await this.#replies.next();
    assert.ok(value, `the system is not running:\n${this.#stderr}`);
    return JSON.parse(value);
  }

  /** Resolves to the trimmed output of a script, which must succeed. */
  async run(script, options) {
    const { status, stdout, stderr } = await this.tryTo(script, options);
    if (status === 0) return stdout.trim();
    const journal = await this.tryTo('journalctl --lines=20 --output=cat');
    return assert.fail(`${script}\nended with ${status}:\n${stdout}${stderr}\n${journal.stdout}`);
  }

  /** Copies out the segments among these gzipped files, for the viewers. */
  async fetchSegments(files, options) {
    const dir = scratchDir();
    for (const file of files) {
      const bytes = Buffer.from(await this.run(`base64 -w0 ${file}`, options), 'base64');
      fs.writeFileSync(path.join(dir, path.basename(file, '.gz')), zlib.gunzipSync(bytes));
    }
    return files
      .filter((file) => file.endsWith('.pftrace.gz'))
      .map((file) => outputsAt(path.join(dir, path.basename(file, '.pftrace.gz'))));
  }
}
