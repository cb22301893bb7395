// The Node client works as `npm pack` ships it, outside the checkout.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { names } from './support/assertions.mjs';
import { CLIENT } from './support/client.mjs';
import { startDaemon } from './support/daemon.mjs';
import { NODES } from './support/node.mjs';
import { ROOT, scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';

const SCRIPTS = {
  'required.cjs': `const { span } = require('traced-client'); span('required', () => {});`,
  'named.mjs': `import { span } from 'traced-client'; await span('named', async () => {});`,
  'default.mjs': `import traced from 'traced-client'; traced.instant('default');`,
};

const TYPED = `import { span } from 'traced-client';
export const sum: Promise<number> = span('a', { id: 1 }, async () => span('b', () => 1));
// @ts-expect-error: the result has the function's type
export const wrong: string = span('c', () => 1);`;

test('the packed client can be required, imported and type-checked', async (t) => {
  const cwd = scratchDir();
  const daemon = await startDaemon(t);
  const env = { TRACED_SOCKET: daemon.address, npm_config_cache: scratchDir() };
  const write = (name, content) => fs.writeFileSync(path.join(cwd, name), content);
  async function succeed(command, ...args) {
    const { status, stdout, stderr } = await run(command, args, { cwd, env });
    assert.equal(status, 0, stdout + stderr);
    return stdout.toString().trim();
  }
  const npm = (...args) => succeed('npm', '--offline', '--no-update-notifier', ...args);

  write('package.json', '{}');
  await npm('install', '--no-audit', `./${await npm('pack', CLIENT)}`);
  const installed = fs.readdirSync(path.join(cwd, 'node_modules')).filter((n) => n[0] !== '.');
  assert.deepEqual(installed, ['traced-client']);

  for (const [name, source] of Object.entries(SCRIPTS)) write(name, source);
  for (const { file } of NODES) {
    await succeed(file, '--import', 'traced-client/register', 'required.cjs');
    await succeed(file, '--require', 'traced-client/register', 'named.mjs');
    await succeed(file, 'default.mjs');
  }
  await inPerfetto(t, await daemon.stopWithOneSegment(), ({ slices }) =>
    assert.deepEqual(
      names(slices.filter(({ cat }) => cat === 'app')),
      NODES.flatMap(() => ['required', 'named', 'default']),
    ),
  );

  const typed = ['typed.mts', 'typed.cts'];
  for (const name of typed) write(name, TYPED);
  const tsc = path.join(ROOT, 'node_modules/typescript/bin/tsc');
  const flags = ['--strict', '--noEmit', '--module', 'node16', '--lib', 'es2020'];
  await succeed(process.execPath, tsc, ...flags, ...typed);
});
