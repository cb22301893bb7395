// Records a service with no changes to its code, for as long as there is a daemon to send to.
'use strict';

const { nodeTiming } = require('node:perf_hooks').performance;
const { traceCalls } = require('./calls.js');
const { now } = require('./clock.js');
const { startHooks, useHooks } = require('./context.js');
const { watchFiles } = require('./files.js');
const heap = require('./heap.js');
const { traceRoutes } = require('./http.js');
const { watchFastify } = require('./libraries.js');
const { setReporting } = require('./loop.js');
const { attach, setFollowing } = require('./opentelemetry.js');
const { watchSockets } = require('./operations.js');
const { configure, options, probe } = require('./outbox.js');
const { isSupported } = require('./platform.js');
const profile = require('./profile.js');
const { backgroundInterval } = require('./running.js');
const { traceRuntimeByHooks } = require('./runtime.js');
const { serviceName } = require('./service.js');
const { watchSettings } = require('./settings.js');

const CHECK_MS = 1000;
/** A thread that has waited for this long is taken for a service, though it may not listen. */
const SERVICE_IDLE_MS = 500;
/** Recording goes on, into the buffer, for this long without a daemon. That covers its restart. */
const OUTAGE_MS = 30_000;

let isStarted = false;
/** Set while it records. @type {(() => void) | undefined} */
let releaseHooks;

function setRecording(/** @type {boolean} */ isOn) {
  if (isOn === (releaseHooks !== undefined)) return;
  releaseHooks?.();
  releaseHooks = isOn ? useHooks() : undefined;
  setReporting(isOn);
  setFollowing(isOn);
  traceRoutes(isOn);
  traceCalls(isOn);
  traceRuntimeByHooks(isOn);
}

function startPreload() {
  if (isStarted || !isSupported()) return;
  isStarted = true;
  if (options.name === undefined) configure({ name: serviceName() });
  // These see only what starts after them.
  watchFiles();
  watchSockets();
  watchFastify();

  const readSettings = watchSettings();
  let applied = readSettings();
  let daemonSeenAt = -Infinity;
  function check(isFirst = false) {
    const daemon = probe();
    if (daemon === 'present') daemonSeenAt = now();
    // The first requests must not be missed for want of a handshake.
    const isOn = now() - daemonSeenAt < OUTAGE_MS || (isFirst && daemon === 'connecting');
    const settings = readSettings();
    setRecording(isOn);
    if (nodeTiming.idleTime >= SERVICE_IDLE_MS) startHooks();
    attach();
    const wanted = { isOn: isOn && settings.sampling, intervalUs: settings.sample_interval_us };
    profile.setForPreload(wanted, settings !== applied);
    heap.setForPreload(
      { type: isOn ? settings.heap_sampling : 'off', intervalBytes: settings.heap_interval_bytes },
      settings.heap_sampling !== applied.heap_sampling,
    );
    applied = settings;
  }
  check(true);
  backgroundInterval(check, CHECK_MS);
}

/** Sends the last hold and the last GC pauses. */
function finishPreload() {
  if (!releaseHooks) return;
  setReporting(false);
  traceRuntimeByHooks(false);
}

module.exports = { startPreload, finishPreload };
