// A throwaway Postgres on loopback, from Debian's package.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { asUser } from '../../support/other-user.mjs';
import { ROOT } from '../../support/paths.mjs';
import { freePort } from '../../support/ports.mjs';
import { Child, run, until } from '../../support/process.mjs';

const NOBODY = 65534;
const HOST = '127.0.0.1';

/** The root below which its package is installed, or is unpacked by ./dev. */
const root = ['/', path.join(ROOT, 'build/tools/postgres')].find(binIn);

function binIn(top) {
  const versions = path.join(top, 'usr/lib/postgresql');
  return (fs.existsSync(versions) ? fs.readdirSync(versions) : [])
    .map((version) => path.join(versions, version, 'bin'))
    .findLast((dir) => fs.existsSync(path.join(dir, 'initdb')));
}

/** Options for a test that needs it. In CI it is never skipped. */
export const NEEDS_POSTGRES = {
  skip: process.env.CI !== 'true' && !root && 'needs Postgres: on Debian, ./dev test installs it',
};

/** Runs it until test `t` ends. Resolves to the environment that leads a client to it. */
export async function startPostgres(t) {
  assert.ok(root, 'Postgres is installed');
  // It refuses to run as root, and another user may be unable to enter the checkout.
  const isRoot = process.getuid() === 0;
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'traced-test-'));
  if (root !== '/') fs.cpSync(root, dir, { recursive: true });
  if (isRoot) fs.chownSync(dir, NOBODY, NOBODY);
  const command = (name, ...args) => {
    const file = path.join(binIn(root === '/' ? root : dir), name);
    const [program, ...rest] = [...(isRoot ? asUser(NOBODY) : []), file, '-D', 'data', ...args];
    return [program, rest, { cwd: dir }];
  };
  let server = undefined;
  t.after(async () => {
    // Unlike SIGKILL, this also ends its children and frees its shared memory.
    server?.process.kill('SIGQUIT');
    await server?.ended;
    fs.rmSync(dir, { recursive: true, force: true });
  });

  const made = await run(
    ...command('initdb', '--no-sync', '--no-locale', '--auth=trust', '--username=shop'),
  );
  assert.equal(made.status, 0, made.stderr);
  const port = String(await freePort());
  server = new Child(...command('postgres', '-F', '-h', HOST, '-p', port, '-k', ''));
  server.liftTimeLimit();
  await until(
    () => server.stderr.includes('ready to accept'),
    () => `Postgres: ${server.stderr}`,
  );
  return { PGHOST: HOST, PGPORT: port, PGUSER: 'shop', PGDATABASE: 'postgres' };
}
