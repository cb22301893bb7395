// The event loop's delay, the heap's size, and the garbage collector's pauses.
'use strict';

const { constants, PerformanceObserver } = require('node:perf_hooks');
const { clearInterval } = require('node:timers');
const { now } = require('./clock.js');
const { gcPause } = require('./events.js');
const { takeDelay } = require('./loop.js');
const { backgroundInterval } = require('./running.js');
const { counter } = require('./spans.js');

const RESOLUTION_MS = 10;
const DEFAULT_INTERVAL_MS = 1000;
const GC_NAMES = new Map([
  [constants.NODE_PERFORMANCE_GC_MINOR, 'minor GC'],
  [constants.NODE_PERFORMANCE_GC_MAJOR, 'major GC'],
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL, 'incremental GC'],
]);

/** @type {(() => void) | undefined} */
let stopActive;
/** What the application asked of traceRuntime(). @type {{ intervalMs: number } | undefined} */
let asked;
/** Whether the preload is on, whose hooks see the delay without a timer. */
let isHooked = false;

function reportPauses(/** @type {import('node:perf_hooks').PerformanceEntry[]} */ entries) {
  for (const entry of entries) {
    const name = GC_NAMES.get(/** @type {any} */ (entry).detail?.kind) ?? 'GC';
    gcPause(name, entry.startTime, entry.startTime + entry.duration);
  }
}

function reportCounters(/** @type {{ mean: number, max: number } | undefined} */ delay) {
  const round = (/** @type {number} */ ms) => Math.round(ms * 1000) / 1000;
  if (delay) counter('event loop delay', { mean_ms: round(delay.mean), max_ms: round(delay.max) });
  const heap = require('node:v8').getHeapStatistics();
  counter('heap', { used_bytes: heap.used_heap_size, total_bytes: heap.total_heap_size });
}

/**
 * Measures how late a timer runs. monitorEventLoopDelay() would miss a stall that starts just
 * after its histogram is reset.
 * @param {number} intervalMs
 */
function watchDelay(intervalMs) {
  let last = now();
  let delays = { since: last, count: 0, sum: 0, max: 0 };
  return backgroundInterval(() => {
    const time = now();
    const delay = Math.max(0, time - last - RESOLUTION_MS);
    last = time;
    delays.count++;
    delays.sum += delay;
    delays.max = Math.max(delays.max, delay);
    if (time - delays.since < intervalMs) return;
    reportCounters({ mean: delays.sum / delays.count, max: delays.max });
    delays = { since: time, count: 0, sum: 0, max: 0 };
  }, RESOLUTION_MS);
}

function restart() {
  stopActive?.();
  stopActive = undefined;
  if (!asked && !isHooked) return;
  const intervalMs = asked?.intervalMs ?? DEFAULT_INTERVAL_MS;
  const observer = new PerformanceObserver((list) => reportPauses(list.getEntries()));
  observer.observe({ entryTypes: ['gc'] });
  const timer = isHooked
    ? backgroundInterval(() => reportCounters(takeDelay()), intervalMs)
    : watchDelay(intervalMs);
  stopActive = () => {
    reportPauses(/** @type {any} */ (observer).takeRecords());
    observer.disconnect();
    clearInterval(timer);
  };
}

/** @type {typeof import('../types.js').traceRuntime} */
function traceRuntime(options) {
  const intervalMs =
    typeof options?.intervalMs === 'number' ? options.intervalMs : DEFAULT_INTERVAL_MS;
  const mine = (asked = { intervalMs });
  restart();
  return () => {
    if (asked !== mine) return;
    asked = undefined;
    restart();
  };
}

function traceRuntimeByHooks(/** @type {boolean} */ isOn) {
  isHooked = isOn;
  restart();
}

module.exports = { traceRuntime, traceRuntimeByHooks };
