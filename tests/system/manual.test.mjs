// The links of the Markdown files resolve, and the examples of the reference pages work as printed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { traced } from './support/cli.mjs';
import { configFile } from './support/configured.mjs';
import { Daemon } from './support/daemon.mjs';
import { ROOT, scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';

const CODE_BLOCK = /^ *```(\w*)\n(.*?)^ *```$/gms;

const PAGES = ['.', 'docs', 'clients/node', 'demo'].flatMap((dir) =>
  fs
    .readdirSync(path.join(ROOT, dir))
    .filter((name) => name.endsWith('.md'))
    .map((name) => path.join(ROOT, dir, name)),
);

const proseOf = (file) => fs.readFileSync(file, 'utf8').replace(CODE_BLOCK, '');

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(file) {
  const anchors = new Set();
  for (const [, heading] of proseOf(file).matchAll(/^#+ (.*)$/gm)) {
    const slug = heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    let anchor = slug;
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${slug}-${repeat}`;
    anchors.add(anchor);
  }
  return anchors;
}

function brokenLinksOf(file) {
  const links = proseOf(file)
    .replace(/`[^`\n]*`/g, '')
    .matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g);
  return Array.from(links)
    .filter(([, name, anchor]) => {
      const target = name ? path.resolve(path.dirname(file), name) : file;
      return !fs.existsSync(target) || (anchor !== undefined && !anchorsOf(target).has(anchor));
    })
    .map(([link]) => link.slice(2, -1));
}

function examplesOf(page, language) {
  const text = fs.readFileSync(path.join(ROOT, 'docs', `${page}.md`), 'utf8');
  return Array.from(text.matchAll(CODE_BLOCK))
    .filter((block) => block[1] === language)
    .map((block) => block[2]);
}

/** Runs the first shell example of a page, and returns the directory that it ran in. */
async function runFirstExample(page, env) {
  const [cwd, bin] = [scratchDir(), scratchDir()];
  fs.symlinkSync(TRACED, path.join(bin, 'traced'));
  const options = { cwd, env: { PATH: `${bin}:${process.env.PATH}`, ...env } };
  const { status, stderr } = await run('sh', ['-ec', examplesOf(page, 'sh')[0]], options);
  assert.equal(status, 0, stderr);
  return cwd;
}

test('a missing file and a missing anchor are broken links', () => {
  const page = '# `a`, b\n[x](#a-b) [x](#c) [x](page.md#a-b) [x](no.md) [x](https://a.example)';
  assert.deepEqual(brokenLinksOf(scratchFile(page, 'page.md')), ['#c', 'no.md']);
});

test('every relative link and anchor resolves', () => {
  assert.ok(PAGES.includes(path.join(ROOT, 'docs/limits.md')));
  const broken = PAGES.flatMap((page) =>
    brokenLinksOf(page).map((link) => `${path.relative(ROOT, page)}: ${link}`),
  );
  assert.deepEqual(broken, []);
});

test('the examples of configurations and rules are valid', async () => {
  const headers = scratchFile(examplesOf('opentelemetry', '')[0]);
  const asFile = {
    configuration: (text) => text,
    opentelemetry: (text) => `{${text.replace('/etc/traced/tempo.headers', headers)}}`,
    reliability: (text) => `{${text}}`,
    rules: (text) => `{"rules": ${text}}`,
    sampling: (text) => `{"outputs": ${text}}`,
  };
  for (const [page, complete] of Object.entries(asFile)) {
    const examples = examplesOf(page, 'jsonc');
    assert.notEqual(examples.length, 0, page);
    for (const example of examples) {
      const { status, stderr } = await traced(['check', configFile(complete(example))]);
      assert.equal(status, 0, `${page}: ${stderr}`);
    }
  }
});

test('the example of a begin and an end', async (t) => {
  const perfetto = path.join(await runFirstExample('traces'), 'example.pftrace');
  await inPerfetto(t, { perfetto }, ({ slices }) =>
    assert.deepEqual(
      slices.map(({ name, dur }) => [name, dur]),
      [
        ['load', 1_000_000n],
        ['parse', 300_000n],
      ],
    ),
  );
});

test('the example of a trace id leaves out other events', async (t) => {
  const env = { XDG_RUNTIME_DIR: scratchDir(), TRACED_SOCKET: undefined };
  const cwd = scratchDir();
  const daemon = new Daemon(t, [], path.join(cwd, 'traces'), { cwd, env });
  await daemon.untilListening();
  await runFirstExample('sending', env);
  const perfetto = path.join(await runFirstExample('spans', env), 'request.pftrace');
  await daemon.stop();
  assert.match(daemon.stderr, /3 events received: 3 written/);
  await inPerfetto(t, { perfetto }, ({ slices }) =>
    assert.deepEqual(slices.map(({ name }) => name).sort(), ['GET /cart', 'query']),
  );
});
