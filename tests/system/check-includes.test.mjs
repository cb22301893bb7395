// The lint's check of #include lines, on small trees.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT, scratchDir } from './support/paths.mjs';
import { run } from './support/process.mjs';

/** The lines that the check prints for `tree`, which maps each file to those it includes. */
async function complaints(tree) {
  const cwd = scratchDir();
  for (const [file, headers] of Object.entries(tree)) {
    fs.mkdirSync(path.join(cwd, path.dirname(file)), { recursive: true });
    fs.writeFileSync(path.join(cwd, file), headers.map((name) => `#include "${name}"\n`).join(''));
  }
  const [top] = Object.keys(tree)[0].split('/');
  const args = [top, 'base sources,outputs core', 'sources'];
  const { status, stderr } = await run(path.join(ROOT, 'tests/check-includes'), args, { cwd });
  assert.equal(status, stderr ? 1 : 0, stderr);
  return stderr.split('\n').slice(0, -1);
}

const DIAMOND = {
  'lib/core/a.c': ['lib/core/a.h', 'lib/core/b.h', 'lib/core/c.h'],
  'lib/core/a.h': [],
  'lib/core/b.h': ['lib/core/d.h'],
  'lib/core/c.h': ['lib/base/e.h'],
  'lib/core/d.c': ['lib/core/d.h', 'lib/base/e.h'],
  'lib/core/d.h': [],
  'lib/base/e.h': [],
};

test('two paths to one module are no circle', async () => {
  assert.deepEqual(await complaints(DIAMOND), []);
});

test('a circle is named once, with the lines that make it', async () => {
  assert.deepEqual(await complaints({ ...DIAMOND, 'lib/core/d.c': ['lib/core/a.h'] }), [
    'include circle: lib/core/a -> lib/core/b -> lib/core/d -> lib/core/a',
    '  lib/core/a.c:2: includes lib/core/b.h',
    '  lib/core/b.h:1: includes lib/core/d.h',
    '  lib/core/d.c:1: includes lib/core/a.h',
  ]);
});

test('a folder includes only those of a lower rank', async () => {
  const tree = {
    'daemon/base/a.c': ['daemon/core/b.h'],
    'daemon/new/c.c': ['lib/base/d.h'],
    'daemon/sources/e.c': ['daemon/base/a.h', 'daemon/outputs/f.h'],
  };
  assert.deepEqual(await complaints(tree), [
    'daemon/base/a.c:1: daemon/base may not include daemon/core/b.h',
    'daemon/new/c.c:1: daemon/new has no rank in ./dev',
    'daemon/sources/e.c:2: daemon/sources may not include daemon/outputs/f.h',
  ]);
});

test('one kind of source may not include another', async () => {
  const headers = ['daemon/sources/a.h', 'daemon/sources/tail/b.h', 'daemon/sources/socket/c.h'];
  assert.deepEqual(await complaints({ 'daemon/sources/tail/d.c': headers }), [
    'daemon/sources/tail/d.c:3: daemon/sources/tail may not include daemon/sources/socket/c.h',
  ]);
});

test('lib/ may not include libuv, and a relative path hides nothing', async () => {
  assert.deepEqual(await complaints({ 'lib/base/a.c': ['uv.h', '../core/b.h'] }), [
    'lib/base/a.c:1: lib/ may not include uv.h',
    'lib/base/a.c:2: spell ../core/b.h from the root, as in "lib/base/x.h"',
  ]);
});
