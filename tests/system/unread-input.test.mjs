// Input that has content never ends in an empty output and status 0.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { traced, tryConvert } from './support/cli.mjs';
import { ndjson, X } from './support/events.mjs';
import { saveAs, statsOf, succeed, SUFFIXES } from './support/formats.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';
import { F, HEADER } from './support/v8-log.mjs';
import { message } from './support/wire.mjs';

const json = JSON.stringify;
const TRACE = ndjson([X('a', 0, 5)]);
const bytes = (text) => Buffer.from(text, 'latin1');
const resource = { 1: { 1: 'service.name', 2: { 1: 'shop' } } };
const METRICS = message({ 1: { 1: resource, 2: { 2: { 1: 'http.requests' } } } });
const zipkin = { name: 'get', traceId: 'a', id: 'b', timestamp: 1, binaryAnnotations: [] };
const FTRACE = ' app-1 [000] ...1 1.000020: tracing_mark_write: B|1|draw\n';
const inTar = (file) =>
  execFileSync('tar', ['-C', path.dirname(file), '-cf', '-', path.basename(file)]);

const FOREIGN = [
  ['metrics or logs', METRICS],
  ['metrics or logs', Buffer.concat([Buffer.from([0, 0, 0, METRICS.length]), METRICS])],
  ['metrics or logs', `${json({ resourceLogs: [{ scopeLogs: [] }] })}\n`.repeat(2)],
  ['heap snapshot', json({ snapshot: { meta: {}, node_count: 1 }, nodes: [1, 2] })],
  ['Zipkin', json([zipkin])],
  ['Zipkin', json([[zipkin]])],
  ['pprof', Buffer.from(new BigUint64Array([0n, 3n, 0n, 10000n, 0n]).buffer)],
  ['pprof', gzipSync('goroutine profile: total 4\n3 @ 0x43 0x44\n')],
  ['pprof', 'heap profile: 1: 64 [2: 128] @ heap/1048576\n'],
  ['pprof', '--- mutex:\ncycles/second=1000\nsampling period=1\n'],
  ['perf.data', bytes('PERFILE2h\0\0\0\0\0\0\0')],
  ['systrace', `# tracer: nop\n#\n${FTRACE}`],
  ['systrace', `<!DOCTYPE html>\n<script class="trace-data">\n${FTRACE}`],
  ['callgrind', '# callgrind format\nevents: Ir\nfn=main\n3 20\n4 100\n5 7\n'],
  ['callgrind', 'version: 1\nevents: Ir\n\nfl=a.c\nfn=main\n3 20\n4 100\n5 7\n6 9\n7 1\n'],
  ['zstd -d', bytes('\x28\xb5\x2f\xfd\x04\x58\x11\0\0[]')],
  ['xz -d', bytes('\xfd7zXZ\0\0\x04')],
  ['bzip2 -d', 'BZh91AY&SY and so on'],
  ['unzip', bytes(`PK\x03\x04\x14\0${TRACE}`)],
  ['tar -xf', inTar(scratchFile(TRACE))],
  ['tar -xf', gzipSync(inTar(scratchFile(TRACE)))],
];

FOREIGN.forEach(([name, content], i) => {
  test(`another tool's file is refused in one line that says "${name}" (${i})`, async () => {
    const { status, stderr, dir } = await tryConvert([scratchFile(content)]);
    assert.deepEqual([status, fs.readdirSync(dir), stderr.split('\n').length], [1, [], 2], stderr);
    assert.ok(stderr.includes(name), stderr);
  });
});

test('events that only resemble such a file are read', async () => {
  const event = X('a', 0, 5, { traceId: 'a', id: 'b' });
  for (const text of [
    json([event]),
    `${FTRACE}${TRACE}`,
    json({ head: 1, traceEvents: [event] }),
  ]) {
    assert.equal((await statsOf(scratchFile(text))).slices, 1, text);
  }
});

const allocations = { length: 1, time: [1], weight: [64], stack: [null] };
const firefox = (thread) =>
  json({ meta: { preprocessedProfileVersion: 50, startTime: 0 }, threads: [thread] });
const UNREAD = {
  OTLP: [METRICS, /OTLP/],
  'an Android log': [message({ 1: { 39: { 1: { 6: 'tag' } } } }), /perfetto.*does not read/],
  'a v8.log with no tick': [HEADER + F, /v8\.log with no ticks/],
  'a graph': [json({ nodes: [{ id: 1 }], links: [] }), /no CPU profile/],
  'ends alone': [ndjson([{ ph: 'E', ts: 1, pid: 1, tid: 1 }]), /only the ends/],
  'samples that are no table': [firefox({ samples: [{ time: 1 }] }), /must be a table/],
  allocations: [firefox({ jsAllocations: allocations }), /firefox.*does not read/],
  'a name and a bad event': [
    `${ndjson([{ ph: 'M', name: 'process_name', pid: 1, args: { name: 'a' } }])}{"ph":"X"}\n`,
    /no valid event/,
  ],
};

for (const [kind, [content, mention]] of Object.entries(UNREAD)) {
  test(`every command fails on ${kind}`, async () => {
    const [input, dir] = [scratchFile(content), scratchDir()];
    // A viewer is given a file in its own format as it is.
    const viewer = kind === 'OTLP' ? 'perfetto' : 'speedscope';
    for (const args of [
      ['convert', input, '-o', path.join(dir, 'out.pftrace')],
      ['convert', input, '-o', '-', '--to', 'chrome'],
      ['stats', input],
      ['diff', scratchFile(TRACE), input],
      ['open', input, '--in', viewer, '--port', '0', '--no-browser', '--timeout', '1s'],
    ]) {
      const { status, stdout, stderr } = await traced(args);
      assert.deepEqual([status, stdout.toString(), fs.readdirSync(dir)], [1, '', []], stderr);
      assert.match(stderr, mention);
    }
  });
}

test('an input with nothing to read is named, and costs no other', async () => {
  const idle = scratchFile(HEADER + F, 'idle.log');
  const { stdout, stderr } = await succeed(['stats', '--json', idle, scratchFile(TRACE)]);
  assert.equal(JSON.parse(stdout).slices, 1);
  assert.match(stderr, /idle\.log gives no events: it is a v8\.log/);
});

test('a format with no place for anything in the input is not written', async () => {
  const input = scratchFile(ndjson([{ ph: 'C', name: 'n', ts: 1, args: { v: 1 } }]));
  for (const suffix of [SUFFIXES.folded, SUFFIXES.speedscope]) {
    const output = scratchFile('earlier', `out${suffix}`);
    const { status, stderr } = await traced(['convert', input, '-o', output]);
    assert.deepEqual([status, fs.readFileSync(output, 'utf8')], [1, 'earlier']);
    assert.match(stderr, /holds only counters/);
  }
  assert.equal((await tryConvert([input])).status, 0, 'one of two outputs has them');
});

test('an empty trace, and a filter that drops everything, succeed', async () => {
  const empty = scratchFile('[]');
  const inputs = ['', '{"traceEvents":[]}', '{"nodes":[],"samples":[]}', firefox({})];
  for (const input of inputs) assert.equal((await statsOf(scratchFile(input))).slices, 0);
  for (const format of Object.keys(SUFFIXES)) {
    assert.equal((await statsOf(await saveAs(format, empty))).slices, 0, format);
  }
  assert.equal((await tryConvert([scratchFile(TRACE), '--filter', "name == 'b'"])).status, 0);
});
