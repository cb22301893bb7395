// Trace and span ids, and the W3C headers that carry them.
'use strict';

/** Version ff and ids of zeros are invalid. Later versions may add fields. */
const TRACEPARENT =
  /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;
const TRACE_ID = /^[\da-f]{32}$/;
/** What a header may hold, at the length that the standard asks to be passed on. */
const TRACESTATE = /^[\t -~]{1,512}$/;

// Taken now, before a test framework can fake it.
const { random } = Math;
const pool = new Uint32Array(256);
let digits = '';
let used = 0;

function randomHex(/** @type {number} */ length) {
  if (used + length > digits.length) {
    for (let i = 0; i < pool.length; i++) pool[i] = random() * 2 ** 32;
    digits = Buffer.from(pool.buffer).toString('hex');
    used = 0;
  }
  return digits.slice(used, (used += length));
}

const newTraceId = () => randomHex(32);
const newSpanId = () => randomHex(16);

/** @typedef {{ traceId: string, spanId: string, flags: string, state?: string }} Caller */

/** @returns {Caller | undefined} */
function readCaller(/** @type {import('node:http').IncomingHttpHeaders} */ headers) {
  const { traceparent, tracestate } = headers;
  const match = typeof traceparent === 'string' && TRACEPARENT.exec(traceparent);
  if (!match) return undefined;
  const state =
    typeof tracestate === 'string' && TRACESTATE.test(tracestate) ? tracestate : undefined;
  return { traceId: match[1], spanId: match[2], flags: match[3], state };
}

/**
 * The `traceparent` for a call, unless the application chose a trace id that the header cannot hold.
 * @param {import('./span.js').Span} span
 */
function traceparentOf({ traceId, spanId, root }) {
  if (!TRACE_ID.test(traceId)) return undefined;
  return `00-${traceId}-${spanId}-${root.caller?.flags ?? '01'}`;
}

module.exports = { newTraceId, newSpanId, readCaller, traceparentOf };
