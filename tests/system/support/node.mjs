// Real Node processes that write a v8.log.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { ROOT } from './paths.mjs';
import { Child } from './process.mjs';

const workload = (name) => path.join(ROOT, 'tests/system/workloads', name);
const newest = process.env.NODE_NEWEST || path.join(ROOT, 'build/tools/node/bin/node');

/** The machine's Node, and the newest if it is installed. */
export const NODES = [process.execPath, ...(fs.existsSync(newest) ? [newest] : [])].map((file) => ({
  file,
  version: execFileSync(file, ['--version'], { encoding: 'utf8' }).trim(),
}));

/** The flags for a log of exactly this name. */
export const logTo = (file) => ['--no-logfile-per-isolate', `--logfile=${file}`];

/** A profiled process that is idle until it is told to work. */
export class Service extends Child {
  #replies = readline.createInterface({ input: this.process.stdout })[Symbol.asyncIterator]();

  constructor(node, flags, options) {
    super(node, ['--prof', ...flags, workload('service.cjs')], options);
  }

  /** Resolves once the service has carried out a command of workloads/service.cjs. */
  async perform(command) {
    this.process.stdin.write(`${command}\n`);
    assert.equal((await this.#replies.next()).value, 'done', this.stderr);
  }

  async exit() {
    this.process.stdin.end();
    assert.equal((await this.ended).status, 0, this.stderr);
  }
}

/** Profiles the TypeScript compiler on one of its own files, until `log` has `minBytes`. */
export function recordTypeScript(log, source, minBytes = 0) {
  const flags = ['--prof', '--prof-sampling-interval=100', ...logTo(log)];
  const args = [path.join(ROOT, 'node_modules/typescript/lib', source), log, String(minBytes)];
  execFileSync(process.execPath, [...flags, workload('typescript.cjs'), ...args], { cwd: ROOT });
}
