// Gives V8's call frames their original names, files and lines. The daemon often cannot read a
// service's files, and only the process has the maps of loaders such as tsx.
//
// Maps are read in short turns between the application's callbacks, while the frames wait.
'use strict';

const { now } = require('./clock.js');
const { backgroundTimeout } = require('./running.js');
const scripts = require('./source-maps/scripts.js');

/** @typedef {import('./watchdog.js').Frame} Frame */
/** @typedef {import('./source-maps/bytes.js').Steps<void>} Steps */
/** @typedef {{ frames: Frame[], done: () => void, steps: Steps, deadline: number }} Job */

const MIN_TURN_MS = 2;
const MAX_TURN_MS = 10;
/** A turn grows with the time since the last one, so that a busy loop does not starve the work. */
const TURN_SHARE = 0.2;
const PAUSE_MS = 1;
/** Past either limit, the oldest frames go on as they are. */
const MAX_WAIT_MS = 5000;
const MAX_JOBS = 16;
const MAX_EXIT_MS = 500;

/** @type {Job[]} */
const jobs = [];
/** Steps that were begun run to their end, even if their job has left. @type {Steps | undefined} */
let current;
let isScheduled = false;
/** @type {number | undefined} */
let exitDeadline;

function finishOldest() {
  const { frames, done } = /** @type {Job} */ (jobs.shift());
  scripts.apply(frames);
  done();
}

function workUntil(/** @type {number} */ end) {
  while ((current ??= jobs[0]?.steps) && now() < end) {
    if (!current.next().done) continue;
    const isOldest = current === jobs[0]?.steps;
    current = undefined;
    if (isOldest) finishOldest();
  }
}

function takeTurn(/** @type {number} */ ms) {
  workUntil(exitDeadline ?? now() + ms);
  const isExiting = exitDeadline !== undefined;
  while (jobs.length && (isExiting || jobs.length > MAX_JOBS || jobs[0].deadline < now())) {
    finishOldest();
  }
  if (isScheduled || isExiting || !current) return;
  isScheduled = true;
  const pausedAt = now();
  backgroundTimeout(() => {
    isScheduled = false;
    takeTurn(Math.min(Math.max((now() - pausedAt) * TURN_SHARE, MIN_TURN_MS), MAX_TURN_MS));
  }, PAUSE_MS);
}

/** @type {(frames: Frame[], done: () => void, steps: Steps) => void} */
function addJob(frames, done, steps) {
  jobs.push({ frames, done, steps, deadline: now() + MAX_WAIT_MS });
  takeTurn(MIN_TURN_MS);
}

/**
 * Changes `frames` in place and then calls `done`, at once if nothing needs reading or the process
 * is exiting. Calls finish in the order in which they were made.
 * @type {(frames: Frame[], done: () => void) => void}
 */
function withOriginalFrames(frames, done) {
  if (jobs.length || !frames.every(scripts.isKnown))
    return addJob(frames, done, scripts.learn(frames));
  scripts.apply(frames);
  done();
}

/** Keeps the maps of the code that is loaded now readable through a deploy. */
function retainMaps() {
  if (scripts.retainMain()) addJob([], () => {}, scripts.retainModules());
}

// This module loads before the client adds its own listener, which sends the last events.
process.on('exit', () => {
  exitDeadline = now() + MAX_EXIT_MS;
  if (jobs.length) takeTurn(0);
});

module.exports = { withOriginalFrames, retainMaps };
