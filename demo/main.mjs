// Loads two Node services that have no tracing code, finds the slowest request, and says why it
// was slow, as `./dev demo` does.
//
//   node demo/main.mjs TRACED DIR
//
// DIR must not exist. It gets the trace files.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { load } from './load.mjs';
import { start } from './program.mjs';

const DEMO = fileURLToPath(new URL('.', import.meta.url));
const PRELOAD = ['--import', 'traced-client/register'];

const [traced, dir] = process.argv.slice(2).map((arg) => path.resolve(arg));
// As `npm install ../clients/node` would.
fs.mkdirSync(dir);
fs.mkdirSync(path.join(dir, 'node_modules'));
fs.symlinkSync(path.join(DEMO, '../clients/node'), path.join(dir, 'node_modules/traced-client'));

// The daemon's sockets go here, where the services and commands find them and no other daemon.
const runtimeDir = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-demo-'));
process.env.XDG_RUNTIME_DIR = runtimeDir;
delete process.env.TRACED_SOCKET;
process.on('exit', () => fs.rmSync(runtimeDir, { recursive: true, force: true }));
process.on('SIGINT', () => process.exit(130));
process.on('SIGTERM', () => process.exit(143));

/**
 * @param {string} name
 * @param {string} script
 */
function startService(name, script) {
  console.log(`$ OTEL_SERVICE_NAME=${name} node ${PRELOAD.join(' ')} demo/${script} &`);
  process.env.OTEL_SERVICE_NAME = name;
  return start([process.execPath, ...PRELOAD, path.join(DEMO, script)], dir, /serving (\S+)\n/);
}

const ask = (/** @type {string[]} */ ...args) => execFileSync(traced, args, { encoding: 'utf8' });

function show(/** @type {string[]} */ ...args) {
  console.log(`\n$ traced ${args.join(' ')}\n${ask(...args).trimEnd()}`);
}

console.log('$ traced run &');
const daemon = await start([traced, 'run'], dir, /listening on /);
const stock = await startService('stock', 'stock.mjs');
process.env.STOCK_URL = stock.match[1];
const shop = await startService('shop', 'service.mjs');

console.log('\nLoading the shop for a few seconds...');
const { requests, warmAt } = await load(shop.match[1]);
console.log(`${requests} requests were answered.`);
for (const { child, ended } of [shop, stock]) {
  child.stdin.end();
  await ended;
}

const since = warmAt.toLocaleTimeString('en-GB', {
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  fractionalSecondDigits: 3,
});
show('find', '--since', since, '--top', '4');
const slowest = JSON.parse(ask('find', '--since', since, '--json'))[0].trace.slice(0, 16);
show('why', '--trace', slowest);
daemon.child.kill('SIGTERM');
await daemon.ended;

console.log(`
To see that request in Perfetto, run this. Leave out --trace to see them all.

$ ${traced} open ${path.join(dir, 'traces')} --trace ${slowest}`);
