// The event loop's delay, and the garbage collector's pauses.
'use strict';

const { constants, PerformanceObserver } = require('node:perf_hooks');
const { clearInterval, setInterval } = require('node:timers');
const { now } = require('./clock.js');
const { gcPause } = require('./events.js');
const { counter } = require('./spans.js');

const RESOLUTION_MS = 10;
const GC_NAMES = new Map([
  [constants.NODE_PERFORMANCE_GC_MINOR, 'minor GC'],
  [constants.NODE_PERFORMANCE_GC_MAJOR, 'major GC'],
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL, 'incremental GC'],
]);

/** @type {(() => void) | undefined} */
let stopActive;

function reportPauses(/** @type {import('node:perf_hooks').PerformanceEntry[]} */ entries) {
  for (const entry of entries) {
    const name = GC_NAMES.get(/** @type {any} */ (entry).detail?.kind) ?? 'GC';
    gcPause(name, entry.startTime, entry.startTime + entry.duration);
  }
}

/**
 * Measures how late a timer runs. monitorEventLoopDelay() would miss a stall that starts just
 * after its histogram is reset.
 * @param {number} intervalMs
 */
function watchDelay(intervalMs) {
  const round = (/** @type {number} */ ms) => Math.round(ms * 1000) / 1000;
  let last = now();
  let delays = { since: last, count: 0, sum: 0, max: 0 };
  return setInterval(() => {
    const time = now();
    const delay = Math.max(0, time - last - RESOLUTION_MS);
    last = time;
    delays.count++;
    delays.sum += delay;
    delays.max = Math.max(delays.max, delay);
    if (time - delays.since < intervalMs) return;
    const { count, sum, max } = delays;
    counter('event loop delay', { mean_ms: round(sum / count), max_ms: round(max) });
    delays = { since: time, count: 0, sum: 0, max: 0 };
  }, RESOLUTION_MS).unref();
}

/** @type {typeof import('../types.js').traceRuntime} */
function traceRuntime(options) {
  stopActive?.();
  const observer = new PerformanceObserver((list) => reportPauses(list.getEntries()));
  observer.observe({ entryTypes: ['gc'] });
  const timer = watchDelay(typeof options?.intervalMs === 'number' ? options.intervalMs : 1000);

  return (stopActive = () => {
    observer.disconnect();
    clearInterval(timer);
  });
}

module.exports = { traceRuntime };
