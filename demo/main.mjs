// Traces and profiles a Node service under load, as `./dev demo` does.
//
//   node demo/main.mjs TRACED DIR
//
// DIR must not exist. The paths of the files to open go to standard output.

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { load } from './load.mjs';
import { start } from './program.mjs';

const SECONDS = 3;
const SERVICE = fileURLToPath(new URL('service.mjs', import.meta.url));

const [traced, dir] = process.argv.slice(2).map((arg) => path.resolve(arg));
fs.mkdirSync(dir);
fs.mkdirSync(path.join(dir, 'logs'));

// A socket's path is limited to 108 bytes, which a deep checkout would pass.
const socketDir = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-demo-'));
const socket = path.join(socketDir, 'events.sock');
process.on('exit', () => fs.rmSync(socketDir, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));
process.on('SIGTERM', () => process.exit(143));

/**
 * @param {string[]} command
 * @param {RegExp} ready
 */
function showAndStart(command, ready) {
  console.error(`$ ${command.map((arg) => (/[\s*]/.test(arg) ? `'${arg}'` : arg)).join(' ')}`);
  return start(command, dir, ready);
}

const daemon = await showAndStart(
  [traced, 'run', '--listen', `unix:${socket}`, '--tail', 'logs/*.log', '--out', 'traces'],
  /tailing /,
);
const service = await showAndStart(
  [process.execPath, '--prof', '--logfile=logs/v8.log', '--no-log-source-code', SERVICE, socket],
  /serving (\S+)\n/,
);

console.error(`\nLoading the service for ${SECONDS} seconds...`);
const { requests, slow } = await load(service.match[1], SECONDS);

service.child.stdin.end();
await service.ended;
daemon.child.kill('SIGTERM');
await daemon.ended;

console.error(`${requests} requests, ${slow} of them slow. The files to open:\n`);
for (const name of fs.readdirSync(path.join(dir, 'traces')).sort()) {
  if (!name.startsWith('.')) console.log(path.join(dir, 'traces', name));
}
console.error(`
The .pftrace is for https://ui.perfetto.dev. Zoom in (w) on a wide "GET /report" of "shop" and drag
across the Callstacks track above it: the flame graph shows that findRepeatCustomers made it slow.
The .speedscope.json is for https://www.speedscope.app. Press t to switch between spans and samples.`);
