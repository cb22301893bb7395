// How many iterations the event loop has made.
'use strict';

const { nodeTiming } = require('node:perf_hooks').performance;
const { clearImmediate, setImmediate } = require('node:timers');
const { detached } = require('./running.js');

/** Node counts them itself from 20.18 and 22.8. */
const isBuiltIn = 'uvMetricsInfo' in nodeTiming;

let count = 0;
/** @type {NodeJS.Immediate | undefined} */
let next;

/** An immediate that is not referenced runs once in each iteration, and lets the loop sleep. */
function countIteration() {
  count++;
  next = setImmediate(countIteration).unref();
}

/** On an older Node, the count advances only while this is on. */
function setCounting(/** @type {boolean} */ isOn) {
  if (isBuiltIn) return;
  clearImmediate(next);
  if (isOn) detached(countIteration);
}

/** @returns {number} */
const loopCount = () =>
  isBuiltIn ? (/** @type {any} */ (nodeTiming).uvMetricsInfo?.loopCount ?? 0) : count;

module.exports = { loopCount, setCounting };
