// The event loop's delay, and the garbage collector's pauses.
'use strict';

const { constants, monitorEventLoopDelay, PerformanceObserver } = require('node:perf_hooks');
const { clearInterval, setInterval } = require('node:timers');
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

/** The histogram holds the time between the runs of a timer, of which the period is no delay. */
const delayMs = (/** @type {number} */ ns) =>
  Math.max(0, Math.round(ns / 1000) - RESOLUTION_MS * 1000) / 1000;

/** @type {typeof import('../types.js').traceRuntime} */
function traceRuntime(options) {
  stopActive?.();
  const observer = new PerformanceObserver((list) => reportPauses(list.getEntries()));
  observer.observe({ entryTypes: ['gc'] });

  const histogram = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
  histogram.enable();
  const reportDelay = () => {
    if (!histogram.count) return;
    counter('event loop delay', {
      mean_ms: delayMs(histogram.mean),
      max_ms: delayMs(histogram.max),
    });
    histogram.reset();
  };
  const intervalMs = options?.intervalMs;
  const timer = setInterval(reportDelay, Number.isFinite(intervalMs) ? intervalMs : 1000).unref();

  return (stopActive = () => {
    observer.disconnect();
    clearInterval(timer);
    reportDelay();
    histogram.disable();
  });
}

module.exports = { traceRuntime };
