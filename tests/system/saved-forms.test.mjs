// The way a file was saved changes neither which reader takes it nor what that reads.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import zlib from 'node:zlib';
import { names } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { ndjson, numbered, X } from './support/events.mjs';
import { dump, sampledProfile, saveAs, statsOf, succeed } from './support/formats.mjs';
import { scratchFile } from './support/paths.mjs';
import { randomSamples, randomTrace } from './support/random-trace.mjs';
import { Random } from './support/random.mjs';

const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');

function reordered(value, order) {
  if (Array.isArray(value)) return value.map((item) => reordered(item, order));
  if (value?.constructor !== Object) return value;
  const keys = order(Object.keys(value));
  return Object.fromEntries(keys.map((key) => [key, reordered(value[key], order)]));
}

const OF_BYTES = {
  gzip: (bytes) => zlib.gzipSync(bytes),
  'two gzip members': (bytes) =>
    Buffer.concat(
      [Buffer.from(bytes).subarray(0, 5), Buffer.from(bytes).subarray(5)].map((part) =>
        zlib.gzipSync(part),
      ),
    ),
};
const OF_TEXT = {
  ...OF_BYTES,
  BOM: (text) => `\ufeff${text}`,
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  CR: (text) => text.replaceAll('\n', '\r'),
  'UTF-16LE': utf16,
  'UTF-16BE': (text) => utf16(text).swap16(),
  'gzipped UTF-16': (text) => zlib.gzipSync(utf16(text)),
  'a blank line first': (text) => `\n${text}`,
  'blank lines and spaces': (text) => `\n\n${text.replaceAll('\n', ' \t\n\n')}`,
  'no last line break': (text) => text.trimEnd(),
};
const inOrder = (order) => (text) => JSON.stringify(reordered(JSON.parse(text), order));
const OF_JSON = {
  ...OF_TEXT,
  'one line': (text) => JSON.stringify(JSON.parse(text)),
  tabs: (text) => JSON.stringify(JSON.parse(text), null, '\t'),
  'commas first': (text) => text.replace(/,\n( *)/g, '\n$1, ').replace(/^([ ,]*"\w+"):/gm, '$1 :'),
  'sorted keys': inOrder((keys) => keys.sort()),
  'reversed keys': inOrder((keys) => keys.reverse()),
};

/** A copy of a random trace in that format, with both slices and samples. */
async function specimen(format) {
  const random = new Random(1);
  const profile = sampledProfile(randomSamples(random, 50), 'milliseconds');
  const inputs = [ndjson(randomTrace(random).events), JSON.stringify(profile)];
  const files = inputs.map((text) => scratchFile(text));
  return (await traced(['convert', ...files, '-o', '-', '--to', format])).stdout;
}

const indented = (bytes) => JSON.stringify(JSON.parse(bytes), null, 2);

for (const [format, forms, prepare] of [
  ['speedscope', OF_JSON, indented],
  ['firefox', OF_JSON, indented],
  ['folded', OF_TEXT, (bytes) => `日本;é 1\n${bytes}`],
  ['perfetto', OF_BYTES, (bytes) => bytes],
]) {
  test(`${format} reads the same however it was saved`, async () => {
    const original = prepare(await specimen(format));
    const read = async (content, ...flags) => {
      const { stdout } = await succeed(
        ['convert', '--strict', ...flags, '-', '-o', '-', '--to', 'ndjson'],
        { input: content },
      );
      return stdout
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    };
    const expected = await read(original, '--from', format);
    assert.ok(expected.some(({ name }) => name === 'ProfileChunk'));
    for (const [form, save] of Object.entries(forms)) {
      assert.deepEqual(await read(save(original)), expected, form);
    }
  });
}

test('a file is read in place as it is from a pipe', async () => {
  for (const format of ['speedscope', 'firefox', 'folded']) {
    const text = (await specimen(format)).toString();
    const expected = await statsOf(scratchFile(zlib.gzipSync(text)));
    assert.ok(expected.samples > 0);
    for (const form of [text, OF_TEXT.BOM(text), utf16(text)]) {
      assert.deepEqual(await statsOf(scratchFile(form)), expected, format);
    }
  }
});

test('a file that is cut short never passes for whole', async () => {
  for (const format of ['speedscope', 'firefox', 'perfetto', 'folded']) {
    const whole = await specimen(format);
    // Plain folded stacks have no end to miss, and neither have whole packets.
    const plain = { folded: [], perfetto: [whole.subarray(0, -1)] }[format] ?? [
      whole.subarray(0, whole.length >> 1),
      whole.subarray(0, whole.lastIndexOf('}')),
    ];
    const packed = zlib.gzipSync(whole);
    for (const cut of [...plain, packed.subarray(0, packed.length >> 1), packed.subarray(0, -4)]) {
      const args = ['convert', '--strict', scratchFile(cut), '-o', 'out.json'];
      const { status, stderr } = await traced(args);
      assert.equal(status, 1, `${format}: ${stderr}`);
      assert.match(stderr, /cut short|ends (inside|in the middle)/, format);
    }
  }
});

test('trace events are never taken for another format', async () => {
  const events = numbered('n', 3);
  const lookalikes = {
    meta: { interval: 1, startTime: 2 },
    threads: [],
    counters: [],
    shared: { frames: [] },
    profiles: [{ unit: 'none' }],
    $schema: 'https://www.speedscope.app/file-format-schema.json',
  };
  const indentedEvents = JSON.stringify({ traceEvents: events }, null, 2);
  const inputs = {
    'members of a document': JSON.stringify({ ...lookalikes, traceEvents: events }),
    'members of an event': ndjson(events.map((e) => ({ ...lookalikes, ...e }))),
    'a header line': ndjson([{ meta: lookalikes.meta }, ...events]),
    'commas first': OF_JSON['commas first'](indentedEvents),
    'lines of a log': `${'listening on port 8080\n'.repeat(5)}${ndjson(events)}`,
    'a cut line first': `{"name":"cut", "ts": 12\n${ndjson(events)}`,
  };
  for (let blanks = 1; blanks < 14; blanks += 3) {
    inputs[`${blanks} blank lines`] = '\n'.repeat(blanks) + ndjson(events);
    inputs[`${blanks} spaces`] = `\n${' '.repeat(4 * blanks)}${indentedEvents}`;
  }
  for (const [why, text] of Object.entries(inputs)) {
    const slices = (await dump(scratchFile(text))).events.filter(({ ph }) => ph === 'X');
    assert.deepEqual(names(slices), names(events), why);
  }
});

test('the name of a file does not choose its reader', async () => {
  const copy = fs.readFileSync(await saveAs('speedscope', scratchFile(ndjson([X('a', 0, 1)]))));
  assert.deepEqual(names((await statsOf(scratchFile(copy, 'a.pftrace'))).spans), ['a']);
});
