// What the daemon and protobuf-c each spend on the same OTLP requests.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { accountOf, configFile } from '../system/support/configured.mjs';
import { scratchDir } from '../system/support/paths.mjs';
import { stats } from './contenders.mjs';
import { measure, start } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';

export const SPANS = 1_000_000;

const bytesOf = (dir, format) =>
  fs
    .readdirSync(dir)
    .filter((name) => !name.startsWith('.') && name.includes(format))
    .reduce((sum, name) => sum + fs.statSync(path.join(dir, name)).size, 0);

async function assertAllWritten(dir, spans, written) {
  assert.equal(written, spans, 'spans written');
  assert.equal((await stats({ file: dir })).found, spans, 'spans in the files');
}

/**
 * The daemon's whole life, in which `replay(url)` resolves to how many spans it has sent. It writes
 * both files, or else sends to the URL `forward`.
 */
export function throughDaemon(replay, options = {}) {
  const { compress = false, rules = [], forward, program = TRACED } = options;
  const { check = assertAllWritten } = options;
  return withScratchDir(BENCH_DIR, async (dir) => {
    const control = path.join(scratchDir(), 'control.sock');
    const output = forward
      ? { state: dir, outputs: [{ forward }] }
      : { outputs: [{ dir, compress }] };
    const config = { listen: 'otlp:127.0.0.1:0', control, rules, ...output };
    const daemon = start(program, ['run', '-c', configFile(config)]);
    const [, address] = await daemon.logged(/listening on otlp:([\d.:]+)\s/);
    const spans = await replay(`http://${address}`).finally(daemon.stop);
    const cost = await daemon.finished;
    const { written } = accountOf({ stderr: (await daemon.logged(/received: /)).input });
    await check(dir, spans, written);
    assert.ok(forward || bytesOf(dir, '.speedscope.json') > 0, 'no speedscope file');
    return { ...cost, spans, perfettoBytes: bytesOf(dir, '.pftrace') };
  });
}

/** Scales the CPU time to SPANS exactly, since whole requests are sent. */
export const perMillionSpans = (cost) => ({
  ...cost,
  cpuSeconds: (cost.cpuSeconds * SPANS) / cost.spans,
});

/** Resolves to protobuf-c's cost for a million spans, from a run over at least `spans`. */
export async function unpack(files, spans = SPANS) {
  const cost = await measure(path.join(BENCH_DIR, 'otlp_unpack'), [String(spans), ...files]);
  return perMillionSpans({ ...cost, spans: Number(cost.stdout) });
}
