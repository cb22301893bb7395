// Ways to damage a file. Each returns the new content.

import fs from 'node:fs';

const rewriting = (change) => (file) => {
  const bytes = change(fs.readFileSync(file));
  fs.writeFileSync(file, bytes);
  return bytes;
};

export const DAMAGES = {
  emptied: rewriting((bytes) => bytes.subarray(0, 0)),
  cut: rewriting((bytes) => bytes.subarray(0, bytes.length >> 1)),
  garbled: rewriting((bytes) => bytes.map((byte, i) => (i === bytes.length >> 1 ? ~byte : byte))),
};
