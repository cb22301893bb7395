// Compressed Perfetto files beside their inputs, gzipped at level 6.
import { convert, overUnixSocket } from './contenders.mjs';
import { firefoxProfile, gzipped, PRODUCERS, recording } from './recordings.mjs';
import { checkTarget, MB, printTable } from './report.mjs';

const SIZE_TARGET = { atMost: 100, unit: '%' };

async function sizeRow(what, input, write) {
  const { bytes } = await gzipped(input);
  const { perfettoBytes } = await write(input, { compress: true });
  return {
    ...checkTarget(what, (100 * perfettoBytes) / bytes, SIZE_TARGET),
    'Perfetto, MB': (perfettoBytes / MB).toFixed(2),
    'gzipped input, MB': (bytes / MB).toFixed(2),
  };
}

export default async function sizes() {
  const rows = [];
  for (const [producer, label] of Object.entries(PRODUCERS)) {
    const input = await recording(producer);
    rows.push(await sizeRow(`${label}, convert`, input, convert));
    rows.push(await sizeRow(`${label}, daemon`, input, overUnixSocket));
  }
  rows.push(await sizeRow('Firefox, convert', firefoxProfile(), convert));
  printTable(rows);
}
