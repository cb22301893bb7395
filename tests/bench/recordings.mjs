// The inputs: real recordings, made on first use and kept in build/recordings.
// An input is { file, bytes, events }.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { pipeline } from 'node:stream/promises';
import zlib from 'node:zlib';
import { recordTypeScript } from '../system/support/node.mjs';
import { ticksIn } from '../system/support/v8-log.mjs';
import { ROOT } from './paths.mjs';

const SCALE = '10';
const DIR = path.join(ROOT, 'build/recordings', SCALE);
// At most 10: a copy's number is appended to ids as one digit.
const COPIES = 10;
const NEWLINE = 0x0a;
const READ_BYTES = 1 << 20;
const WRITE_CHARS = 1 << 20;

/** The producers of trace events, with their labels. */
export const PRODUCERS = {
  chrome: 'Chromium',
  node: 'Node',
  clang: 'clang',
  typescript: 'TypeScript',
  viztracer: 'viztracer',
  cmake: 'CMake',
};
/** Those that the goals for speed were set on. */
export const MAIN_PRODUCERS = ['chrome', 'node', 'clang'];

/** The number of lines that end between two offsets of a file. */
export function countLines(file, start, end) {
  if (start === end) return 0;
  const fd = fs.openSync(file);
  const buffer = Buffer.allocUnsafe(Math.min(READ_BYTES, end - start));
  let lines = 0;
  while (start < end) {
    const length = fs.readSync(fd, buffer, 0, Math.min(buffer.length, end - start), start);
    const chunk = buffer.subarray(0, length);
    for (let at = -1; (at = chunk.indexOf(NEWLINE, at + 1)) >= 0;) lines++;
    start += length;
  }
  fs.closeSync(fd);
  return lines;
}

function describe(file) {
  const bytes = fs.statSync(file).size;
  return { file, bytes, events: countLines(file, 0, bytes) };
}

function recorded(producer, suffix) {
  const file = path.join(DIR, producer + suffix);
  if (!fs.existsSync(file)) {
    execFileSync(path.join(ROOT, 'tests/record-traces'), [DIR, producer], {
      env: { ...process.env, SCALE },
      stdio: 'inherit',
    });
  }
  return file;
}

/** The recording of one of PRODUCERS, as NDJSON. Its `document` is the producer's own file. */
export async function recording(producer) {
  const lines = describe(recorded(producer, '.ndjson'));
  return { ...lines, document: recorded(producer, '.json') };
}

/** A Gecko profile. It is one line, so to json-c it is one event. */
export function firefoxProfile() {
  const file = recorded('firefox', '.json');
  return { file, bytes: fs.statSync(file).size, events: 1 };
}

/** Keeps what comes out of a pipeline of `stages()` as `name`, until the file `source` changes. */
async function keep(name, source, stages) {
  const file = path.join(DIR, name);
  if (!fs.existsSync(file) || fs.statSync(file).mtimeMs < fs.statSync(source).mtimeMs) {
    console.error(`writing ${path.relative(ROOT, file)}`);
    fs.mkdirSync(DIR, { recursive: true });
    await pipeline(...stages(), fs.createWriteStream(`${file}.part`));
    fs.renameSync(`${file}.part`, file);
  }
  return file;
}

/** An input of the pieces of NDJSON that `content()` gives. It is made again if `source` changes. */
export const derived = async (name, source, content) =>
  describe(await keep(name, source, () => [content()]));

/** The same input at gzip's default level. */
export async function gzipped(input) {
  const stages = () => [fs.createReadStream(input.file), zlib.createGzip({ level: 6 })];
  const file = await keep(`${path.basename(input.file)}.gz`, input.file, stages);
  return { ...input, file, bytes: fs.statSync(file).size };
}

const readLines = (file) => readline.createInterface({ input: fs.createReadStream(file) });

async function durationUs(file) {
  let first = Infinity;
  let last = -Infinity;
  for await (const line of readLines(file)) {
    const { ph, ts, dur = 0 } = JSON.parse(line);
    // Metadata is stamped 0, whatever the clock of the rest.
    if (ph === 'M' || !ts) continue;
    first = Math.min(first, ts);
    last = Math.max(last, ts + dur);
  }
  return Math.ceil(last - first);
}

function moveToCopy(event, copy, periodUs) {
  for (const key of ['ts', 'tts']) {
    if (event[key]) event[key] = Number((event[key] + copy * periodUs).toFixed(3));
  }
  const renumber = (holder, key) => {
    const id = holder?.[key];
    if (id !== undefined) holder[key] = typeof id === 'number' ? id * COPIES + copy : id + copy;
  };
  renumber(event, 'id');
  renumber(event, 'bind_id');
  renumber(event.id2, 'local');
  renumber(event.id2, 'global');
  return event;
}

async function* repeated(file) {
  const periodUs = (await durationUs(file)) + 1;
  let chunk = '';
  for (let copy = 0; copy < COPIES; copy++) {
    for await (const line of readLines(file)) {
      chunk += `${JSON.stringify(moveToCopy(JSON.parse(line), copy, periodUs))}\n`;
      if (chunk.length < WRITE_CHARS) continue;
      yield chunk;
      chunk = '';
    }
  }
  yield chunk;
}

/** As if the producer had run ten times as long: each copy follows the last, with its own ids. */
export async function tenfoldRecording(producer) {
  const { file } = await recording(producer);
  return derived(`${producer}-tenfold.ndjson`, file, () => repeated(file));
}

/** A v8.log of 100 MB or more: the TypeScript compiler at work on itself. Its events are ticks. */
export function typeScriptLog() {
  const file = path.join(ROOT, 'build/recordings/v8/typescript.log');
  // A log older than its Node has lost the names of its native code.
  if (!fs.existsSync(file) || fs.statSync(file).mtimeMs < fs.statSync(process.execPath).ctimeMs) {
    console.error(`writing ${path.relative(ROOT, file)}`);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    recordTypeScript(`${file}.part`, '_tsc.js', 100e6);
    fs.renameSync(`${file}.part`, file);
  }
  return { file, bytes: fs.statSync(file).size, events: ticksIn(file) };
}
