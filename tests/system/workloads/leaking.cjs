// A service with a leak, among garbage, a cache that fills and work that only takes time.
'use strict';

const sessions = [];
const cache = new Map();
let turn = 0;

function rememberSession() {
  sessions.push(Array.from({ length: 4000 }, Number));
}

function fillCache() {
  for (let i = 0; i < 20 && cache.size < 1200; i++) cache.set(cache.size, new Array(4000).fill(i));
}

function makeGarbage() {
  return Array.from({ length: 3000 }, (_, i) => ({ i, text: `row ${i}` })).length;
}

function spin() {
  const until = performance.now() + (turn++ % 400 < 200 ? 0.5 : 3);
  while (performance.now() < until);
}

for (const work of [rememberSession, fillCache, makeGarbage, spin]) setInterval(work, 10);
process.on('SIGTERM', () => process.exit());
