// A daemon whose configuration file can change, and the commands that control it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { outputsAt, traced } from './cli.mjs';
import { Daemon, newUnixAddress } from './daemon.mjs';
import { eventually } from './eventually.mjs';
import { scratchDir } from './paths.mjs';

export const linesOf = (output) => output.toString().split('\n').filter(Boolean);

const tryAt = (control, args) => traced([...args, '--control', control]);

/** Resolves to the output of a command to the daemon at `control`, which must succeed. */
export async function askAt(control, ...args) {
  const { status, stdout, stderr } = await tryAt(control, args);
  assert.equal(status, 0, stderr);
  return stdout.toString();
}

export const statusAt = async (control) => JSON.parse(await askAt(control, 'status', '--json'));

export class ControlledDaemon extends Daemon {
  /** Starts it in `dir` on `config`, which has an output. `options` are those of a Daemon. */
  constructor(t, dir, config, options = {}) {
    const file = path.join(dir, 'traced.json');
    const control = config.control ?? path.join(dir, 'control.sock');
    const flags = config.control ? [] : ['--control', control];
    fs.writeFileSync(file, JSON.stringify(config));
    super(t, ['-c', file, ...flags], path.resolve(dir, config.outputs[0].dir), {
      cwd: dir,
      ...options,
    });
    Object.assign(this, { config, dir, file, control });
  }

  /** Runs a control command, and resolves to how it ended. */
  tryTo(...args) {
    return tryAt(this.control, args);
  }

  /** Resolves to the output of a control command, which must succeed. */
  ask(...args) {
    return askAt(this.control, ...args);
  }

  /** `traced status --json`, whose accounts must add up. */
  async report() {
    const report = await statusAt(this.control);
    for (const row of [report.events, ...report.sources]) {
      assert.equal(row.received, row.rejected + row.filtered + row.pending + row.written);
    }
    for (const [fate, total] of Object.entries(report.events)) {
      const bySource = report.sources.reduce((sum, source) => sum + source[fate], 0);
      assert.equal(bySource, total, fate);
    }
    return report;
  }

  /** Resolves to the paths of the new files. */
  async flush() {
    return linesOf(await this.ask('flush'));
  }

  /** Writes the first configuration with these keys changed, or else this text. */
  configure(changes) {
    const isText = typeof changes === 'string';
    fs.writeFileSync(this.file, isText ? changes : JSON.stringify({ ...this.config, ...changes }));
  }

  reloadWith(changes) {
    this.configure(changes);
    return this.ask('reload');
  }

  /** Waits until `count` events have been received in all. */
  untilReceived(count) {
    return eventually(async () => assert.equal((await this.report()).events.received, count));
  }
}

/** Resolves to a daemon that is ready. Relative paths in `config` start at `dir`. */
export async function startControlled(t, config = {}, dir = scratchDir(), options = {}) {
  const whole = { listen: [newUnixAddress()], outputs: [{ dir: 'out' }], ...config };
  const daemon = new ControlledDaemon(t, dir, whole, options);
  await daemon.untilListening(config.listen?.length);
  return daemon;
}

/** Runs `traced snapshot FLAGS` to both formats. Resolves to the outputs and what it said. */
export async function snapshot(daemon, ...flags) {
  const outputs = outputsAt(path.join(scratchDir(), 'snapshot'));
  const files = Object.values(outputs).flatMap((file) => ['-o', file]);
  const { status, stderr } = await daemon.tryTo('snapshot', ...flags, ...files);
  assert.equal(status, 0, stderr);
  return { ...outputs, stderr };
}
