// Runs `convert` and the daemon with a configuration file.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import zlib from 'node:zlib';
import { convertFiles } from './cli.mjs';
import { Daemon, newUnixAddress } from './daemon.mjs';
import { asInput } from './events.mjs';
import { scratchDir, scratchFile } from './paths.mjs';

/** A file with a configuration, given as an object, text or bytes. */
export const configFile = (config) =>
  scratchFile(config.constructor === Object ? JSON.stringify(config) : config, 'traced.json');

export const convertWithFlags = (flags, input) =>
  convertFiles([...flags, scratchFile(asInput(input))]);

export const convertWithRules = (rules, input) =>
  convertWithFlags(['-c', configFile({ rules })], input);

/**
 * Resolves to a daemon that is ready. Unless `config` says otherwise, it has one Unix socket and
 * one output. Relative paths start at `cwd`.
 */
export async function startConfigured(t, config, { cwd = scratchDir(), args = [] } = {}) {
  const whole = { listen: [newUnixAddress()], outputs: [{ dir: 'out' }], ...config };
  const out = path.resolve(cwd, whole.outputs[0].dir);
  const daemon = new Daemon(t, ['-c', configFile(whole), ...args], out, { cwd });
  await daemon.untilListening(whole.listen.length);
  return daemon;
}

/** As `daemon.segments()`, for its output in `dir`. */
export const segmentsIn = (daemon, dir) =>
  Object.create(daemon, { out: { value: dir } }).segments();

/** A plain copy of a file, which must be compressed. */
export const gunzipped = (file) => scratchFile(zlib.gunzipSync(fs.readFileSync(file)));

/** The totals that a command printed last, which must add up. */
export function accountOf({ stderr }) {
  const line = /(\S+) events? received: (\S+) written, (\S+) filtered, (\S+) rejected/.exec(stderr);
  assert.ok(line, `no totals in:\n${stderr}`);
  const [received, written, filtered, rejected] = line
    .slice(1)
    .map((count) => Number(count.replaceAll(',', '')));
  assert.equal(received, written + filtered + rejected, line[0]);
  return { written, filtered, rejected };
}
