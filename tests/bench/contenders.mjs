// The ways in which traced processes an input, and the yardstick. Each resolves to its cost, and
// throws unless the work was done. An input with a `program` goes to that build of traced.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { accountOf, configFile } from '../system/support/configured.mjs';
import { ANY_TCP_PORT, newUnixAddress } from '../system/support/daemon.mjs';
import { scratchDir } from '../system/support/paths.mjs';
import { measure, start } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';
import { inBulk } from './senders.mjs';

const BOTH = ['.pftrace', '.speedscope.json'];
// These have no place for some slices.
const LOSSY = /\.(speedscope\.json|folded)(\.gz)?$/;
const POLL_MS = 250;

/** `traced stats`. Its cost has the number of slices and samples `found`. */
export async function stats({ file }) {
  const cost = await measure(TRACED, ['stats', '--json', '--top', '1', file]);
  const { slices, samples } = JSON.parse(cost.stdout);
  assert.ok(slices + samples > 0, `stats finds nothing in ${file}`);
  return { ...cost, found: slices + samples };
}

/** Fails unless `file`, or the daemon's directory, has the input's slices and samples. */
async function assertHolds(file, input, { rules }) {
  const { found } = await stats({ file });
  // The weights of folded stacks are resampled for Perfetto.
  if (rules || LOSSY.test(file) || input.file.endsWith('.folded')) return;
  input.found ??= (await stats(input)).found;
  assert.equal(found, input.found, `slices and samples of ${input.file} in ${file}`);
}

/**
 * Runs `write(dir)`, which must leave each trace with every one of `suffixes`, and calls
 * `input.checkPerfetto(files)` if there is one. Adds the size of the Perfetto files to the cost.
 * They go to the build's disk: /tmp may be memory.
 */
function withOutputs(input, suffixes, write) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const cost = await write(dir);
    const names = fs.readdirSync(dir).filter((name) => !name.startsWith('.'));
    assert.ok(names.length > 0, 'traced wrote no file');
    const bytesOf = (name) => fs.statSync(path.join(dir, name)).size;
    for (const stem of new Set(names.map((name) => name.split('.')[0]))) {
      for (const suffix of suffixes) assert.ok(bytesOf(stem + suffix) > 0, `empty ${suffix}`);
    }
    const traces = names.filter((name) => name.includes('.pftrace'));
    await input.checkPerfetto?.(traces.map((name) => path.join(dir, name)));
    return { ...cost, perfettoBytes: traces.reduce((sum, name) => sum + bytesOf(name), 0) };
  });
}

const gzipIf = (compress, suffixes) => suffixes.map((suffix) => suffix + (compress ? '.gz' : ''));

/**
 * The daemon's whole life: it starts, takes the input during `feed(address, control)`, and
 * finishes its files on SIGTERM. Its cost has the number of events `filtered`.
 */
function throughDaemon(input, { compress = false, keep, ...settings }, feed) {
  return withOutputs(input, gzipIf(compress, BOTH), async (dir) => {
    const control = path.join(scratchDir(), 'control.sock');
    const outputs = [{ dir, compress, keep }];
    const config = { listen: newUnixAddress(), control, outputs, ...settings };
    const daemon = start(input.program ?? TRACED, ['run', '-c', configFile(config)]);
    let cost;
    try {
      const [, address] = await daemon.logged(/listening on (\S+)\s/);
      await feed(address, control);
    } finally {
      // If the daemon failed, its log says more than the sender's broken pipe.
      daemon.stop();
      cost = await daemon.finished;
    }
    const { filtered, rejected } = accountOf({ stderr: (await daemon.logged(/received: /)).input });
    assert.equal(rejected, 0, 'rejected events');
    await assertHolds(dir, input, settings);
    return { ...cost, filtered };
  });
}

/** `send` is one of senders.mjs. The settings are `compress`, `keep` and keys of the configuration. */
export function overUnixSocket(input, { send = inBulk, ...settings } = {}) {
  return throughDaemon(input, settings, async (address) => {
    const receipts = await send(input, address);
    const received = receipts.reduce((sum, receipt) => sum + receipt.received, 0);
    assert.equal(received, input.events, 'events in the receipts');
  });
}

/** With the output of config/traced.json, which the installed service uses. */
export const asService = (input) => overUnixSocket(input, { compress: true, keep: '10%' });

export const overTcp = (input) => overUnixSocket(input, { listen: ANY_TCP_PORT });

/** A tailed file has no receipt, so the daemon is asked until its count has stopped rising. */
export function tail(input) {
  return throughDaemon(input, { tail: input.file }, async (_, control) => {
    for (let before = -1, received; received !== before;) {
      await sleep(POLL_MS);
      const { stdout } = await measure(input.program ?? TRACED, [
        'status',
        '--json',
        '--control',
        control,
      ]);
      [before, received] = [received, JSON.parse(stdout).events.received];
    }
  });
}

export function convert(input, { to = BOTH, compress = false, rules = undefined } = {}) {
  const suffixes = gzipIf(compress, to);
  return withOutputs(input, suffixes, async (dir) => {
    const files = suffixes.map((suffix) => path.join(dir, `out${suffix}`));
    const flags = files.flatMap((file) => ['-o', file]);
    if (rules) flags.push('-c', configFile({ rules }));
    const cost = await measure(input.program ?? TRACED, [
      'convert',
      '--strict',
      input.file,
      ...flags,
    ]);
    await assertHolds(files[0], input, { rules });
    return cost;
  });
}

export async function parseWithJsonC(input) {
  const cost = await measure(path.join(BENCH_DIR, 'json_c_parse'), [input.file]);
  assert.equal(Number(cost.stdout), input.events, 'json-c did not parse every line');
  return cost;
}
