// Controlled daemons that run in turn on one configuration, and ways to watch and hinder them.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { askAt, ControlledDaemon, statusAt } from './controlled.mjs';
import { newUnixAddress } from './daemon.mjs';
import { eventually } from './eventually.mjs';
import { scratchDir } from './paths.mjs';

/** `config` with sockets and an output. Daemons that run on it in turn share their state. */
export function completed(config = {}) {
  const dir = scratchDir();
  return {
    listen: [newUnixAddress()],
    control: path.join(dir, 'control.sock'),
    outputs: [{ dir: path.join(dir, 'out') }],
    ...config,
  };
}

export const stateDir = (config) => config.state ?? path.join(config.outputs[0].dir, '.state');

/** Starts a daemon on a completed configuration, and does not wait for it. */
export const launch = (t, config, options) =>
  new ControlledDaemon(t, scratchDir(), config, options);

/** As launch, and resolves once it answers. */
export async function startObserved(t, config = completed(), options = {}) {
  const daemon = launch(t, config, options);
  await daemon.untilListening(config.listen.length);
  await statusOf(daemon);
  return daemon;
}

/** This and the two below need only `config`, so a benchmark can start its own daemon. */
export const statusOf = ({ config }) => statusAt(config.control);

/** Resolves to the first status for which `condition` holds. */
export const untilStatus = (daemon, condition) =>
  eventually(async () => {
    const status = await statusOf(daemon);
    assert.ok(condition(status), `gave up waiting for ${condition}: ${JSON.stringify(status)}`);
    return status;
  });

/** Resolves to the status once all that has arrived is in files. */
export async function flushed(daemon) {
  await askAt(daemon.config.control, 'flush');
  return statusOf(daemon);
}

/** The counts of all reasons in a status, whatever their class. */
export const reasonsOf = (status) => Object.assign({}, ...Object.values(status.reasons));

export const descriptorsOf = (daemon) => fs.readdirSync(`/proc/${daemon.process.pid}/fd`).length;

/** The lines of a daemon's log that match. */
export const logLines = (daemon, pattern) =>
  daemon.stderr.split('\n').filter((line) => pattern.test(line));

/** Puts a file in the place of a directory, which stops even root. Returns the repair. */
export function breakDir(dir) {
  fs.renameSync(dir, `${dir}.away`);
  fs.writeFileSync(dir, '');
  return () => {
    fs.rmSync(dir);
    fs.renameSync(`${dir}.away`, dir);
  };
}
