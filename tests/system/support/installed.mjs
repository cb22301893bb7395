// The Debian package and `cmake --install`, both from the tree that built the executable.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { TRACED } from './paths.mjs';

const BUILD = path.dirname(TRACED);

/** The output of a command, which must succeed. */
export const outputOf = (command, args, options) =>
  execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe', ...options });

/** A test's `skip` option: the remedy if one of `commands` is missing. In CI nothing is skipped. */
export function unlessInstalled(...commands) {
  const absent = commands.filter((name) => spawnSync('sh', ['-c', `command -v ${name}`]).status);
  return (
    process.env.CI !== 'true' &&
    absent.length > 0 &&
    `needs ${absent.join(' and ')}: on Debian, ./dev test installs it`
  );
}

/** The package's path. */
export function findDeb() {
  const name = fs.readdirSync(BUILD).find((entry) => /^traced_.*\.deb$/.test(entry));
  const isFresh = (file) => fs.statSync(file).mtimeMs >= fs.statSync(TRACED).mtimeMs;
  assert.ok(name && isFresh(path.join(BUILD, name)), 'no current package: run ./dev package');
  return path.join(BUILD, name);
}

export const debField = (name) => outputOf('dpkg-deb', ['--field', findDeb(), name]).trim();

/** The packages that it depends on: of alternatives, the first. */
export const debDependencies = () =>
  debField('Depends')
    .split(', ')
    .map((entry) => entry.split(' ')[0]);

export const cmakeInstall = (prefix, { destdir = '', build = BUILD } = {}) =>
  outputOf('cmake', ['--install', build, '--prefix', prefix], {
    env: { ...process.env, DESTDIR: destdir },
  });
