// Sends each long hold of the event loop, with the request and the function that held it.
'use strict';

const events = require('./events.js');
const { stackBetween } = require('./watchdog.js');

/** @typedef {import('./watchdog.js').Frame} Frame */
/** @typedef {{ function: string, file?: string, line?: number }} Place */
/** @typedef {{ start: number, end: number, args: object, stack?: Frame[] }} Hold */

/** Holds that wait for their samples, which come within a second or so. @type {Hold[]} */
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

/** Hands over the holds that waited, each of which must be sent. */
const take = () => waiting.splice(0);

/** @type {(hold: Hold, place?: Place) => void} */
function send({ start, end, args }, place) {
  events.hold(start, end, events.toArgs({ ...args, ...place }));
}

function setSampling(/** @type {boolean} */ isOn) {
  isSampling = isOn;
  for (const hold of take()) send(hold);
}

module.exports = { report, take, send, setSampling };
