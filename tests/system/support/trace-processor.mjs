// Runs SQL on a file with Perfetto's own trace processor: the WebAssembly build inside a copy of
// the Perfetto UI, or else a trace_processor_shell on PATH. Both speak one protocol.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import v8 from 'node:v8';
import { needsConda } from './conda.mjs';
import { ROOT } from './paths.mjs';
import { bytesField, Cursor, fields, intField } from './protobuf.mjs';

// Numbers from Perfetto's trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const RPC = { request: 2, fatal: 5, traceData: 101, queryArgs: 103, appended: 201, queried: 203 };
const CELL = { null: 1, integer: 2, real: 3, string: 4 };
const CHUNK_BYTES = 8 << 20;

// Optimising the engine takes each test file a second of CPU, which even the largest never win back.
v8.setFlagsFromString('--no-wasm-dynamic-tiering');
v8.setFlagsFromString('--no-wasm-tier-up');

const findIn = (dirs, name) => dirs.map((dir) => path.join(dir, name)).find(fs.existsSync);

const webDist = process.env.PERFETTO_WEB_DIST || path.join(ROOT, 'build/tools/perfetto');
const versions = fs.existsSync(webDist) ? fs.readdirSync(webDist) : [];
const bundle = findIn(
  versions.map((version) => path.join(webDist, version)),
  'engine_bundle.js',
);
const shell = findIn(process.env.PATH.split(path.delimiter), 'trace_processor_shell');

/** The remedy if there is no trace processor, else false. */
export const missing = !bundle && !shell && needsConda('Perfetto');

/** The options of a test that only the real one can do. In CI it is never skipped. */
export const NEEDS_PERFETTO = { skip: process.env.CI !== 'true' && missing };

/** What is thrown without it. */
export const NO_PERFETTO = new Error(missing);

const request = (method, ...args) =>
  bytesField(1, Buffer.concat([intField(RPC.request, method), ...args]));

/** The results in a stream of replies. Each kind of result has its error in field 2. */
function results(replies, kind) {
  const messages = fields([replies], 1);
  const found = fields(messages, kind);
  const error = [...fields(messages, RPC.fatal), ...fields(found, 2)].join('').trim();
  if (error) throw new Error(`Perfetto: ${error}`);
  return found;
}

// The bundle expects a Web Worker, so it gets stand-ins for the few globals it touches.
async function startEngine() {
  const quiet = () => {};
  const self = { location: { href: '' }, onmessage: undefined };
  const globals = {
    self,
    importScripts: quiet,
    console: { log: quiet, warn: quiet, error: quiet },
    XMLHttpRequest: class {
      send = quiet;
      open(_method, name) {
        this.response = fs.readFileSync(path.join(path.dirname(bundle), name));
      }
    },
  };
  new Function(...Object.keys(globals), fs.readFileSync(bundle, 'utf8'))(...Object.values(globals));
  await new Promise(setImmediate); // Its start-up ends in a promise callback.

  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes), onmessage: undefined };
  self.onmessage({ data: port });
  return (data) => {
    port.onmessage({ data });
    return Buffer.concat(replies.splice(0));
  };
}

// Starting an engine costs more than loading most files. A new file replaces an engine's last one.
const idleEngines = [];

async function loadInWasm(file) {
  const bytes = fs.readFileSync(file);
  // An empty file would leave the last one loaded.
  const exchange = (bytes.length && idleEngines.pop()) || (await startEngine());
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    const chunk = bytesField(RPC.traceData, bytes.subarray(at, at + CHUNK_BYTES));
    results(exchange(request(METHOD.append, chunk)), RPC.appended);
  }
  exchange(request(METHOD.finalize));
  return exchange;
}

// Native loading is quick enough to repeat for each query, which leaves no process to look after.
const loadInShell = (file) => (input) =>
  execFileSync(shell, ['--stdiod', file], { input, stdio: 'pipe', maxBuffer: Infinity });

/** A batch lists one type for each cell, and keeps the values in one column for each type. */
function cellsOf(batch) {
  const column = (id) => Buffer.concat(fields([batch], id));
  const integers = new Cursor(column(2));
  const reals = new Cursor(column(3));
  const strings = column(5).toString().split('\0').values();
  return Array.from(column(1), (type) => {
    if (type === CELL.null) return null;
    if (type === CELL.integer) return BigInt.asIntN(64, integers.varint());
    if (type === CELL.real) return reals.take(8).readDoubleLE();
    if (type === CELL.string) return strings.next().value;
    throw new Error(`unexpected cell type ${type}`);
  });
}

/**
 * Resolves to `query(sql)`, which gives rows as objects of BigInts, numbers, strings and nulls.
 * `query.release()` lets another file use its engine.
 */
export async function load(file) {
  if (missing) throw NO_PERFETTO;
  let exchange = bundle ? await loadInWasm(file) : loadInShell(file);

  const query = (sql) => {
    if (!exchange) throw new Error(`${file} is no longer loaded`);
    const args = bytesField(RPC.queryArgs, bytesField(1, Buffer.from(sql)));
    const found = results(exchange(request(METHOD.query, args)), RPC.queried);
    const columns = fields(found, 1).map(String);
    const cells = fields(found, 3).flatMap(cellsOf);
    const rows = [];
    for (let at = 0; at < cells.length;) {
      const row = {};
      for (const column of columns) row[column] = cells[at++];
      rows.push(row);
    }
    return rows;
  };
  query.release = () => {
    if (bundle) idleEngines.push(exchange);
    exchange = undefined;
  };
  return query;
}
