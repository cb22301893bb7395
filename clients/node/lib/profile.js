// Runs V8's CPU profiler. The inspector hands samples over only when a profile ends, so one is
// ended each second.
'use strict';

const { clearInterval } = require('node:timers');
const { useHooks } = require('./context.js');
const holds = require('./holds.js');
const owners = require('./owners.js');
const { isSupported } = require('./platform.js');
const { backgroundInterval, running } = require('./running.js');
const { sendSamples } = require('./samples.js');
const { retainMaps } = require('./source-maps.js');
const watchdog = require('./watchdog.js');

const PERIOD_MS = 1000;
const DEFAULT_INTERVAL_US = 1000;
const TITLE = `traced ${Math.random()} `;

/** @type {{ intervalUs: number, stop(): void } | undefined} */
let active;
/** The interval that the application last asked for, with 0 for none. @type {number | undefined} */
let askedUs;
/** What the preload wants, if the application has not said. */
const preload = { isOn: false, intervalUs: DEFAULT_INTERVAL_US };

/** Returns how to stop. */
function sample(/** @type {number} */ intervalUs) {
  // Loading it throws in a Node that was built without it.
  const inspector = require('node:inspector');
  /** @type {Pick<Console, 'profile' | 'profileEnd'>} */
  const profiler = /** @type {any} */ (inspector).console;
  const session = new inspector.Session();
  let reached = 0;
  let serial = 0;

  session.connect();
  retainMaps();
  session.on('Profiler.consoleProfileFinished', ({ params }) => {
    if (params.title?.startsWith(TITLE)) reached = sendSamples(params.profile, reached);
  });
  session.post('Profiler.enable');
  session.post('Profiler.setSamplingInterval', { interval: intervalUs });

  // Titled profiles can overlap, which keeps the profiler running. Profiler.stop and .start would
  // have it walk the whole heap for code each time.
  profiler.profile(TITLE + serial);
  const releaseHooks = useHooks();
  owners.restart(running.span);
  holds.setSampling(true);
  const timer = backgroundInterval(() => {
    // Under the preload, the application had not loaded its modules at first.
    if (!serial) retainMaps();
    profiler.profile(TITLE + ++serial);
    profiler.profileEnd(TITLE + (serial - 1));
  }, PERIOD_MS);

  return () => {
    clearInterval(timer);
    profiler.profileEnd(TITLE + serial);
    session.disconnect();
    holds.setSampling(false);
    owners.stop();
    releaseHooks();
  };
}

/** Starts, stops or restarts the profiler to suit what is wanted. Returns whether it runs. */
function update() {
  const intervalUs = askedUs ?? (preload.isOn ? preload.intervalUs : 0);
  if (intervalUs === active?.intervalUs) return true;
  active?.stop();
  active = undefined;
  try {
    if (intervalUs && isSupported()) active = { intervalUs, stop: sample(intervalUs) };
  } catch {
    // There is no inspector, or no permission to use it.
  }
  watchdog.setWanted(active !== undefined && preload.isOn);
  return active !== undefined;
}

/** @type {typeof import('../types.js').profile.start} */
function start(options) {
  const givenUs = Math.round(Number(options?.intervalUs));
  askedUs = givenUs > 0 ? givenUs : (active?.intervalUs ?? preload.intervalUs);
  return update();
}

/** @type {typeof import('../types.js').profile.stop} */
function stop() {
  askedUs = 0;
  update();
}

/**
 * @param {typeof preload} wanted
 * @param {boolean} overrides whether that replaces what the application asked for
 */
function setForPreload(wanted, overrides) {
  Object.assign(preload, wanted);
  if (overrides) askedUs = undefined;
  update();
}

module.exports = { start, stop, setForPreload };
