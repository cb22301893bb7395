// Reads the main thread's stack once in each long hold of the event loop.
//
// V8 gives a sample no stack during a collection. A function that keeps the collector busy can so
// hold the loop for 250 ms and be in no sample. A second thread sees the hold, and interrupts the
// main one through the inspector, which runs as soon as JavaScript does.
'use strict';

const { isMainThread, Worker } = require('node:worker_threads');
const { now } = require('./clock.js');
const { detached } = require('./running.js');

/** @typedef {Omit<import('node:inspector').Runtime.CallFrame, 'scriptId'>} Frame */

/** A task that is running at two checks in a row is interrupted. */
const CHECK_MS = 40;
const MAX_FRAMES = 64;
const MAX_EXIT_WAIT_MS = 100;
const ENTRY = 'traced.client.readStack';
/** The cells that the threads share. */
const [TASK, LOCK, PARKED] = [0, 1, 2];

/** TASK is the number of the task whose code is running, or 0. PARKED is 1 until the next task. */
const cells = new Int32Array(new SharedArrayBuffer(12));
const expression = `globalThis[Symbol.for('${ENTRY}')]()`;
const SHARED = { cells, TASK, LOCK, PARKED, CHECK_MS, expression };
/** @type {Worker | undefined} */
let worker;
let isWanted = false;
let isServing = false;
/** @type {{ time: number, frames: Frame[] } | undefined} */
let latest;

/** The second thread. It is turned into text, so it can use nothing from this file. */
function watch() {
  const { Session } = require('node:inspector');
  /** @type {typeof SHARED} */
  const { cells, TASK, LOCK, PARKED, CHECK_MS, expression } =
    require('node:worker_threads').workerData;
  let interrupted = 0;
  const runningTask = () => Number(Atomics.load(cells, TASK));

  /** A timer would cost an idle service a third of a percent of a core. */
  function waitForHold() {
    for (;;) {
      const task = runningTask();
      Atomics.store(cells, PARKED, task ? 0 : 1);
      if (!task) Atomics.wait(cells, PARKED, 1);
      const first = runningTask();
      Atomics.wait(cells, PARKED, 0, CHECK_MS);
      if (first && first !== interrupted && first === runningTask()) return first;
    }
  }

  function interruptNextHold() {
    interrupted = waitForHold();
    if (Atomics.compareExchange(cells, LOCK, 0, 1)) return;
    const session = new Session();
    session.connectToMainThread();
    session.post('Runtime.evaluate', { expression, silent: true });
    session.disconnect();
    Atomics.store(cells, LOCK, 0);
    Atomics.notify(cells, LOCK);
    // The session is cleared away by this thread's event loop.
    setTimeout(interruptNextHold, 1);
  }
  interruptNextHold();
}

/** Runs on top of the interrupted code. */
function readStack() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = MAX_FRAMES;
    /** @type {any} */
    const holder = {};
    Error.captureStackTrace(holder, readStack);
    const frames = holder.stack.map((/** @type {any} */ site) => ({
      functionName: site.getFunctionName() ?? '',
      url: site.getFileName() ?? '',
      lineNumber: site.getEnclosingLineNumber() - 1,
      columnNumber: site.getEnclosingColumnNumber() - 1,
    }));
    latest = { time: now(), frames };
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

/** The frames, from the leaf, of the task that ran from `start` to `end`, if it was interrupted. */
const stackBetween = (/** @type {number} */ start, /** @type {number} */ end) =>
  latest && start <= latest.time && latest.time <= end ? latest.frames : undefined;

/** Node would wait at its exit, and say so, for an inspector session that is still connected. */
function lockForExit() {
  if (Atomics.compareExchange(cells, LOCK, 0, 1)) Atomics.wait(cells, LOCK, 1, MAX_EXIT_WAIT_MS);
}

function startWorker() {
  if (!Reflect.has(globalThis, Symbol.for(ENTRY))) {
    Object.defineProperty(globalThis, Symbol.for(ENTRY), { value: readStack });
    process.on('exit', lockForExit);
  }
  // With no flags and no environment, it loads none of the application's preloads.
  const started = new Worker(`(${watch})()`, {
    eval: true,
    execArgv: [],
    env: {},
    // Piped to the process's own, these streams make the application's streams slower.
    stdout: true,
    stderr: true,
    workerData: SHARED,
  });
  started.on('error', () => {}).on('exit', () => Atomics.store(cells, LOCK, 0));
  started.unref();
  return started;
}

function update() {
  if (!isWanted) {
    worker?.terminate();
    worker = undefined;
  } else if (isServing && !worker) {
    try {
      worker = detached(startWorker);
    } catch {
      // Node's permission model may forbid workers.
      isServing = false;
    }
  }
}

function setWanted(/** @type {boolean} */ isOn) {
  isWanted = isOn && isMainThread;
  update();
}

/** Only a server gets the thread, so that scripts and tools do not pay for it. */
function noteServer() {
  isServing = true;
  update();
}

/** @param {number} serial of the task whose code starts to run, or 0 as it returns */
function noteTask(serial) {
  cells[TASK] = serial;
  if (!serial || !cells[PARKED]) return;
  Atomics.store(cells, PARKED, 0);
  Atomics.notify(cells, PARKED);
}

module.exports = { setWanted, noteServer, noteTask, stackBetween };
