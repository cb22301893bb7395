// Runs V8's sampling heap profiler. An isolate has one, which either forgets what is collected or
// keeps it without saying so. So it shows the live heap or all allocations, and never both.
'use strict';

const { clearTimeout } = require('node:timers');
const { now } = require('./clock.js');
const { sendHeapProfile } = require('./heap-samples.js');
const { isSupported } = require('./platform.js');
const { backgroundTimeout } = require('./running.js');

/** @typedef {'off' | 'live' | 'allocated'} Type */
/** @typedef {{ type: Type, intervalBytes: number }} Wanted */

const DEFAULT_INTERVAL_BYTES = 32 * 1024;
/** Reading a profile forces a full collection. The next waits for this many times its cost. */
const REST_PER_WORK = 70;
const MIN_PERIOD_MS = 1000;
/** Less than the daemon's usual rotation, so that each file has a profile. */
const MAX_PERIOD_MS = 50_000;

/** `stop` is missing if it could not start. @type {Wanted & { stop?: () => void }} */
let active = { type: 'off', intervalBytes: DEFAULT_INTERVAL_BYTES };
/** What the application last asked for. @type {Wanted | undefined} */
let asked;
/** What the preload wants, if the application has not said. @type {Wanted} */
let preload = active;

/** The time for which `work` held the thread, less any in which other processes had the CPU. */
function costMs(/** @type {() => void} */ work) {
  const start = now();
  const usage = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(usage);
  return Math.min(now() - start, (user + system) / 1000);
}

/** Returns how to stop. */
function sample(/** @type {Wanted} */ { type, intervalBytes }) {
  // Loading it throws in a Node that was built without it.
  const session = new (require('node:inspector').Session)();
  const hasGarbage = type === 'allocated';
  const options = {
    samplingInterval: intervalBytes,
    includeObjectsCollectedByMajorGC: hasGarbage,
    includeObjectsCollectedByMinorGC: hasGarbage,
  };
  /** A session on its own thread is answered at once. */
  const ask = (/** @type {string} */ method) => {
    /** @type {import('./heap-samples.js').Node | undefined} */
    let head;
    session.post(
      `HeapProfiler.${method}`,
      (/** @type {unknown} */ _, /** @type {any} */ result) => {
        head = result?.profile?.head;
      },
    );
    return head;
  };

  session.connect();
  if (ask('getSamplingProfile')) {
    session.disconnect();
    console.error('traced-client: the heap is not sampled, since another profiler is doing so');
    return undefined;
  }
  session.post('HeapProfiler.startSampling', options);
  // Each profile of allocations counts from the one before.
  if (hasGarbage) sendHeapProfile(type, { children: [], selfSize: 0 }, now());

  function send(/** @type {boolean} */ isLast) {
    const time = now();
    const head = ask(hasGarbage || isLast ? 'stopSampling' : 'getSamplingProfile');
    if (head) sendHeapProfile(type, head, time);
    if (hasGarbage && !isLast) session.post('HeapProfiler.startSampling', options);
  }
  function sendAndWait() {
    const restMs = REST_PER_WORK * costMs(() => send(false));
    timer = backgroundTimeout(
      sendAndWait,
      Math.min(Math.max(restMs, MIN_PERIOD_MS), MAX_PERIOD_MS),
    );
  }
  let timer = backgroundTimeout(sendAndWait, MIN_PERIOD_MS);

  return () => {
    clearTimeout(timer);
    send(true);
    session.disconnect();
  };
}

/** Starts, stops or restarts the profiler to suit what is wanted. Returns whether it runs. */
function update() {
  const { type, intervalBytes } = asked ?? preload;
  if (type !== active.type || intervalBytes !== active.intervalBytes) {
    active.stop?.();
    active = { type, intervalBytes };
    try {
      if (type !== 'off' && isSupported()) active.stop = sample(active);
    } catch {
      // There is no inspector, or no permission to use it.
    }
  }
  return active.stop !== undefined;
}

/** @type {typeof import('../types.js').heapProfile.start} */
function start(options) {
  const givenBytes = Math.round(Number(options?.intervalBytes));
  asked = {
    type: options?.type === 'allocated' ? 'allocated' : 'live',
    intervalBytes: givenBytes > 0 ? givenBytes : preload.intervalBytes,
  };
  return update();
}

/** @type {typeof import('../types.js').heapProfile.stop} */
function stop() {
  asked = { ...preload, type: 'off' };
  update();
}

/**
 * @param {Wanted} wanted
 * @param {boolean} overrides whether that replaces what the application asked for
 */
function setForPreload(wanted, overrides) {
  preload = wanted;
  if (overrides) asked = undefined;
  update();
}

module.exports = { DEFAULT_INTERVAL_BYTES, start, stop, setForPreload };
