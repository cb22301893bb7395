// Works out the slices that events stand for, in the plainest way and with no code in common with
// the product. It covers well-formed events; repairs of broken ones have tests of their own.

import { Exact } from './json.mjs';

export const UNFINISHED = -1n;

const THREAD_INSTANTS = new Set('RvVc');
const OBJECT_PHASES = new Set('NOD');
const ASYNC_PHASES = {
  b: 'begin',
  S: 'begin',
  e: 'end',
  F: 'end',
  n: 'instant',
  T: 'instant',
  p: 'instant',
};
const FINE = 10n ** 30n; // Parts of a microsecond, finer than any producer prints.

function toFine(us) {
  const [, whole, fraction = '', exponent = '0'] = /^(-?\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(us);
  const shift = BigInt(Number(exponent) - fraction.length);
  const digits = BigInt(whole + fraction) * FINE;
  return shift < 0n ? digits / 10n ** -shift : digits * 10n ** shift;
}

/** The sum of two times in microseconds, rounded once to nanoseconds. */
export function toNs(us, moreUs = 0) {
  if (Number.isInteger(us) && Number.isInteger(moreUs)) return BigInt(us + moreUs) * 1000n;
  const scaled = (toFine(us) + toFine(moreUs)) * 1000n;
  return (scaled + (scaled < 0n ? -FINE : FINE) / 2n) / FINE;
}

export const byTime = (a, b) => Number(a.ts - b.ts);

const isObject = (value) => value?.constructor === Object;

function merged(begin, end) {
  if (end === undefined) return begin;
  if (!isObject(begin) || !isObject(end)) return end;
  const changes = Object.entries(end).map(([key, value]) => [key, merged(begin[key], value)]);
  return { ...begin, ...Object.fromEntries(changes) };
}

function leafInPerfetto(value) {
  if (!(value instanceof Exact)) return typeof value === 'object' ? JSON.stringify(value) : value;
  if (!/^-?\d+$/.test(value.text)) return Number(value.text);
  const integer = BigInt(value.text);
  return BigInt.asIntN(64, integer) === integer ? integer : value.text;
}

/** Args under the flat keys that Perfetto gives them. */
function flatten(container, prefix = undefined, flat = {}) {
  for (const [name, value] of Object.entries(container)) {
    const step = Array.isArray(container) ? `[${name}]` : `.${name.replace(/[.[\]]/g, '_')}`;
    const key = prefix === undefined ? step.slice(1) : prefix + step;
    const nests = (isObject(value) || Array.isArray(value)) && Object.keys(value).length > 0;
    if (nests) flatten(value, key, flat);
    else flat[key] = leafInPerfetto(value);
  }
  return flat;
}

const idOf = (e) => e.id2?.global ?? e.id2?.local ?? e.id;

/** The events whose begins and ends may pair have equal keys. */
function pairingKey(e) {
  if (e.ph === 'B' || e.ph === 'E') return `thread ${e.pid} ${e.tid}`;
  return `async ${e.id2?.local ? e.pid : 'any'} ${e.cat} ${e.scope} ${idOf(e)}`;
}

/** The latest of the open slices that `end` can close, by preference one of its own process. */
function closedBy(end, open) {
  const candidates = open.filter((slice) => !end.name || slice.name === end.name);
  return candidates.findLast((slice) => slice.pid === end.pid) ?? candidates.at(-1);
}

/**
 * The slices and instants of one sender: `{ pid, tid, name, cat, ts, dur, args }`. The tid is null
 * for what belongs to a process, and the pid too for what is global.
 */
export function expectedSlices(events) {
  const slices = [];
  const open = new Map();
  // Chromium may write the end of an empty slice before its begin.
  const lastStrayEnd = new Map();
  const earlyEndOf = new Map();

  const timed = events.filter((e) => e.ph !== 'M').map((e) => ({ e, ts: toNs(e.ts) }));
  for (const { e, ts } of timed.sort(byTime)) {
    const add = (dur, tid = e.tid, pid = e.pid) => {
      const name = e.name || '(unnamed)';
      slices.push({ pid, tid, name, cat: e.cat || null, ts, dur, args: e.args ?? {} });
      return slices.at(-1);
    };
    const stack = () => {
      const key = pairingKey(e);
      return open.get(key) ?? open.set(key, []).get(key);
    };
    const begin = (slice) => {
      stack().push(slice);
      const stray = lastStrayEnd.get(pairingKey(e));
      if (!e.name || stray?.name !== e.name || toNs(stray.ts) !== ts) return;
      earlyEndOf.set(slice, stray);
      lastStrayEnd.delete(pairingKey(e));
    };

    if (e.ph === 'X') add(e.dur >= 0 ? toNs(e.ts, e.dur) - ts : UNFINISHED);
    else if (e.ph === 'B') begin(add(UNFINISHED));
    else if (ASYNC_PHASES[e.ph] === 'begin') begin(add(UNFINISHED, null));
    else if (ASYNC_PHASES[e.ph] === 'instant') add(0n, null);
    else if (THREAD_INSTANTS.has(e.ph)) add(0n);
    else if (OBJECT_PHASES.has(e.ph)) add(0n).args = { id: idOf(e), ...e.args };
    else if (e.ph === 'i' || e.ph === 'I') {
      add(0n, (e.s ?? 't') === 't' ? e.tid : null, e.s === 'g' ? null : e.pid);
    } else if (e.ph === 'E' || ASYNC_PHASES[e.ph] === 'end') {
      const slice = closedBy(e, stack());
      if (!slice) {
        lastStrayEnd.set(pairingKey(e), e);
        continue;
      }
      earlyEndOf.delete(slice);
      stack().splice(stack().indexOf(slice), 1);
      slice.dur = ts - slice.ts;
      slice.args = merged(slice.args, e.args);
    }
  }
  for (const [slice, end] of earlyEndOf) {
    slice.dur = 0n;
    slice.args = merged(slice.args, end.args);
  }
  return slices.map((slice) => ({ ...slice, args: flatten(slice.args) }));
}

/** A Map from each pid to the latest time that its events reach. */
export function latestTimes(events) {
  const latest = new Map();
  for (const e of events.filter(({ ph }) => ph !== 'M')) {
    const end = toNs(e.ts, e.ph === 'X' && e.dur >= 0 ? e.dur : 0);
    if (!latest.has(e.pid) || end > latest.get(e.pid)) latest.set(e.pid, end);
  }
  return latest;
}
