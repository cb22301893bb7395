// Spells events in the Chrome trace format. Times are readings of clock.now(), and `args` is JSON
// text or empty.
'use strict';

const { pid, tid } = require('./identity.js');
const { commit, drop, reserve } = require('./outbox.js');

/** @typedef {import('./batch.js').Batch} Batch */
/** @typedef {import('./span.js').Span} Span */
/** @typedef {keyof typeof KINDS} Kind */

/** More than an event takes apart from its name, ids and args. */
const FIXED_BYTES = 260;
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
const ASYNC_SLICE = opening('x', CATEGORY);
const BEGIN = opening('b', CATEGORY);
const END = opening('e', CATEGORY);
const HOLD = opening('X', '"cat":"loop",');
const WAIT_INSTANT = opening('i', '"cat":"wait",');
const INSTANT = opening('i', CATEGORY);
const COUNTER = opening('C');
const TS = Buffer.from('","ts":');
const ID = Buffer.from(`","id":"0x${ID_PREFIX}`);
const DUR = Buffer.from(',"dur":');
const ARGS = Buffer.from(',"args":');
const TRACE_ID = Buffer.from(',"args":{"trace_id":"');
const SPAN_ID = Buffer.from('","span_id":"');
const PARENT_ID = Buffer.from('","parent_id":"');
const KINDS = {
  server: Buffer.from('","span_kind":"server'),
  client: Buffer.from('","span_kind":"client'),
};
const COMMA = 44;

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

const NEEDS_ESCAPE = /[^ !#-[\]-~]/;

/** The JSON of a string. */
const quoted = (/** @type {string} */ text) =>
  NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`;

/** The JSON `args` with the members of `more`, which replace those of the same name. */
function mergeArgs(/** @type {string} */ args, /** @type {object} */ more) {
  return toArgs({ ...(args && JSON.parse(args)), ...more });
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

/** @type {(span: Span) => number} */
const sizeOfIds = ({ traceId, spanId, parentId }) =>
  6 * (traceId.length + spanId.length + parentId.length);

/**
 * As putEnd(), with the ids of `span` among the args.
 * @type {(batch: Batch, span: Span, isSpanItself: boolean, args: string) => void}
 */
function putIdsAndEnd(batch, span, isSpanItself, args) {
  batch.raw(TRACE_ID);
  batch.escaped(span.traceId);
  batch.raw(SPAN_ID);
  batch.escaped(span.spanId);
  if (isSpanItself && span.parentId) {
    batch.raw(PARENT_ID);
    batch.escaped(span.parentId);
  }
  if (isSpanItself && span.kind) batch.raw(KINDS[span.kind]);
  batch.text(args ? '"' : '"}');
  if (args) {
    const brace = batch.length;
    batch.text(args);
    batch.bytes[brace] = COMMA;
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
 * A slice of the thread.
 * @type {(name: string, start: number, end: number, args: string, head?: Buffer) => void}
 */
function slice(name, start, end, args, head = SLICE) {
  const batch = reserve(sizeOf(name, args));
  if (!batch) return drop();
  putStart(batch, head, name, 0, start);
  batch.raw(DUR);
  batch.duration(start, end);
  putEnd(batch, args);
  commit();
}

/** @type {(name: string, start: number, end: number) => void} */
const gcPause = (name, start, end) => slice(name, start, end, '', GC_SLICE);

/** @type {(start: number, end: number, args: string) => void} */
const hold = (start, end, args) => slice('event loop blocked', start, end, args, HOLD);

/**
 * A whole span of a trace. As a slice of the thread, it would take in others' slices by their times.
 * @type {(span: Span, id: number, end: number, args: string) => void}
 */
function span(span, id, end, args) {
  const { name } = span;
  const batch = reserve(sizeOf(name, args) + sizeOfIds(span));
  if (!batch) return drop();
  putStart(batch, ASYNC_SLICE, name, id, span.start);
  batch.raw(DUR);
  batch.duration(span.start, end);
  putIdsAndEnd(batch, span, true, args);
  commit();
}

/**
 * Returns whether there was room. If not, nothing is lost yet: the span can still be sent whole.
 * @type {(span: Span, id: number, args: string) => boolean}
 */
function begin(span, id, args) {
  const batch = reserve(sizeOf(span.name, args) + sizeOfIds(span));
  if (!batch) return false;
  putStart(batch, BEGIN, span.name, id, span.start);
  putIdsAndEnd(batch, span, true, args);
  commit();
  return true;
}

/**
 * Never dropped, or its slice would look hung for good.
 * @type {(name: string, id: number, time: number, args: string) => void}
 */
function end(name, id, time, args) {
  if (!point(END, name, id, time, args)) point(END, name, id, time, '', true);
}

/** @type {(name: string, time: number, args: string) => void} */
function instant(name, time, args) {
  if (!point(INSTANT, name, 0, time, args)) drop();
}

/** @type {(name: string, span: Span, time: number, args: string, head?: Buffer) => void} */
function spanInstant(name, span, time, args, head = INSTANT) {
  const batch = reserve(sizeOf(name, args) + sizeOfIds(span));
  if (!batch) return drop();
  putStart(batch, head, name, 0, time);
  putIdsAndEnd(batch, span, false, args);
  commit();
}

/** @type {(span: Span, time: number, args: string) => void} */
const resumed = (span, time, args) => spanInstant('resumed', span, time, args, WAIT_INSTANT);

/** @type {(name: string, time: number, args: string) => void} */
function counter(name, time, args) {
  if (!point(COUNTER, name, 0, time, args)) drop();
}

module.exports = {
  toName,
  toArgs,
  quoted,
  mergeArgs,
  slice,
  gcPause,
  hold,
  span,
  begin,
  end,
  instant,
  spanInstant,
  resumed,
  counter,
};
