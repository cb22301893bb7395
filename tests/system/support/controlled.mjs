// A daemon whose configuration file can change, and the commands that control it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { outputsAt, traced } from './cli.mjs';
import { Daemon, newUnixAddress } from './daemon.mjs';
import { eventually } from './eventually.mjs';
import { scratchDir } from './paths.mjs';

export const linesOf = (output) => output.toString().split('\n').filter(Boolean);

class ControlledDaemon extends Daemon {
  #base;

  constructor(t, dir, config) {
    const base = { listen: [newUnixAddress()], outputs: [{ dir: 'out' }], ...config };
    const file = path.join(dir, 'traced.json');
    const control = path.join(dir, 'control.sock');
    fs.writeFileSync(file, JSON.stringify(base));
    super(t, ['-c', file, '--control', control], path.resolve(dir, base.outputs[0].dir), {
      cwd: dir,
    });
    this.#base = base;
    Object.assign(this, { dir, file, control });
  }

  /** Runs a control command, and resolves to how it ended. */
  tryTo(...args) {
    return traced([...args, '--control', this.control]);
  }

  /** Resolves to the output of a control command, which must succeed. */
  async ask(...args) {
    const { status, stdout, stderr } = await this.tryTo(...args);
    assert.equal(status, 0, stderr);
    return stdout.toString();
  }

  /** `traced status --json`, whose accounts must add up. */
  async report() {
    const report = JSON.parse(await this.ask('status', '--json'));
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
    fs.writeFileSync(this.file, isText ? changes : JSON.stringify({ ...this.#base, ...changes }));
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
export async function startControlled(t, config = {}, dir = scratchDir()) {
  const daemon = new ControlledDaemon(t, dir, config);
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
