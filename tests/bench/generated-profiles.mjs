// Profiles of any size, the same on every run.
import { pprofOf } from '../system/support/pprof.mjs';
import { Random } from '../system/support/random.mjs';

const FUNCTIONS = 20_000;
const HEAP_FUNCTIONS = 5000;
const SAMPLE_BYTES = 32_800;

/** Stacks of 10 to 40 functions, from the root. Each function has a few callees. */
function stacks(count) {
  let state = 1;
  const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
  return Array.from({ length: count }, () => {
    const stack = [0];
    for (let depth = 10 + below(30); depth > 0; depth--) {
      stack.push((stack.at(-1) * 7 + 1 + (below(5) ? 0 : below(4))) % FUNCTIONS);
    }
    return stack;
  });
}

/** Not gzipped. `copies` repeats the same samples. */
export function pprofProfile(samples, copies = 1) {
  const rows = stacks(samples).map((stack, i) => [
    stack.map((f) => `example.com/shop/p${f % 97}.(*Handler).step${f}${f % 4 ? '' : '>inlined'}`),
    [1, 1e7],
    { route: `/item/${i % 20}` },
  ]);
  return pprofOf(['samples/count', 'cpu/nanoseconds'], rows, { copies });
}

/** Yields the text of each copy. */
export function* perfScript(samples, copies = 1) {
  const lineOf = (f) =>
    `\t${(0x401000 + 64 * f).toString(16).padStart(16)} shop::Handler<${f % 97}>::step${f}+0x1f (/opt/shop/bin/server)\n`;
  const bodies = stacks(samples).map((stack) => stack.reverse().map(lineOf).join(''));
  for (let copy = 0; copy < copies; copy++) {
    const texts = bodies.map((body, i) => {
      const time = (1000 + (copy * samples + i) / 4000).toFixed(6);
      return `server  7/${7 + (i % 4)} [00${i % 4}] ${time}:    1000000 cpu-clock:ppp: \n${body}\n`;
    });
    yield texts.join('');
  }
}

/** A random tree with stacks of up to 60 frames, and a sample for each third node. */
export function heapProfile(nodes) {
  const random = new Random(1);
  const samples = [];
  const nodeOf = (id, callFrame, selfSize) => ({ callFrame, selfSize, id, children: [] });
  const stack = [nodeOf(1, { functionName: '(root)', scriptId: '0', url: '' }, 0)];
  for (let id = 2; id <= nodes; id++) {
    const n = random.between(1, HEAP_FUNCTIONS);
    const callFrame = {
      functionName: `handle${n}`,
      scriptId: String(n % 300),
      url: `file:///srv/app/node_modules/package${n % 300}/lib/index.js`,
      lineNumber: n,
      columnNumber: n % 40,
    };
    const node = nodeOf(id, callFrame, id % 3 ? 0 : SAMPLE_BYTES);
    if (node.selfSize) samples.push({ size: SAMPLE_BYTES, nodeId: id, ordinal: id });
    if (stack.length > 60 || random.between(1, 8) === 1) {
      stack.length = Math.max(1, stack.length - random.between(1, 12));
    }
    stack.at(-1).children.push(node);
    stack.push(node);
  }
  return JSON.stringify({ head: stack[0], samples });
}
