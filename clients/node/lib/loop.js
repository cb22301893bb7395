// Follows the event loop from callback to callback: whose code runs, what each request waited for,
// and what held the loop.
//
// A task is one callback from the loop, with the ticks and microtasks that follow it. An iteration
// is one poll for I/O, with the tasks up to the next.
'use strict';

const { nodeTiming } = require('node:perf_hooks').performance;
const { now } = require('./clock.js');
const events = require('./events.js');
const holds = require('./holds.js');
const { IS_TRACED, peerOf, peerOfConnect, socketOf } = require('./operations.js');
const { loopCount, setCounting } = require('./loop-count.js');
const owners = require('./owners.js');
const { running } = require('./running.js');

/** @typedef {import('./span.js').Span} Span */
/** @typedef {import('./operations.js').Operation} Operation */

const MIN_HOLD_MS = 50;
/** A shorter wait is sent only if it was on a socket, since many in a row can add up. */
const MIN_WAIT_MS = 1;
const MIN_QUEUED_MS = 10;

/** How a request has used the thread. */
class Activity {
  lastRanAt = 0;
  /** The task in which it last ran, and for how long. */
  task = -1;
  taskMs = 0;
  /** Its client spans that are open. */
  calls = 0;
  /** When it began, and how long it may have queued before that, until that is sent. */
  beganAt = 0;
  queuedMs = 0;
}

/** Numbers in an object's fields are changed in place. In variables, each would be allocated. */
const task = {
  serial: 0,
  /** NaN outside the loop, as in the main script. */
  start: NaN,
  /** @type {Operation | undefined} */
  operation: undefined,
  /** @type {any} */
  resource: undefined,
  /** The span whose request has run longest in it. @type {Span | undefined} */
  longest: undefined,
  longestMs: 0,
  /** How long any request has run in it. */
  ownedMs: 0,
  /** When a callback last started or returned, or the running span changed. */
  switchedAt: 0,
};
const iteration = { count: 0, idleMs: 0, start: NaN, blockedSince: 0 };
/** The kernel's backlog of connections: the last iteration that took one, and since when it has had any. */
const backlog = { count: -1, since: 0 };
/** Since when a connection that is not read yet may have waited. @type {WeakMap<object, number>} */
const acceptedLate = new WeakMap();
const delay = { since: 0, sumOfSquares: 0, max: 0 };

/** Whether to send waits and holds. The hooks may be on only to give samples their spans. */
let isReporting = false;

function endTask() {
  if (isReporting && task.switchedAt - task.start >= MIN_HOLD_MS) {
    const unownedMs = task.switchedAt - task.start - task.ownedMs;
    holds.report(
      task.start,
      task.switchedAt,
      task.longestMs > unownedMs ? task.longest : undefined,
    );
  }
  task.serial++;
  task.start = NaN;
  task.longest = task.operation = task.resource = undefined;
  task.longestMs = task.ownedMs = 0;
}

/** Returns whether a new iteration has begun since the last task. */
function followIterations(/** @type {number} */ time) {
  const idleMs = nodeTiming.idleTime;
  const count = loopCount();
  const hasSlept = idleMs !== iteration.idleMs;
  if (!hasSlept && count === iteration.count) return false;
  const busyMs = task.switchedAt - iteration.start;
  if (busyMs > 0) {
    delay.sumOfSquares += busyMs * busyMs;
    delay.max = Math.max(delay.max, busyMs);
  }
  // What this poll delivers was not ready at the one before, but may have been ever since.
  const isUnbroken = !hasSlept && count === iteration.count + 1 && busyMs >= 0;
  iteration.blockedSince = isUnbroken ? iteration.start : time;
  iteration.start = time;
  iteration.idleMs = idleMs;
  iteration.count = count;
  return true;
}

/** @type {(time: number, operation: Operation | undefined, resource: object) => void} */
function startTask(time, operation, resource) {
  if (!isReporting) return;
  // The HTTP parser makes several callbacks for a request, and runs the microtasks after the last.
  const isSameMessage = resource === task.resource && operation?.type === 'HTTPINCOMINGMESSAGE';
  if (isSameMessage && time - task.switchedAt < 0.02) return;
  if (!followIterations(time) && isSameMessage) return;
  endTask();
  task.start = time;
  task.operation = operation;
  task.resource = resource;
  running.file = operation?.file;
}

/** A microtask starts as the one before it ends, which saves reading the clock. */
const microtaskStart = () => (task.start >= 0 ? task.switchedAt : now());

const taskSerial = () => task.serial;

const microseconds = (/** @type {number} */ ms) => Math.round(ms * 1000);

/** The args that say what the task's operation is, or '' if a client span says so already. */
function describeOperation(
  /** @type {Operation} */ { on, type, file },
  /** @type {Activity} */ activity,
) {
  if (on === 'dns' && activity.calls) return '';
  if (on !== 'socket') return `,"on":"${on}"${file ? `,"path":${events.quoted(file.path)}` : ''}`;
  const isConnect = type.endsWith('CONNECTWRAP');
  const socket = isConnect ? undefined : socketOf(task.resource);
  if (isConnect ? activity.calls : socket?.[IS_TRACED]) return '';
  // A caller that hangs up is not what the request waited for.
  if (socket?.server) return socket.readable ? ',"on":"caller"' : undefined;
  const peer = socket ? peerOf(socket) : peerOfConnect(task.resource);
  // A pipe with no address leads to a child process.
  const handle = task.resource.handle ?? task.resource;
  if (!peer && handle.constructor.name === 'Pipe') return ',"on":"process"';
  return `,"on":"socket"${peer ? `,"peer":${events.quoted(peer)}` : ''}`;
}

