// Random traces with a little of everything, and what each is made of. Times are microseconds.

import { event, processName, threadName, X } from './events.mjs';

export const AWKWARD_NAMES = [
  'plain',
  'two words 12',
  'say "x": \\ y',
  'a;b',
  'tab\tand\nbreak',
  'é 日本 😀',
  '<b>{0}</b> %s',
  '# remark',
  '\x1b[31mred',
  'long'.repeat(100),
];

const THREADS = [10, 20].flatMap((pid) => [1, 2].map((n) => ({ pid, tid: pid + n })));
const VALUES = [0, -7, 2 ** 40, 1.5, true, false, null, '', '12', ...AWKWARD_NAMES, [], {}];

function randomArgs(random) {
  const value = () => random.pick(VALUES);
  return random.pick([
    {},
    { n: value(), text: value() },
    { 'é "key"': value(), list: [value(), [value()]], inner: { deep: { n: value() } } },
  ]);
}

/** Slices within `parent`, callees first. Many share a start, an end or both with their parent. */
function randomSlices(random, parent, step, most) {
  const slices = [];
  const end = parent.ts + parent.dur;
  for (let ts = parent.ts, left = most; ts < end && left > 0; left--) {
    const room = () => (end - ts) / step;
    ts += step * random.pick([0, random.between(0, Math.floor(room() / 4))]);
    const whole = parent.path.length > 0 && random.between(0, 3) === 0;
    const dur = step * (whole ? room() : random.between(1, Math.ceil(room() / 3)));
    const name = random.pick(AWKWARD_NAMES);
    const slice = { name, ts, dur, self: dur, path: [...parent.path, name] };
    if (slice.path.length < 5) {
      slices.push(...randomSlices(random, slice, step, random.between(0, 3)));
    }
    slices.push(slice);
    parent.self -= dur;
    ts += dur;
  }
  return slices;
}

/** Every time is a multiple of `step`, which must be a power of two. */
export function randomTrace(random, step = 1 / 8) {
  const span = { ts: 0, dur: 2 ** 20, path: [] };
  const time = () => step * random.between(1, span.dur / step);
  const some = (count, make) => Array.from({ length: count }, (_, i) => make(i));
  const details = () => ({ cat: random.pick(['db', 'é,fs']), args: randomArgs(random) });

  const slices = THREADS.flatMap((thread) =>
    randomSlices(random, { ...span }, step, 8).map((s) => ({ ...s, ...thread, ...details() })),
  );
  const asyncs = some(8, (id) => {
    const more = { ...random.pick(THREADS), ...details(), id };
    return randomSlices(random, { ts: time(), dur: time(), path: [] }, step, 1).map((slice) => ({
      ...slice,
      ...more,
      name: `${slice.name} ${slice.ts} ${slice.path.length}`,
    }));
  }).flat();
  const point = () => ({ ...random.pick(THREADS), ts: time() });
  const instants = some(20, () => ({ name: random.pick(AWKWARD_NAMES), ...point(), ...details() }));
  const empties = some(5, () => ({ name: 'empty', ...point(), ...details() }));
  const counters = some(30, () => ({
    series: random.pick(['heap', 'é "x"']),
    value: random.between(-1000, 1000) / 4,
    ...point(),
  }));
  // Each end has a slice to itself, after all the others.
  const arrows = some(5, (i) =>
    ['from', 'to'].map((end, n) => {
      const [name, ts] = [`${end} ${i}`, 3 * span.dur + 100 * i + 50 * n];
      return { name, ts, dur: 10, self: 10, path: [name], ...random.pick(THREADS), ...details() };
    }),
  );
  slices.push(...arrows.flat());
  for (const slice of slices) slice.cpu = step * random.between(0, slice.dur / step);

  const more = ({ pid, tid, cat, args, id }) => ({ pid, tid, cat, args, id });
  const byStart = (a, b) => a.ts - b.ts || a.path.length - b.path.length;
  const beginOrEnd = (ph, s, ts) => event(ph, s.name, ts, more(s));
  const events = [
    ...THREADS.flatMap((t) => [processName(`app ${t.pid}`, t), threadName(`é ${t.tid}`, t)]),
    ...slices.map((s) => X(s.name, s.ts, s.dur, { ...more(s), tts: s.ts, tdur: s.cpu })),
    ...[...asyncs].sort(byStart).map((s) => beginOrEnd('b', s, s.ts)),
    ...asyncs.map((s) => beginOrEnd('e', s, s.ts + s.dur)),
    ...instants.map((s) => event('i', s.name, s.ts, more(s))),
    ...empties.map((s) => X(s.name, s.ts, 0, more(s))),
    ...counters.map((c) => event('C', 'mem', c.ts, { ...more(c), args: { [c.series]: c.value } })),
    ...arrows.flatMap((ends, id) =>
      ends.map(({ pid, tid, ts }, n) =>
        event('sf'[n], 'hop', ts + 1, { pid, tid, cat: 'hop', id, bp: 'e' }),
      ),
    ),
  ];
  return { events, slices, asyncs, instants, empties, counters, arrows };
}

/** `[frame names, weight]` pairs, with recursion. */
export const randomSamples = (random, count, names = AWKWARD_NAMES) =>
  Array.from({ length: count }, () => [
    Array.from({ length: random.between(1, 5) }, () => random.pick(names)),
    random.between(1, 9),
  ]);
