// Streams CPU samples. The inspector hands them over only when a profile ends, so one is ended
// each second.
'use strict';

const { clearInterval, setInterval } = require('node:timers');
const { now, wallUsOfTick } = require('./clock.js');
const events = require('./events.js');

/** @typedef {import('node:inspector').Profiler.Profile} Profile */

const PERIOD_MS = 1000;
/** Well within both the daemon's limit for one event and the default buffer. */
const MAX_PIECE_LENGTH = 512 * 1024;
const TITLE = `traced ${Math.random()} `;

/** @type {(() => void) | undefined} */
let stopActive;

/**
 * Sends the samples taken after `since`, and returns the time up to which they reach. Each event is
 * a whole profile, so that it needs no other, which may be dropped or go to an earlier connection.
 * @param {Profile} profile
 * @param {number} since
 */
function sendSamples({ nodes, samples = [], timeDeltas = [], startTime, endTime }, since) {
  /** @type {Map<number, { id: number, callFrame: object, parent?: number }>} */
  const byId = new Map(nodes.map(({ id, callFrame }) => [id, { id, callFrame }]));
  for (const { id, children = [] } of nodes) {
    for (const child of children) Object.assign(byId.get(child) ?? {}, { parent: id });
  }
  let clock = startTime;
  const ticks = samples
    .map((node, i) => ({ node, time: (clock += timeDeltas[i]) }))
    .filter(({ time }) => time >= since)
    .sort((a, b) => a.time - b.time);

  /** @type {(piece: typeof ticks, until: number) => void} */
  function sendPiece(piece, until) {
    const used = new Set();
    for (const tick of piece) {
      let node = byId.get(tick.node);
      for (; node && !used.has(node); node = byId.get(node.parent ?? -1)) used.add(node);
    }
    const start = wallUsOfTick(piece[0].time);
    const cpuProfile = {
      nodes: [...used],
      startTime: start,
      endTime: start + until - piece[0].time,
      samples: piece.map(({ node }) => node),
      timeDeltas: piece.map(({ time }, i) => (i ? time - piece[i - 1].time : 0)),
    };
    const args = events.toArgs({ data: { cpuProfile } });
    const half = piece.length >> 1;
    if (args.length <= MAX_PIECE_LENGTH || !half) {
      events.instant('CpuProfile', 0, now(), args);
    } else {
      sendPiece(piece.slice(0, half), piece[half].time);
      sendPiece(piece.slice(half), until);
    }
  }

  if (!ticks.length) return since;
  const until = Math.max(endTime, ticks[ticks.length - 1].time);
  sendPiece(ticks, until);
  return until;
}

/** Returns how to stop. */
function sample(/** @type {number} */ intervalUs) {
  // Loading it throws in a Node that was built without it.
  const inspector = require('node:inspector');
  /** @type {Pick<Console, 'profile' | 'profileEnd'>} */
  const profiler = /** @type {any} */ (inspector).console;
  const session = new inspector.Session();
  let reached = 0;
  let serial = 0;

  // `traced record` may be sampling this thread in the same way, which would count it twice.
  Reflect.get(process, Symbol.for('traced.record.stop'))?.();
  session.connect();
  session.on('Profiler.consoleProfileFinished', ({ params }) => {
    if (params.title?.startsWith(TITLE)) reached = sendSamples(params.profile, reached);
  });
  session.post('Profiler.enable');
  session.post('Profiler.setSamplingInterval', { interval: intervalUs });

  // Titled profiles can overlap, which keeps the profiler running. Profiler.stop and .start would
  // have it walk the whole heap for code each time.
  profiler.profile(TITLE + serial);
  const timer = setInterval(() => {
    profiler.profile(TITLE + ++serial);
    profiler.profileEnd(TITLE + (serial - 1));
  }, PERIOD_MS).unref();

  return () => {
    clearInterval(timer);
    profiler.profileEnd(TITLE + serial);
    session.disconnect();
  };
}

/** @type {typeof import('../types.js').profile.start} */
function start(options) {
  try {
    stopActive ??= sample(Math.max(1, Math.round(Number(options?.intervalUs)) || 1000));
    return true;
  } catch {
    return false;
  }
}

/** @type {typeof import('../types.js').profile.stop} */
function stop() {
  stopActive?.();
  stopActive = undefined;
}

module.exports = { start, stop };
