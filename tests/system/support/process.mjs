// Child processes, and waiting for conditions.

import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Turns a hang into a failure. No test that passes comes near it. */
export const PATIENCE_MS = 30_000;

/** Resolves to the first truthy result of `condition`. `describe` words the failure. */
export async function until(condition, describe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(5)) {
    const result = condition();
    if (result) return result;
  }
  throw new Error(`gave up waiting for ${describe()}`);
}

export class Child {
  stderr = '';
  /** The exit status or the signal's name, once the process has ended. */
  status = undefined;
  #timeLimit;

  constructor(command, args, { cwd = undefined, env = {} } = {}) {
    const stdout = [];
    this.process = spawn(command, args, {
      cwd,
      env: { ...process.env, ...env },
    });
    this.#timeLimit = setTimeout(() => this.kill(), 2 * PATIENCE_MS).unref();
    this.process.on('exit', () => this.liftTimeLimit());
    this.process.stdin.on('error', () => {}); // A command may exit without reading its input.
    this.process.stdout.on('data', (chunk) => stdout.push(chunk));
    this.process.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.ended = new Promise((resolve, reject) => {
      this.process.on('error', reject).on('close', (code, signal) => {
        this.status = code ?? signal;
        resolve({ status: this.status, stdout: Buffer.concat(stdout), stderr: this.stderr });
      });
    });
  }

  /** Lets it live longer than a minute. */
  liftTimeLimit() {
    clearTimeout(this.#timeLimit);
  }

  /** The CPU time of the threads of the process, which must be alive. */
  cpuSeconds() {
    const tasks = `/proc/${this.process.pid}/task`;
    const ns = (tid) => parseInt(fs.readFileSync(`${tasks}/${tid}/schedstat`, 'utf8'), 10);
    return fs.readdirSync(tasks).reduce((sum, tid) => sum + ns(tid), 0) / 1e9;
  }

  /** Ends the process at once, and resolves as `ended`. */
  kill() {
    this.process.kill('SIGKILL');
    return this.ended;
  }

  /** The most resident memory that the process, which must be alive, has had. */
  peakMiB() {
    const status = fs.readFileSync(`/proc/${this.process.pid}/status`, 'utf8');
    return Number(/^VmHWM:\s*(\d+) kB/m.exec(status)[1]) / 1024;
  }
}

/** Runs a command to its end. Resolves to `{ status, stdout, stderr }`, stdout as bytes. */
export function run(command, args, options = {}) {
  const child = new Child(command, args, options);
  child.process.stdin.end(options.input);
  return child.ended;
}
