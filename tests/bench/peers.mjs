// Other programs at the same work. Each resolves to its cost, and throws unless the work was done.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { scratchFile } from '../system/support/paths.mjs';
import { until } from '../system/support/process.mjs';
import { measure, start } from './measure.mjs';
import { BENCH_DIR, withScratchDir } from './paths.mjs';
import { countLines } from './recordings.mjs';
import { inBulk } from './senders.mjs';

const HOST = '127.0.0.1';
// Debian keeps daemons off an ordinary user's PATH.
const PROGRAM_DIRS = [...process.env.PATH.split(path.delimiter), '/usr/sbin', BENCH_DIR];

/** The path of a program, if it is installed. */
export const find = (name) => PROGRAM_DIRS.map((dir) => path.join(dir, name)).find(fs.existsSync);

async function freePort() {
  const server = net.createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** It does not connect, since socat takes only one connection. */
function isListening(port) {
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  return fs.readFileSync('/proc/net/tcp', 'utf8').includes(`:${hex} 00000000:0000 0A`);
}

/**
 * The whole life of a program that copies lines from TCP to a file. It has the arguments of
 * `argsFor(port, file)`, and is stopped once the file has every event, unless it `endsByItself`.
 * `send` is one of senders.mjs.
 */
function collect(name, input, argsFor, { send = inBulk, endsByItself = false } = {}) {
  return withScratchDir(BENCH_DIR, async (dir) => {
    const [port, file] = [await freePort(), path.join(dir, 'lines')];
    const program = start(find(name), argsFor(port, file));
    try {
      await until(
        () => isListening(port),
        () => `${name} to listen`,
      );
      await send(input, `tcp:${HOST}:${port}`, ({ socket }) => socket.end());
      let [bytes, lines] = [0, 0];
      const isWhole = () => {
        const size = fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
        lines += countLines(file, bytes, size);
        bytes = size;
        return lines >= input.events;
      };
      await until(isWhole, () => `${name}, which wrote ${lines} of ${input.events} lines`);
      assert.equal(lines, input.events, `lines that ${name} wrote`);
      if (endsByItself) await program.finished;
    } finally {
      program.stop();
    }
    return program.finished;
  });
}

export function socat(input) {
  const argsFor = (port, file) => {
    return ['-u', '-b', String(1 << 18), `TCP-LISTEN:${port},bind=${HOST}`, `CREATE:${file}`];
  };
  return collect('socat', input, argsFor, { endsByItself: true });
}

const rsyslogConfig = (port, file) => `
global(workDirectory="${path.dirname(file)}" maxMessageSize="4m")
module(load="imptcp")
module(load="mmjsonparse")
template(name="line" type="string" string="%$!%\\n")
input(type="imptcp" address="${HOST}" port="${port}" ruleset="events" socketBacklog="4096")
ruleset(name="events") {
  action(type="mmjsonparse" cookie="" useRawMsg="on")
  if $parsesuccess == "OK" then
    action(type="omfile" file="${file}" template="line" ioBufferSize="256k")
}
`;

export function rsyslog(input, options) {
  const argsFor = (port, file) => [
    '-n',
    '-i',
    'NONE',
    '-f',
    scratchFile(rsyslogConfig(port, file)),
  ];
  return collect('rsyslogd', input, argsFor, options);
}

export function fluentBit(input, options) {
  const plugin = (flag, name, properties) => [
    ...[flag, name],
    ...Object.entries(properties).flatMap(([key, value]) => ['-p', `${key}=${value}`]),
  ];
  const argsFor = (port, file) => [
    ...['--quiet', '--flush', '1'],
    // The sizes are in KiB.
    ...plugin('-i', 'tcp', {
      listen: HOST,
      port,
      chunk_size: 256,
      buffer_size: 4096,
      'net.backlog': 4096,
    }),
    ...plugin('-o', 'file', { match: '*', path: path.dirname(file), file: path.basename(file) }),
  ];
  return collect('fluent-bit', input, argsFor, options);
}

export async function jq(input) {
  const cost = await measure('jq', ['-n', 'reduce inputs as $event (0; . + 1)', input.file]);
  assert.equal(Number(cost.stdout), input.events, 'jq did not parse every line');
  return cost;
}

/** The time is that of parsing from memory, so there is no figure for memory. */
export async function simdjson(input) {
  const { stdout } = await measure(find('simdjson_parse'), [input.file]);
  const { parsed, cpuSeconds } = JSON.parse(stdout);
  assert.equal(parsed, input.events, 'simdjson did not parse every line');
  return { cpuSeconds };
}

function runScript(name, file) {
  const script = fileURLToPath(new URL(name, import.meta.url));
  return measure(process.execPath, ['--max-old-space-size=8192', script, file]);
}

function withSlices(cost) {
  assert.match(cost.stdout, /^[1-9]\d*$/m, 'Perfetto finds no slice');
  return cost;
}

export const importInSpeedscope = (file) => runScript('import-in-speedscope.mjs', file);

export const importInWebPerfetto = (file) =>
  runScript('import-in-perfetto.mjs', file).then(withSlices);

export function importInNativePerfetto(file) {
  const query = scratchFile('select count(*) as slices from slice');
  return measure('trace_processor_shell', ['-q', query, file]).then(withSlices);
}

export const profProcess = (input) => measure(process.execPath, ['--prof-process', input.file]);
