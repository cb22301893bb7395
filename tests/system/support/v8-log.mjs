// Short spellings of v8.log lines, as Node 20 writes them. Times are microseconds.

import fs from 'node:fs';

export const VERSION = 'v8-version,11,3,244,8,-node.38,0\n';
export const INTERVAL_US = 1000;
export const HEADER = `${VERSION}profiler,begin,${INTERVAL_US}\n`;

export const hex = (number) => `0x${number.toString(16)}`;

/** 64 bytes of the code of a function. */
export const code = (name, address, { at = '/a.js:1:1', marker = '~' } = {}) =>
  `code-creation,JS,10,5,${hex(address)},64,${name} ${at},${hex(address + 0x8000)},${marker}\n`;

/** `stack` is addresses, leaf first. */
export const tick = (time, [pc, ...callers], state = 0) =>
  `${['tick', hex(pc), time, 0, '0x0', state, ...callers.map(hex)].join()}\n`;

export const F = code('f', 0x1000);
export const IN_F = 0x1010;
export const T = tick(100, [IN_F]);

/**
 * A log with one tick in each of `count` functions, so that a gap or a repeat shows. All code comes
 * first: a tick has its name only if the log was read from its start.
 */
export function numberedLog(prefix, count) {
  const names = Array.from({ length: count }, (_, i) => `${prefix}${i}`);
  const address = (i) => 0x100000 + 64 * i;
  const head = HEADER + names.map((name, i) => code(name, address(i))).join('');
  const lines = names.map((_, i) => tick((i + 1) * INTERVAL_US, [address(i) + 16]));
  const ticks = (from, to) => lines.slice(from, to).join('');
  return { names, head, ticks, whole: head + ticks() };
}

/** How many whole tick lines a log has. */
export const ticksIn = (file) => fs.readFileSync(file, 'latin1').match(/^tick,.*\n/gm)?.length ?? 0;
