// Sends each long hold of the event loop, with the request and the function that held it.
'use strict';

const events = require('./events.js');
const { stackBetween } = require('./watchdog.js');

/** @typedef {import('./watchdog.js').Frame} Frame */
/** @typedef {{ function: string, file?: string, line?: number }} Place */

/** Holds that wait for their samples, which come within a second or so.
 * @type {{ start: number, end: number, args: object, stack?: Frame[] }[]} */
const waiting = [];
let isSampling = false;

/** @type {(start: number, end: number, span: import('./span.js').Span | undefined) => void} */
function report(start, end, span) {
  const args = span?.spanId
    ? { by_trace: span.traceId, by_span: span.spanId, by: span.root.currentName() }
    : { by: span?.root.name };
  if (isSampling) waiting.push({ start, end, args, stack: stackBetween(start, end) });
  else events.hold(start, end, events.toArgs(args));
}

/**
 * Sends the holds that waited.
 * @param {(start: number, end: number, stack?: Frame[]) => Place | undefined} placeIn
 */
function release(placeIn) {
  for (const { start, end, args, stack } of waiting.splice(0)) {
    events.hold(start, end, events.toArgs({ ...args, ...placeIn(start, end, stack) }));
  }
}

function setSampling(/** @type {boolean} */ isOn) {
  isSampling = isOn;
  release(() => undefined);
}

module.exports = { report, release, setSampling };
