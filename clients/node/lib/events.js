// Spells events in the Chrome trace format. Times are readings of clock.now(), and `args` is JSON
// text or empty.
'use strict';

const { pid, tid } = require('./identity.js');
const { commit, drop, reserve } = require('./outbox.js');

/** @typedef {import('./batch.js').Batch} Batch */

/** More than an event takes apart from its name and args. */
const FIXED_BYTES = 200;
const MAX_NAME_LENGTH = 1024;
/** Keeps our async ids apart from those of other threads, and of other copies of this package. */
const ID_PREFIX = (0x100000 + Math.floor(Math.random() * 0xf00000)).toString(16);

/** A missing tid means the pid, and bytes are most of what a span costs. */
const IDS = tid === pid ? `"pid":${pid},` : `"pid":${pid},"tid":${tid},`;

/** @type {(phase: string, more?: string) => Buffer} */
const opening = (phase, more = '') => Buffer.from(`{"ph":"${phase}",${IDS}${more}"name":"`);
const CATEGORY = '"cat":"app",';
const SLICE = opening('X', CATEGORY);
const GC_SLICE = opening('X', '"cat":"gc",');
const BEGIN = opening('b', CATEGORY);
const END = opening('e', CATEGORY);
const ASYNC_INSTANT = opening('n', CATEGORY);
const INSTANT = opening('i', CATEGORY);
const COUNTER = opening('C');
const TS = Buffer.from('","ts":');
const ID = Buffer.from(`","id":"0x${ID_PREFIX}`);
const DUR = Buffer.from(',"dur":');
const ARGS = Buffer.from(',"args":');

/** A name that is safe to send, whatever was passed for one. */
function toName(/** @type {unknown} */ name) {
  if (typeof name === 'string') {
    return name.length > MAX_NAME_LENGTH ? name.slice(0, MAX_NAME_LENGTH) : name || '(unnamed)';
  }
  return typeof name === 'number' ? String(name) : '(unnamed)';
}

/** @type {(key: string, value: unknown) => unknown} */
const bigIntsAsText = (_, value) => (typeof value === 'bigint' ? String(value) : value);

/** The JSON of an object, whatever was passed for one. */
function toArgs(/** @type {unknown} */ args) {
  if (args == null) return '';
  let json;
  try {
    json = JSON.stringify(args);
  } catch {
    try {
      json = JSON.stringify(args, bigIntsAsText);
    } catch {
      return '{"traced.args":"not serializable"}';
    }
  }
  if (json === undefined || json === '{}') return '';
  return json[0] === '{' ? json : `{"value":${json}}`;
}

/** @type {(name: string, args: string) => number} */
const sizeOf = (name, args) =>
  FIXED_BYTES + 6 * name.length + (args.length < 1024 ? 3 * args.length : Buffer.byteLength(args));

/** @type {(batch: Batch, head: Buffer, name: string, id: number, time: number) => void} */
function putStart(batch, head, name, id, time) {
  batch.raw(head);
  batch.escaped(name);
  if (id) {
    batch.raw(ID);
    batch.integer(id);
  }
  batch.raw(TS);
  batch.time(time);
}

/** @type {(batch: Batch, args: string) => void} */
function putEnd(batch, args) {
  if (args) {
    batch.raw(ARGS);
    batch.text(args);
  }
  batch.text('}\n');
}

/**
 * Returns whether there was room.
 * @type {(head: Buffer, name: string, id: number, time: number, args: string,
 *   mustFit?: boolean) => boolean}
 */
function point(head, name, id, time, args, mustFit) {
  const batch = reserve(sizeOf(name, args), mustFit);
  if (!batch) return false;
  putStart(batch, head, name, id, time);
  putEnd(batch, args);
  commit();
  return true;
}

/**
 * A whole slice: on the thread if `id` is 0, else in that async tree.
 * @type {(name: string, id: number, start: number, end: number, args: string,
 *   head?: Buffer) => void}
 */
function slice(name, id, start, end, args, head = SLICE) {
  const batch = reserve(sizeOf(name, args) + (id ? sizeOf(name, '') : 0));
  if (!batch) return drop();
  if (id) {
    putStart(batch, BEGIN, name, id, start);
    putEnd(batch, args);
    putStart(batch, END, name, id, end);
    putEnd(batch, '');
  } else {
    putStart(batch, head, name, 0, start);
    batch.raw(DUR);
    batch.duration(start, end);
    putEnd(batch, args);
  }
  commit();
}

/** @type {(name: string, start: number, end: number) => void} */
const gcPause = (name, start, end) => slice(name, 0, start, end, '', GC_SLICE);

/**
 * Returns whether there was room. If not, nothing is lost yet: the slice can still be sent whole.
 * @type {(name: string, id: number, time: number, args: string) => boolean}
 */
const begin = (name, id, time, args) => point(BEGIN, name, id, time, args);

/**
 * Never dropped, or its slice would look hung for good.
 * @type {(name: string, id: number, time: number, args: string) => void}
 */
function end(name, id, time, args) {
  if (!point(END, name, id, time, args)) point(END, name, id, time, '', true);
}

/** @type {(name: string, id: number, time: number, args: string) => void} */
function instant(name, id, time, args) {
  if (!point(id ? ASYNC_INSTANT : INSTANT, name, id, time, args)) drop();
}

/** @type {(name: string, time: number, args: string) => void} */
function counter(name, time, args) {
  if (!point(COUNTER, name, 0, time, args)) drop();
}

module.exports = { toName, toArgs, slice, gcPause, begin, end, instant, counter };
