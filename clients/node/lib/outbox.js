// Holds events until the daemon takes them: within a bound, across reconnections, and with a count
// of those that found no room.
//
// The main thread sends in batches. A worker sends each event at once, since it may block for good
// or be ended without running any more code.
'use strict';

const { clearTimeout } = require('node:timers');
const { isMainThread } = require('node:worker_threads');
const { Batch } = require('./batch.js');
const { now, resynchronize } = require('./clock.js');
const { Link } = require('./link.js');
const { backgroundTimeout, detached } = require('./running.js');

/** A Unix socket takes a write of this size whole or not at all, so no line is left cut. */
const BATCH_BYTES = 32 * 1024;
/** The daemon would reject more. */
const MAX_EVENT_BYTES = 4 * 2 ** 20;
const REPORT_BYTES = 80;
const LINGER_MS = 100;
const RETRY_MS = 2;
const RECONNECT_MS = 250;
/** A daemon that takes nothing for this long counts as frozen: it is not waited for or polled. */
const STALL_MS = 100;
const MAX_EXIT_MS = 1000;
/** The time that a worker may wait for a full socket, for each millisecond that it did not. */
const WAIT_SHARE = 0.5;
const MAX_WAIT_CREDIT_MS = 1000;
/** A worker is more patient than STALL_MS, since what it leaves in the buffer may never be sent. */
const WORKER_STALL_MS = 500;
const CHECK_END_MS = 10;
const PAUSE_MS = 0.2;
const NEWLINE = 10;

/** @type {import('../types.js').Options & { bufferBytes: number }} */
const options = { bufferBytes: 4 * 2 ** 20 };

/** Full batches, oldest first, and the one being filled. @type {Batch[]} */
const queue = [];
let current = new Batch(BATCH_BYTES);
/** @type {Batch | undefined} */
let spare;
/** The memory that `queue` takes, and how much of its first batch is sent. */
let queuedBytes = 0;
let sentBytes = 0;
let dropped = 0;
let reported = 0;

/** @type {Link | undefined} */
let link;
let connectedAt = -Infinity;
/** How many connections were tried since one last took bytes. */
let attempts = 0;
/** Since when the socket has refused bytes. */
let refusedAt = Infinity;
/** @type {NodeJS.Timeout | undefined} */
let timer;
let timerMs = Infinity;
let exiting = false;

/** @type {typeof import('../types.js').configure} */
function configure(given) {
  const { name, address } = options;
  if (typeof given?.name === 'string') options.name = given.name;
  if (typeof given?.address === 'string') options.address = given.address;
  if (typeof given?.bufferBytes === 'number' && given.bufferBytes > 0) {
    options.bufferBytes = given.bufferBytes;
  }
  if (!link || (name === options.name && address === options.address)) return;
  // The preload connects before the application can say where to, or under which name.
  link.close();
  link = undefined;
  connectedAt = -Infinity;
}

/** @type {typeof import('../types.js').stats} */
function stats() {
  const bufferedBytes = queue.reduce((sum, { length }) => sum + length, current.length - sentBytes);
  return { connected: link?.established ?? false, bufferedBytes, dropped };
}

function seal() {
  if (!current.length) return;
  queue.push(current);
  queuedBytes += current.bytes.length;
  current = spare ?? new Batch(BATCH_BYTES);
  spare = undefined;
}

/** Call it on an empty batch. Nothing that is queued is ever discarded, so the count is exact. */
function reportDrops() {
  const count = Math.min(dropped - reported, 2 ** 32 - 1);
  if (count) current.text(`{"ph":"M","name":"dropped_events","args":{"count":${count}}}\n`);
  reported += count;
}

/** Returns the link, unless it is down and was tried too recently. */
function connect() {
  if (link && !link.closed) return link;
  if (now() - connectedAt < RECONNECT_MS) return undefined;
  connectedAt = now();
  attempts++;
  refusedAt = Infinity;
  // A line that the old connection got a part of is sent again whole.
  if (sentBytes) sentBytes = queue[0].bytes.lastIndexOf(NEWLINE, sentBytes - 1) + 1;
  // A script may do all its work before its event loop first turns.
  const eager = !link || exiting || !isMainThread;
  link = detached(() => new Link(options));
  link.eager = eager;
  return link;
}

/** Connects if need be, and says whether there is a daemon. Over TCP that is not known at once. */
function probe() {
  const to = connect();
  if (!to) return 'absent';
  to.eager = true;
  to.write(Buffer.alloc(0));
  return to.established ? 'present' : to.closed ? 'absent' : 'connecting';
}

