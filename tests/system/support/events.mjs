// Short spellings of Chrome trace events. Times are microseconds, on pid 1 and tid 1 unless
// `more` says otherwise.

import { stringify } from './json.mjs';

export const event = (ph, name, ts, more) => ({ ph, name, ts, pid: 1, tid: 1, ...more });
export const X = (name, ts, dur, more) => event('X', name, ts, { dur, ...more });
export const B = (name, ts, more) => event('B', name, ts, more);
export const E = (name, ts, more) => event('E', name, ts, more);

const naming = (kind) => (name, more) => event('M', kind, undefined, { args: { name }, ...more });
export const processName = naming('process_name');
export const threadName = naming('thread_name');
export const senderName = (name) => ({ ph: 'M', name: 'sender', args: { name } });

/** `count` consecutive slices, named so that a gap or a repeat shows. */
export const numbered = (prefix, count, more) =>
  Array.from({ length: count }, (_, i) => X(`${prefix}${i}`, 2 * i, 1, more));

// The daemon moves times that look like this host's monotonic clock, as small ones do on a host
// that has just booted. It never moves wall-clock times.
const EPOCH_US = 1_700_000_000_000_000;
export const EPOCH_NS = BigInt(EPOCH_US) * 1000n;

/** The same events, counted from EPOCH_NS. */
export const onWallClock = (events) =>
  events.map((e) => (e.ts === undefined ? e : { ...e, ts: EPOCH_US + e.ts }));

export const ndjson = (events) => events.map((e) => `${stringify(e)}\n`).join('');

/** Events become NDJSON; text and bytes stay as they are. */
export const asInput = (input) => (Array.isArray(input) ? ndjson(input) : input);
