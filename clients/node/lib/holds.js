// Sends each long hold of the event loop, with the request and the function that held it.
'use strict';

const events = require('./events.js');

/** @typedef {{ function: string, file?: string, line?: number }} Place */

/** Holds that wait for their samples, which come within a second or so.
 * @type {{ start: number, end: number, args: object }[]} */
const waiting = [];
let isSampling = false;

/** @type {(start: number, end: number, span: import('./span.js').Span | undefined) => void} */
function report(start, end, span) {
  const args = span?.spanId
    ? { by_trace: span.traceId, by_span: span.spanId, by: span.root.currentName() }
    : { by: span?.root.name };
  if (isSampling) waiting.push({ start, end, args });
  else events.hold(start, end, events.toArgs(args));
}

/** Sends the holds that waited. @param {(start: number, end: number) => Place | undefined} placeIn */
function release(placeIn) {
  for (const { start, end, args } of waiting.splice(0)) {
    events.hold(start, end, events.toArgs({ ...args, ...placeIn(start, end) }));
  }
}

function setSampling(/** @type {boolean} */ isOn) {
  isSampling = isOn;
  release(() => undefined);
}

module.exports = { report, release, setSampling };