/** @type {(span: Span, activity: Activity, time: number, operation?: Operation) => void} */
function reportWait(span, activity, time, operation) {
  const { lastRanAt } = activity;
  const isLong = time - lastRanAt >= MIN_WAIT_MS;
  if (!isLong && (operation?.on !== 'socket' || operation.type === 'HTTPINCOMINGMESSAGE')) return;
  const blockedMs = time - Math.max(lastRanAt, iteration.blockedSince);
  const cause = operation?.on ? describeOperation(operation, activity) : undefined;
  if (cause === '' && blockedMs < MIN_WAIT_MS) return;
  const isOwn = operation?.span?.root === span.root && !task.resource._repeat;
  const waitedUs = microseconds(
    time - (isOwn ? Math.min(operation.startedAt, lastRanAt) : lastRanAt),
  );
  const blockedUs = microseconds(blockedMs);
  const blocked = blockedUs > 0 ? `,"blocked_us":${blockedUs}` : '';
  events.resumed(span.identify(), time, `{"waited_us":${waitedUs}${blocked}${cause ?? ''}}`);
}

/** The loop accepts one connection in an iteration, and reads it in the next. */
function noteConnection(/** @type {object} */ socket) {
  if (!isReporting) return;
  if (iteration.count > backlog.count + 1 || iteration.blockedSince === iteration.start) {
    backlog.since = iteration.blockedSince;
  }
  backlog.count = iteration.count;
  if (task.start - backlog.since >= MIN_QUEUED_MS) acceptedLate.set(socket, backlog.since);
}

/** The earliest time at which the request that begins in this task can have arrived. */
function arrivedSince() {
  const socket = task.resource?.socket;
  const since = acceptedLate.get(socket);
  if (since === undefined) return iteration.blockedSince;
  acceptedLate.delete(socket);
  return iteration.blockedSince === iteration.start ? iteration.blockedSince : since;
}

/** It is sent after the first run, since until then OpenTelemetry may take the request over. */
function reportQueued(/** @type {Span} */ root, /** @type {Activity} */ activity) {
  const us = microseconds(activity.queuedMs);
  activity.queuedMs = 0;
  if (!root.spanId) return;
  events.resumed(root, activity.beganAt, `{"waited_us":${us},"blocked_us":${us},"on":"request"}`);
}

/**
 * Says that the thread runs `span` from `time` on.
 * @param {Span | undefined} span
 * @param {number} time
 * @param {boolean} [isCutOff] whether its request runs only because the caller hung up
 */
function switchTo(span, time, isCutOff) {
  const former = running.span;
  const activity = former?.root.activity;
  if (activity) {
    const ms = time - task.switchedAt;
    activity.lastRanAt = time;
    task.ownedMs += ms;
    if (activity.queuedMs >= MIN_QUEUED_MS && span?.root !== former.root)
      reportQueued(former.root, activity);
    if ((activity.taskMs += ms) > task.longestMs) {
      task.longestMs = activity.taskMs;
      task.longest = former;
    }
  }
  task.switchedAt = time;
  if (span === former) return;
  running.span = span;
  owners.record(time, span);
  if (isReporting && span && span.root !== former?.root) resume(span, time, isCutOff);
}

/** @type {(span: Span, time: number, isCutOff?: boolean) => void} */
function resume(span, time, isCutOff) {
  const { root } = span;
  const isFirstRun = !root.activity;
  const activity = (root.activity ??= new Activity());
  const isNewTask = activity.task !== task.serial;
  if (isNewTask) {
    activity.task = task.serial;
    activity.taskMs = 0;
  }
  if (isFirstRun && root.kind === 'server') {
    activity.beganAt = time;
    activity.queuedMs = time - arrivedSince();
  }
  if (isFirstRun || (root.ended && span.ended)) return;
  reportWait(span, activity, time, isNewTask && !isCutOff ? task.operation : undefined);
}

/** How late a timer would have run since the last call, on average and at worst, if that is known. */
function takeDelay() {
  if (Number.isNaN(iteration.start)) return undefined;
  const time = now();
  const result = { mean: delay.sumOfSquares / 2 / (time - delay.since), max: delay.max };
  Object.assign(delay, { since: time, sumOfSquares: 0, max: 0 });
  return result;
}

function setReporting(/** @type {boolean} */ isOn) {
  switchTo(running.span, now());
  endTask();
  isReporting = isOn;
  setCounting(isOn);
  iteration.start = NaN;
  iteration.blockedSince = delay.since = now();
}

module.exports = {
  Activity,
  taskSerial,
  microtaskStart,
  startTask,
  switchTo,
  noteConnection,
  takeDelay,
  setReporting,
};
