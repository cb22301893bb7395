// Runs the demo's programs, and leaves none behind.

import { spawn } from 'node:child_process';
import { once } from 'node:events';

/**
 * Starts a program and waits until it prints something like `ready`.
 * @param {string[]} command
 * @param {string} cwd
 * @param {RegExp} ready
 */
export async function start([program, ...args], cwd, ready) {
  const child = spawn(program, args, { cwd });
  process.on('exit', () => child.kill());

  let output = '';
  /** @type {Promise<RegExpExecArray>} */
  const announced = new Promise((resolve) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        const match = ready.exec((output += text));
        if (match) resolve(match);
      });
    }
  });
  const ended = once(child, 'close').then(([status, signal]) => {
    if (status !== 0) throw new Error(`${program} ended with ${signal ?? status}:\n${output}`);
  });

  const match = await Promise.race([announced, ended]);
  if (!match) throw new Error(`${program} ended before it was ready:\n${output}`);
  return { child, match, ended };
}
