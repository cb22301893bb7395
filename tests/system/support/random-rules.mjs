// Random traces and rules, in the terms of rule-reference.mjs.

import { event } from './events.mjs';
import { comparison, junction, negation } from './rule-reference.mjs';
import { sample } from './sampled.mjs';

const NAMES = ['request', 'query', 'GET /user/1', 'GET /user/23', 'café'];
const CATEGORIES = ['db', 'fs', 'net'];
const FRAMES = ['main', 'parse', 'node:internal/a', 'node:internal/b'];
const STATUSES = [200, 404, 500];
const USERS = ['ann', 'bob'];

export const THREADS = [
  { pid: 1, tid: 11, process: 'api', thread: 'main' },
  { pid: 1, tid: 12, process: 'api', thread: 'worker' },
  { pid: 2, tid: 21, process: 'db', thread: 'main' },
];

const several = (count, make) => Array.from({ length: count }, make);

/** Trees on each thread and on async ids. No two times on a thread are equal, so nothing ties. */
export function randomItems(random) {
  const items = [];
  let ts = 0;
  const add = (item) => items[items.push({ ...item, ts: (ts += random.between(1, 40)) }) - 1];
  const labels = () => ({
    name: random.pick(NAMES),
    cat: several(random.between(1, 2), () => random.pick(CATEGORIES)).join(),
    args: random.pick([{}, { status: random.pick(STATUSES), user: { id: random.pick(USERS) } }]),
  });

  function grow(thread, track, depth) {
    const slice = add({ kind: 'slice', ...thread, ...labels(), ...track });
    slice.paired = random.pick([true, false]);
    for (let left = random.between(0, 4 - depth); left > 0; left--) {
      const frames = several(random.between(1, 3), () => random.pick(FRAMES));
      random.pick([
        () => grow(thread, track, depth + 1),
        () => grow(thread, track, depth + 1),
        () => add({ kind: 'instant', ...thread, ...labels(), ...track }),
        () => add({ kind: 'sample', ...thread, frames }),
        () => add({ kind: 'counter', ...thread, name: 'load' }),
      ])();
    }
    slice.dur = (ts += random.between(1, 40)) - slice.ts;
  }

  for (const thread of THREADS) {
    ts = 0;
    for (let i = 0; i < 20; i++) {
      grow(thread, i % 3 ? {} : { id: 100 * thread.tid + i, cat: random.pick(CATEGORIES) }, 0);
    }
  }
  return items;
}

/** The one or two trace events of an item. */
export function eventsOf({ kind, pid, tid, ts, name, cat, dur, args, id, frames, paired }) {
  const at = (ph, time, more) => event(ph, name, time, { pid, tid, cat, id, ...more });
  if (kind === 'sample') return [sample(frames.join(';'), ts, { pid, tid })];
  if (kind === 'counter') return [at('C', ts, { args: { value: ts } })];
  if (kind === 'instant') return [at(id ? 'n' : 'i', ts, { args })];
  if (!id && !paired) return [at('X', ts, { dur, args })];
  return [at(id ? 'b' : 'B', ts), at(id ? 'e' : 'E', ts + dur, { args })];
}

const CHOICES = {
  name: [...NAMES, 'GET /user/:id', 'load'],
  cat: CATEGORIES,
  kind: ['slice', 'async', 'instant', 'counter', 'sample'],
  pid: [1, 2],
  tid: THREADS.map(({ tid }) => tid),
  process: ['api', 'db'],
  thread: ['main', 'worker'],
  frame: FRAMES,
  'args.status': STATUSES,
  'args.user.id': [...USERS, '[redacted]'],
};
const PATTERNS = { name: '^GET |y$', cat: '^(db|fs)$', frame: '^node:', 'args.user.id': '^a' };
const ORDERS = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

function randomComparison(random) {
  const field = random.pick(Object.keys(CHOICES));
  const values = several(2, () => random.pick(CHOICES[field]));
  const [operator, inOrder] = random.pick(Object.entries(ORDERS));
  const [matched, pattern] = random.pick(Object.entries(PATTERNS));
  const us = random.between(1, 150);
  const either = (positive, operators) =>
    random.pick([positive, negation(positive, positive.text.replace(...operators))]);
  const spelled = JSON.stringify;

  return random.pick([
    either(
      comparison(field, `== ${spelled(values[0])}`, (v) => v === values[0]),
      ['==', '!='],
    ),
    either(
      comparison(field, `in ${spelled(values)}`, (v) => values.includes(v)),
      [' in ', ' not in '],
    ),
    either(
      comparison(matched, `~ '${pattern}'`, (v) => new RegExp(pattern).test(v)),
      ['~', '!~'],
    ),
    comparison('dur', `${operator} ${random.pick([`${us}us`, `${us / 1000}ms`])}`, (v) =>
      inOrder(v, us),
    ),
    comparison('args.status', `${operator} 404`, (v) => inOrder(v, 404)),
  ]);
}

function randomCondition(random, depth = 0) {
  const form = depth < 2 ? random.pick(['and', 'or', 'not', '', '']) : '';
  const operand = () => randomCondition(random, depth + 1);
  if (!form) return randomComparison(random);
  if (form !== 'not') return junction(form, several(2, operand));
  const inner = operand();
  return negation(inner, `not ${inner.text}`);
}

export const randomRules = (random) =>
  several(random.between(1, 4), () =>
    random.pick([
      { keep: randomCondition(random) },
      { drop: randomCondition(random) },
      { keep_tree: randomCondition(random) },
      random.pick([
        { rename: '/(user)/\\d+', to: '/$1/:id' },
        { hide_frames: '^node:internal' },
        { redact: 'id' },
      ]),
    ]),
  );
