// The inputs: real recordings, made on first use and kept in build/recordings.
// An input is { file, bytes, events }.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { recordTypeScript } from '../system/support/node.mjs';
import { ticksIn } from '../system/support/v8-log.mjs';
import { ROOT } from './paths.mjs';

const SCALE = '10';
const DIR = path.join(ROOT, 'build/recordings', SCALE);
// At most 10: a copy's number is appended to ids as one digit.
const COPIES = 10;
const NEWLINE = 0x0a;
const WRITE_CHARS = 1 << 20;

async function describe(file) {
  let events = 0;
  for await (const chunk of fs.createReadStream(file)) {
    for (let at = -1; (at = chunk.indexOf(NEWLINE, at + 1)) >= 0;) events++;
  }
  return { file, bytes: fs.statSync(file).size, events };
}

/** The recording of a producer that tests/record-traces knows. */
export function recording(producer) {
  const file = path.join(DIR, `${producer}.ndjson`);
  if (!fs.existsSync(file)) {
    execFileSync(path.join(ROOT, 'tests/record-traces'), [DIR, producer], {
      env: { ...process.env, SCALE },
      stdio: 'inherit',
    });
  }
  return describe(file);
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
  const original = (await recording(producer)).file;
  const file = path.join(DIR, `${producer}-tenfold.ndjson`);
  if (!fs.existsSync(file) || fs.statSync(file).mtimeMs < fs.statSync(original).mtimeMs) {
    console.error(`writing ${path.relative(ROOT, file)}`);
    await pipeline(repeated(original), fs.createWriteStream(`${file}.part`));
    fs.renameSync(`${file}.part`, file);
  }
  return describe(file);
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
