// The ways to process an input. Each resolves to its cost, and throws unless the work was done.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { measure, start } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';

const SUFFIXES = ['.pftrace', '.speedscope.json'];
const SEND_BYTES = 1 << 20;
// A tailed file has no receipt. Waiting costs no CPU time, and the files show if it was too short.
const TAIL_MS = 3000;

/**
 * Runs `write(dir)` and checks its files, with `input.checkPerfetto(files)` too if there is one.
 * They go to the build's disk: /tmp may be memory.
 */
function withOutputs(input, write) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const cost = await write(dir);
    const files = fs.readdirSync(dir);
    const written = files.filter((file) => SUFFIXES.some((suffix) => file.endsWith(suffix)));
    assert.ok(written.length > 0, 'traced wrote no file');
    for (const stem of new Set(written.map((file) => file.split('.')[0]))) {
      for (const file of SUFFIXES.map((suffix) => stem + suffix)) {
        assert.ok(files.includes(file), `${file} is missing`);
        assert.ok(fs.statSync(path.join(dir, file)).size > 0, `${file} is empty`);
      }
    }
    const traces = written.filter((file) => file.endsWith(SUFFIXES[0]));
    await input.checkPerfetto?.(traces.map((file) => path.join(dir, file)));
    return cost;
  });
}

/** Sends a file, half-closes, and resolves to the answer. */
function send(file, address) {
  const [, host, port] = address.match(/^tcp:(.*):(\d+)$/) ?? [];
  const socket = port ? net.connect(Number(port), host) : net.connect(address.replace('unix:', ''));
  fs.createReadStream(file, { highWaterMark: SEND_BYTES }).pipe(socket);
  return text(socket);
}

/** The daemon's whole life: it starts, takes the input, and finishes its files on SIGTERM. */
function streamToDaemon(input, listen) {
  return withOutputs(input, async (dir) => {
    const daemon = start(TRACED, ['run', '--listen', listen, '--out', dir]);
    let receipt, cost;
    try {
      const [, address] = await daemon.logged(/listening on (\S+)\s/);
      receipt = await send(input.file, address);
    } finally {
      // If the daemon failed, its log says more than the sender's broken pipe.
      daemon.stop();
      cost = await daemon.finished;
    }
    assert.ok(receipt, 'the daemon closed the connection without a receipt');
    assert.deepEqual(JSON.parse(receipt), { received: input.events, rejected: 0 });
    return cost;
  });
}

// A socket's path is limited to 108 bytes, which a deep checkout would pass.
const withUnixAddress = (work) =>
  withScratchDir(os.tmpdir(), (dir) => work(`unix:${dir}/events.sock`));

export const overUnixSocket = (input) => withUnixAddress((listen) => streamToDaemon(input, listen));

export const overTcp = (input) => streamToDaemon(input, 'tcp:127.0.0.1:0');

/** The daemon's whole life, with the input as a file to tail. */
export const tail = (input) =>
  withUnixAddress((listen) =>
    withOutputs(input, async (dir) => {
      const daemon = start(TRACED, ['run', '--listen', listen, '--tail', input.file, '--out', dir]);
      await daemon.logged(/tailing /);
      await sleep(TAIL_MS);
      daemon.stop();
      return daemon.finished;
    }),
  );

export const profProcess = (input) => measure(process.execPath, ['--prof-process', input.file]);

export function convert(input) {
  return withOutputs(input, (dir) => {
    const outputs = SUFFIXES.flatMap((suffix) => ['-o', path.join(dir, `out${suffix}`)]);
    return measure(TRACED, ['convert', '--strict', input.file, ...outputs]);
  });
}

export async function parseWithJsonC(input) {
  const cost = await measure(path.join(BENCH_DIR, 'json_c_parse'), [input.file]);
  assert.equal(Number(cost.stdout), input.events, 'json-c did not parse every line');
  return cost;
}
