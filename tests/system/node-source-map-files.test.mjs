// How the Node client reads source maps: their forms, their faults and their size.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire, SourceMap } from 'node:module';
import path from 'node:path';
import test from 'node:test';
import { transformSync } from 'esbuild';
import { CLIENT } from './support/client.mjs';
import { scratchDir } from './support/paths.mjs';
import { Listener } from './support/preloaded.mjs';
import { run } from './support/process.mjs';

const lib = (name) => path.join(CLIENT, 'lib', name);
const require = createRequire(import.meta.url);

const SOURCE = `// Grüße "aus" \\ Köln 🎄
export function addUp(list: number[]) {
  return list.reduce((sum, item) => sum + item, 0);
}
export const double = <T>(value: T): T[] => [value, value];
`;
const ADD_UP = { functionName: 'addUp', lineNumber: 1 };

function compile(source = SOURCE) {
  const options = { loader: 'ts', format: 'cjs', minify: true, sourcefile: 'sum.ts' };
  const { code, map } = transformSync(source, { ...options, sourcemap: true });
  return { code, map: JSON.parse(map) };
}

/** Writes a script and its map, and returns the frame that V8 would give for `addUp`. */
function deploy({ code, map }, { url = 'main.js.map', dir = scratchDir() } = {}) {
  const file = path.join(dir, 'main.js');
  fs.writeFileSync(file, `${code}//# sourceMappingURL=${url}\n`);
  if (map) fs.writeFileSync(`${file}.map`, typeof map === 'string' ? map : JSON.stringify(map));
  const { 1: functionName, index } = /function (\w+)\(\w\)\{return \w\.reduce/.exec(code);
  const lines = code.slice(0, code.indexOf('(', index)).split('\n');
  return {
    functionName,
    url: file,
    lineNumber: lines.length - 1,
    columnNumber: lines.at(-1).length,
  };
}

const beside = (frame, name) => path.join(path.dirname(frame.url), name);
const withoutColumn = ({ columnNumber: _, ...rest }) => rest;

/** Runs `main(resolve, given)` in a new process. Resolves to its `result` and the `warnings`. */
async function inProcess(t, given, main = (resolve, frames) => resolve(frames), flags = []) {
  const source = `require(${JSON.stringify(CLIENT)});
    const maps = require(${JSON.stringify(lib('source-maps.js'))});
    const resolve = (frames) => {
      const copy = structuredClone(frames);
      return new Promise((done) => maps.withOriginalFrames(copy, () => done(copy)));
    };
    setInterval(() => {}, 1000);
    (${main})(resolve, ${JSON.stringify(given)}, maps).then((result) => {
      console.log(JSON.stringify(result));
      process.exit();
    });`;
  const listener = new Listener(t);
  const args = ['--no-warnings', ...flags, '-e', source];
  const ended = await run(process.execPath, args, { env: { TRACED_SOCKET: listener.address } });
  assert.deepEqual([ended.status, ended.stderr], [0, '']);
  const { events } = await listener.drained();
  const warnings = events.filter(({ name }) => name === 'source map not used');
  return { result: JSON.parse(ended.stdout), warnings: warnings.map(({ args }) => args) };
}

test('each form of map gives the name, the file and the line', async (t) => {
  const { code, map } = compile();
  const json = JSON.stringify(map);
  const changed = (changes, options) => deploy({ code, map: { ...map, ...changes } }, options);
  const sourceOnDisk = changed({ names: [], sourcesContent: undefined });
  fs.writeFileSync(beside(sourceOnDisk, 'sum.ts'), SOURCE);
  const packed = path.join(scratchDir(), 'dist');
  fs.mkdirSync(packed);
  fs.writeFileSync(path.join(packed, '../package.json'), '{}');
  const sections = [
    {
      offset: { line: 0, column: 0 },
      map: { version: 3, sources: ['other.ts'], mappings: 'AAAA' },
    },
    { map, offset: { line: 1, column: 4 } },
  ];
  const cases = [
    [changed({ sourcesContent: undefined })],
    [changed({ names: [] })],
    [sourceOnDisk],
    [changed({ sourceRoot: '../src' }), '../src/sum.ts'],
    [
      changed({ sources: ['webpack://@a/b/./node_modules/c/sum.ts?1f2e'] }, { dir: packed }),
      '../node_modules/c/sum.ts',
    ],
    [deploy({ code: `a;\nb=1;${code}`, map: { version: 3, sections } })],
    [deploy({ code, map: `\ufeff)]}'\r\n${JSON.stringify(map, null, 2).replaceAll('/', '\\/')}` })],
    [deploy({ code }, { url: `data:application/json,${encodeURIComponent(json)}` })],
    [
      deploy(
        { code },
        { url: `data:application/json;base64,${Buffer.from(json).toString('base64')}` },
      ),
    ],
    [changed({}, { url: 'main.js.map?v=2\r\n//# debugId=1f2e' })],
  ];
  const { result, warnings } = await inProcess(
    t,
    cases.map(([frame]) => frame),
  );
  assert.deepEqual(warnings, []);
  assert.deepEqual(
    result.map(withoutColumn),
    cases.map(([frame, file = 'sum.ts']) => ({ ...ADD_UP, url: beside(frame, file) })),
  );
});

test('a broken or stale map leaves the old frames, and one warning', async (t) => {
  const { code, map } = compile();
  const fifo = deploy({ code });
  execFileSync('mkfifo', [`${fifo.url}.map`]);
  const tooMany = { ...map, sources: Array(100_000).fill('') };
  const cases = [
    [deploy({ code, map: JSON.stringify(map).slice(0, -40) }), /cut short at byte \d+/],
    [deploy({ code, map: '<html>' }), /not a JSON object/],
    [deploy({ code, map: {} }), /no mappings/],
    [deploy({ code, map: { ...map, mappings: 'AAAA,A!' } }), /not valid at byte \d+/],
    [deploy({ code, map: `{"a":${'['.repeat(64)}` }), /nested too deeply/],
    [deploy({ code, map: tooMany }), /more than 100000 sources/],
    [deploy({ ...compile(`console.log("new");\n${SOURCE}`), map }), /does not match the script/],
    [fifo, /not a regular file/],
    [deploy({ code })],
    [deploy({ code, map }, { url: 'http://127.0.0.1:1/main.js.map' })],
  ];
  const frames = cases.map(([frame]) => frame);
  const twice = (resolve, frames) => resolve(frames).then(() => resolve(frames));
  const { result, warnings } = await inProcess(t, frames, twice);
  assert.deepEqual(result, frames);
  for (const [frame, reason] of cases) {
    const own = warnings.filter(({ file }) => file === frame.url);
    assert.equal(own.length, reason ? 1 : 0, String(reason));
    if (reason) assert.match(own[0].reason, reason);
  }
});

test('files that a deploy overwrites are used only if they were read before', async (t) => {
  const [early, late] = [deploy(compile()), deploy(compile())];
  const other = deploy(compile(`\n\n${SOURCE.replace('addUp', 'total')}`));
  const main = async (resolve, { early, late, other }) => {
    await resolve([{ ...early, functionName: 'earlier' }]);
    for (const { url } of [early, late]) {
      for (const suffix of ['', '.map'])
        require('fs').copyFileSync(other.url + suffix, url + suffix);
    }
    return resolve([early, late]);
  };
  const { result, warnings } = await inProcess(t, { early, late, other }, main);
  assert.deepEqual(withoutColumn(result[0]), { ...ADD_UP, url: beside(early, 'sum.ts') });
  assert.deepEqual(result[1], late);
  assert.deepEqual(warnings, [
    { file: late.url, reason: `${late.url} changed after the process started` },
  ]);
});

test('under the permission model, frames that may not be read stay as they are', async (t) => {
  const frames = [deploy(compile())];
  const known = (flag) => process.allowedNodeEnvironmentFlags.has(flag);
  const flags = [
    known('--permission') ? '--permission' : '--experimental-permission',
    `--allow-fs-read=${CLIENT}/*`,
  ];
  if (!known(flags[0])) return t.skip('this Node has no permission model');
  assert.deepEqual(await inProcess(t, frames, undefined, flags), { result: frames, warnings: [] });
});

test('a 50 MB map is read in many turns and little memory, and calls end in order', async (t) => {
  const { code, map } = compile();
  const lines = 1_000_000;
  const filler = {
    sources: ['filler.ts'],
    sourcesContent: ['a = "b" + c + d + e;\n'.repeat(lines)],
    mappings: 'AACA,CAAA,CAAA,CAAA,CAAA;'.repeat(lines),
  };
  const sections = [
    { offset: { line: 0, column: 0 }, map: filler },
    { offset: { line: lines, column: 0 }, map },
  ];
  const frame = deploy({ code: 'a=b+c\n'.repeat(lines) + code, map: { version: 3, sections } });
  const main = async (resolve, frame) => {
    const before = process.memoryUsage.rss();
    const seen = { turns: 0, grownMiB: 0, order: [] };
    setInterval(() => {
      seen.turns++;
      seen.grownMiB = Math.max(seen.grownMiB, (process.memoryUsage.rss() - before) / 2 ** 20);
    }, 1);
    const both = [[frame], []].map((frames, i) => resolve(frames).then(() => seen.order.push(i)));
    await Promise.all(both);
    return { ...seen, frames: await resolve([frame]) };
  };
  const { result } = await inProcess(t, frame, main);
  assert.deepEqual(withoutColumn(result.frames[0]), { ...ADD_UP, url: beside(frame, 'sum.ts') });
  assert.deepEqual(result.order, [0, 1]);
  assert.ok(result.turns > 10 && result.grownMiB < 32, JSON.stringify(result));

  const flood = async (_, frame, { withOriginalFrames }) => {
    let done = 0;
    for (let i = 0; i < 20; i++) withOriginalFrames([{ ...frame }], () => done++);
    return done;
  };
  assert.equal((await inProcess(t, frame, flood)).result, 4, 'at most 16 calls wait');
});

const { inMemory, MapError } = require(lib('source-maps/bytes.js'));
const { SourceMap: OurMap } = require(lib('source-maps/map.js'));

function finish(steps) {
  for (;;) {
    const { done, value } = steps.next();
    if (done) return value;
  }
}

const everySegment = (map) => map.between({ line: 0, column: 0 }, { line: Infinity, column: 0 });

test("a map of many blocks reads as Node's own decoder reads it", () => {
  const copies = Array.from({ length: 600 }, (_, i) => SOURCE.replace(/addUp|double/g, `$&${i}`));
  const { map } = compile(copies.join(''));
  const lines = map.sourcesContent[0].split('\n');
  const reference = new SourceMap(map);
  const ours = finish(OurMap.read(inMemory(Buffer.from(JSON.stringify(map)))));
  const segments = everySegment(ours);
  assert.equal(segments.length, map.mappings.split(/[,;]/).filter(Boolean).length);
  for (const segment of segments.filter((_, i) => i % 17 === 0)) {
    const { originalLine: line, originalColumn: column } = reference.findEntry(
      segment.line,
      segment.column,
    );
    assert.deepEqual([segment.originalLine, segment.originalColumn], [line, column]);
    assert.deepEqual(ours.between(segment, segment), [segment]);
    assert.equal(ours.nameOf(segment), map.names[segment.name]);
    const excerpt = finish(ours.contentOf(segment).around({ line, column }, 256));
    assert.ok(
      excerpt.text.startsWith(lines[line].slice(column), excerpt.indexOf({ line, column })),
    );
  }
});

test('a map with any byte changed is read, or refused with a reason', () => {
  const json = Buffer.from(JSON.stringify(compile().map));
  let refused = 0;
  for (let at = 0; at < json.length; at++) {
    for (const byte of Buffer.from('"\\,;:{}[]g\0\xff', 'latin1')) {
      try {
        const map = finish(OurMap.read(inMemory(Buffer.from(json).fill(byte, at, at + 1))));
        for (const segment of everySegment(map).slice(-1)) {
          map.sourceOf(segment);
          map.nameOf({ ...segment, name: 0 });
          map.contentOf(segment)?.around({ line: 1, column: 0 }, 256).next();
        }
      } catch (error) {
        assert.ok(error instanceof MapError, `${byte} at ${at}: ${error.stack}`);
        refused++;
      }
    }
  }
  assert.ok(refused > 0);
});

test('a function is named by what it is assigned to, and a callback is not', () => {
  const { assignedName } = require(lib('source-maps/names.js'));
  const cases = {
    'export const f = async <T>(@a: T) => a': 'f',
    'const f: Map<A, B> | ((a) => void) = @(a): void => {}': 'f',
    'class A {\n  private f: Handler = @a => a': 'f',
    'x = { a: 1, f: @function () {} }': 'f',
    'const x = (@() => 1)()': undefined,
    'const x = list.map(@(a) => a)': undefined,
    'const x = a ? b : @() => 1': undefined,
    'const x = @(a + b) * 2;': undefined,
  };
  for (const [text, name] of Object.entries(cases)) {
    assert.equal(assignedName(text.replace('@', ''), text.indexOf('@')), name, text);
  }
});
