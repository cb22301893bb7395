// Programs that use the Node client.

import assert from 'node:assert/strict';
import http from 'node:http';
import path from 'node:path';
import readline from 'node:readline';
import { text } from 'node:stream/consumers';
import { startDaemon } from './daemon.mjs';
import { ROOT, scratchDir, scratchFile } from './paths.mjs';
import { Child } from './process.mjs';

export const CLIENT = path.join(ROOT, 'clients/node');

/** Runs the source of `main`, which is given the client and the helpers below. */
export class Program extends Child {
  #lines = readline.createInterface({ input: this.process.stdout })[Symbol.asyncIterator]();

  constructor(t, address, main, { node = process.execPath, flags = [], wrapper = [] } = {}) {
    const source = `(${main})(require(${JSON.stringify(CLIENT)}), {
      require,
      sleep: require('node:timers/promises').setTimeout,
      say: (value) => console.log(JSON.stringify(value)),
      inputEnded: () => new Promise((resolve) => process.stdin.on('end', resolve).resume()),
    });`;
    const [command, ...args] = [...wrapper, node, ...flags, scratchFile(source, 'program.cjs')];
    super(command, args, { cwd: scratchDir(), env: { TRACED_SOCKET: address } });
    t.after(() => this.kill());
  }

  /** Resolves to the next value that the program says. */
  async hear() {
    const { value, done } = await this.#lines.next();
    assert.ok(!done, this.stderr);
    return JSON.parse(value);
  }

  /** Ends its input. It must then exit by itself, silently. */
  async exit() {
    this.process.stdin.end();
    const { status, stderr } = await this.ended;
    assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  }
}

/** Runs `main` beside a daemon of its own, and resolves to the outputs. */
export async function traceOf(t, main, options) {
  const daemon = await startDaemon(t);
  await new Program(t, daemon.address, main, options).exit();
  return daemon.stopWithOneSegment();
}

/** Resolves to the body of the answer of a server on loopback. */
export function request(port, path, { body = undefined, ...options } = {}) {
  return new Promise((resolve, reject) => {
    http
      .request({ host: '127.0.0.1', port, path, agent: false, ...options }, (response) =>
        resolve(text(response)),
      )
      .on('error', reject)
      .end(body);
  });
}