/** Writes the queue until the socket is full. Returns whether all of it went. */
function writeQueue() {
  while (queue.length) {
    const to = connect();
    if (!to) return false;
    const [batch] = queue;
    const written = to.write(batch.bytes.subarray(sentBytes, batch.length));
    refusedAt = written ? Infinity : Math.min(refusedAt, now());
    if (!written) return false;
    attempts = 0;
    if ((sentBytes += written) < batch.length) continue;
    queue.shift();
    queuedBytes -= batch.bytes.length;
    sentBytes = batch.length = 0;
    if (batch.bytes.length === BATCH_BYTES) spare = batch;
  }
  return true;
}

/** Writes what the socket takes. Returns whether nothing is left. */
function writeAll() {
  // While the queue is stuck, the current batch stays open and fills up.
  if (!writeQueue()) return false;
  seal();
  reportDrops();
  seal();
  return writeQueue();
}

const isDaemonReading = () => link !== undefined && !link.closed && now() - refusedAt < STALL_MS;

function sendIn(/** @type {number} */ ms) {
  if (timerMs <= ms) return;
  clearTimeout(timer);
  timerMs = ms;
  timer = backgroundTimeout(() => {
    timerMs = Infinity;
    resynchronize();
    send();
  }, ms);
}

const sendRestLater = () => sendIn(isDaemonReading() ? RETRY_MS : LINGER_MS);

/** Sends what can go now, and the rest later. */
function send() {
  if (!writeAll()) sendRestLater();
}

const neverSet = new Int32Array(new SharedArrayBuffer(4));
const pause = () => Atomics.wait(neverSet, 0, 0, PAUSE_MS);

/** Sends the last events, and waits for a daemon that is reading them. */
function finish() {
  exiting = true;
  connectedAt = -Infinity;
  if (link) link.eager = true;
  const deadline = now() + MAX_EXIT_MS;
  while (!writeAll() && link?.established && isDaemonReading() && now() < deadline) pause();
}

let triedAt = -Infinity;

/**
 * @param {number} bytes
 * @param {boolean} mustFit
 */
function makeRoom(bytes, mustFit) {
  const isOverBound = () =>
    queuedBytes + current.bytes.length + Math.max(bytes, BATCH_BYTES) > options.bufferBytes;
  // A refused write throws, which is too slow to repeat for each event that is dropped.
  if (queue.length && now() - triedAt >= RETRY_MS) {
    triedAt = now();
    writeQueue();
  }
  if (!mustFit && (bytes > MAX_EVENT_BYTES || (queue.length && isOverBound()))) return undefined;
  seal();
  // A program that stays busy gives the timer no turn.
  if (!writeQueue()) sendRestLater();
  if (bytes + REPORT_BYTES > current.bytes.length) current = new Batch(bytes + REPORT_BYTES);
  reportDrops();
  return current;
}

/**
 * Returns a batch with room for `bytes`, or nothing if the buffer is full. Call commit() after
 * writing whole lines to it.
 * @param {number} bytes
 * @param {boolean} [mustFit] for the end of a begin that was sent
 */
function reserve(bytes, mustFit = false) {
  return current.length + bytes <= current.bytes.length ? current : makeRoom(bytes, mustFit);
}

let waitCreditMs = MAX_WAIT_CREDIT_MS;
let waitedAt = 0;
let checkedAt = 0;

/** A host that does not answer is waited for only once. */
function isWorthWaiting() {
  if (!link || link.closed || link.isAwaitingLoop || attempts > 1) return false;
  return now() - refusedAt < WORKER_STALL_MS;
}

/** Waits for a daemon that is reading, within the worker's credit. Returns whether all is sent. */
function waitUntilSent() {
  const start = now();
  waitCreditMs = Math.min(waitCreditMs + (start - waitedAt) * WAIT_SHARE, MAX_WAIT_CREDIT_MS);
  let isSent = false;
  while (!isSent && isWorthWaiting() && now() - start < waitCreditMs) {
    pause();
    isSent = writeAll();
  }
  waitedAt = now();
  waitCreditMs -= waitedAt - start;
  return isSent;
}

/** A worker's commit. Once it has had to give up, it tries only now and then, as makeRoom() does. */
function writeThrough() {
  const time = now();
  if (queue.length && time - triedAt < RETRY_MS) return;
  if (time - checkedAt >= CHECK_END_MS) {
    checkedAt = time;
    resynchronize();
    link?.checkForEnd();
  }
  // A write that finds the connection broken is followed by one that makes a new one.
  if (writeAll() || (link?.closed && writeAll()) || waitUntilSent()) return;
  triedAt = now();
  sendRestLater();
}

function commit() {
  if (exiting) writeAll();
  else if (!isMainThread) writeThrough();
  else if (timerMs > LINGER_MS) schedule();
}

function schedule() {
  // Connecting ahead of the first batch gives a TCP handshake time to finish.
  connect();
  sendIn(LINGER_MS);
}

function drop() {
  dropped++;
  commit();
}

module.exports = { options, configure, stats, probe, reserve, commit, drop, send, finish };
