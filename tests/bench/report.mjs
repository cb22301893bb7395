// Prints results, as Markdown that can be pasted into the manual.
import fs from 'node:fs';
import os from 'node:os';

export const MB = 1e6;
export const MIB = 2 ** 20;

export const geometricMean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

export function describeMachine() {
  const cpus = os.cpus();
  const system = fs.readFileSync('/etc/os-release', 'utf8').match(/^PRETTY_NAME="?([^"\n]*)/m);
  return [
    `${cpus[0].model} (${os.arch()}), ${cpus.length} cores`,
    `${Math.round(os.totalmem() / MIB / 1024)} GiB`,
    system?.[1] ?? os.type(),
    `kernel ${os.release()}`,
    `load ${os.loadavg()[0].toFixed(1)} at the start`,
  ].join(', ');
}

/** Prints `rows`, objects with the same keys, under those keys. The first column is the label. */
export function printTable(rows) {
  const headings = Object.keys(rows[0]);
  const body = rows.map((row) => headings.map((heading) => String(row[heading])));
  const widths = headings.map((heading, i) =>
    Math.max(heading.length, ...body.map((cells) => cells[i].length)),
  );
  const rule = widths.map((width, i) => (i ? ':' : '-').padStart(width, '-'));
  const pad = (cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]));
  const lines = [headings, rule, ...body].map((cells) => `| ${cells.map(pad).join(' | ')} |`);
  console.log(`\n${lines.join('\n')}`);
}

/** Gives a row for printTable() that sets `value` beside its target. A miss fails the run. */
export function checkTarget(what, value, { atLeast = -Infinity, atMost = Infinity, unit }) {
  const met = value >= atLeast && value <= atMost;
  if (!met) process.exitCode = 1;
  return {
    what,
    measured: `${value.toFixed(2)}${unit}`,
    target: atMost === Infinity ? `at least ${atLeast}${unit}` : `at most ${atMost}${unit}`,
    result: met ? 'met' : 'MISSED',
  };
}
