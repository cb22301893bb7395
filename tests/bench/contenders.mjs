// The ways to process an input. Each resolves to its cost, and throws unless the work was done.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { measure, start } from './measure.mjs';
import { BENCH_DIR, TRACED, withScratchDir } from './paths.mjs';

const SUFFIXES = ['.pftrace', '.speedscope.json'];
const SEND_BYTES = 1 << 20;

/** Runs `write(dir)` and checks its files. They go to the build's disk: /tmp may be memory. */
function withOutputs(write) {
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
  return withOutputs(async (dir) => {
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
export const overUnixSocket = (input) =>
  withScratchDir(os.tmpdir(), (dir) => streamToDaemon(input, `unix:${dir}/events.sock`));

export const overTcp = (input) => streamToDaemon(input, 'tcp:127.0.0.1:0');

export function convert(input) {
  return withOutputs((dir) => {
    const outputs = SUFFIXES.flatMap((suffix) => ['-o', path.join(dir, `out${suffix}`)]);
    return measure(TRACED, ['convert', '--strict', input.file, ...outputs]);
  });
}

export async function parseWithJsonC(input) {
  const cost = await measure(path.join(BENCH_DIR, 'json_c_parse'), [input.file]);
  assert.equal(Number(cost.stdout), input.events, 'json-c did not parse every line');
  return cost;
}
