// Events are timed on the monotonic clock and sent on the wall clock. The daemon would shift
// monotonic times itself, but not those of another host, nor those that waited out a long outage.
'use strict';

const { performance } = require('node:perf_hooks');

/** Less than this between the two clocks may only be a pause between reading them. */
const STEP_MS = 1000;

// Taken now, before a test framework can fake them.
const now = performance.now.bind(performance);
const wallNow = Date.now;
const { hrtime } = process;

/** The wall-clock time at which now() was 0, in two parts: one double cannot hold nanoseconds. */
const origin = { seconds: 0, ns: 0 };

function setOrigin(/** @type {number} */ ms) {
  origin.seconds = Math.floor(ms / 1000);
  origin.ns = Math.round((ms % 1000) * 1e6);
}

/** Follows the wall clock after it was set, or the machine was suspended. */
function resynchronize() {
  const ms = wallNow() - now();
  if (Math.abs(ms - origin.seconds * 1000 - origin.ns / 1e6) > STEP_MS) setOrigin(ms);
}

/** The time of V8's profiler, in microseconds, at which now() was 0. */
function tickAtOrigin() {
  // A pause between the two readings only ever makes the result smaller.
  const read = () => Number(hrtime.bigint() / 1000n) - now() * 1000;
  return Math.max(read(), read(), read());
}

/** Whole microseconds since 1970, for a reading of now(). */
const wallUs = (/** @type {number} */ ms) =>
  origin.seconds * 1e6 + Math.round(origin.ns / 1000 + ms * 1000);

setOrigin(performance.timeOrigin);

module.exports = { now, origin, resynchronize, tickAtOrigin, wallUs };
