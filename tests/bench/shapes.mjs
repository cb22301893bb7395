// Made-up inputs, for shapes that no recording has.
import fs from 'node:fs';
import { derived, recording } from './recordings.mjs';

const REQUESTS = 30_000;
const STACKS = 400;
// Past 254, so that slices also move to a second lane.
const DEPTH = 400;

const line = (event) => `${JSON.stringify(event)}\n`;

function* requests() {
  for (let i = 0; i < REQUESTS; i++) {
    const hex = (salt) => (Math.imul(i + salt, 0x9e3779b1) >>> 0).toString(16).padStart(8, '0');
    const args = {
      url: `https://shop.example/orders/${i}?page=${i % 7}&sort=date`,
      status: i % 50 ? 200 : 503,
      trace_id: [1, 2, 3, 4].map(hex).join(''),
      cached: i % 3 === 0,
      sql: `SELECT id, total FROM "orders"\nWHERE customer = ${i % 977} LIMIT 50`,
      headers: {
        accept: 'application/json',
        'user-agent': `Mozilla/5.0 (${i % 40})`,
        etag: hex(5),
      },
      customer: { id: i % 977, city: ['Zürich', 'Oslo', '東京'][i % 3], tags: ['new', 'mobile'] },
      items: Array.from({ length: 8 }, (_, n) => ({ sku: hex(n * 99), count: n, price: n + 0.95 })),
    };
    yield line({ name: 'request', ph: 'X', pid: 1, tid: i % 8, ts: i * 100, dur: 750, args });
  }
}

function* recursion() {
  let ts = 0;
  for (let stack = 0; stack < STACKS; stack++) {
    for (let step = 0; step < 2 * DEPTH; step++) {
      const [ph, depth] = step < DEPTH ? ['B', step] : ['E', 2 * DEPTH - 1 - step];
      const name = `visit${(depth * 7 + stack) % 300}`;
      yield line({ name, cat: 'parser', ph, pid: 1, tid: 1, ts: (ts += 3) });
    }
  }
}

/** Puts a space after each comma and colon between values, as Python's json.dumps does. */
const withSpaces = (text) =>
  text.replace(/"(?:[^"\\]|\\.)*"|[,:]/g, (token) => (token.length > 1 ? token : `${token} `));

const THIS_FILE = new URL(import.meta.url);

export const argsHeavy = () => derived('args-heavy.ndjson', THIS_FILE, requests);

export const deepStacks = () => derived('deep-stacks.ndjson', THIS_FILE, recursion);

export async function spaced(producer) {
  const { file } = await recording(producer);
  const content = () => [withSpaces(fs.readFileSync(file, 'utf8'))];
  return derived(`${producer}-spaced.ndjson`, file, content);
}
