// Sends the samples of one of V8's profiles, each with the span that was running.
'use strict';

const { fileURLToPath } = require('node:url');
const { now, tickAtOrigin, wallUs } = require('./clock.js');
const events = require('./events.js');
const { isOwn } = require('./own-frames.js');
const holds = require('./holds.js');
const owners = require('./owners.js');
const { withOriginalFrames } = require('./source-maps.js');

/** @typedef {import('node:inspector').Profiler.Profile} Profile */
/** @typedef {import('./watchdog.js').Frame} CallFrame */
/** @typedef {import('./holds.js').Hold} Hold */
/** @typedef {import('./holds.js').Place} Place */
/** @typedef {{ id: number, callFrame: CallFrame, parent?: number }} Node */
/** @typedef {Map<number, Node>} Tree */
/** @typedef {{ node: Node, time: number, span?: import('./span.js').Span }} Sample */

/** Well within both the daemon's limit for one event and the default buffer. */
const MAX_PIECE_LENGTH = 512 * 1024;
/** The daemon stores a stack with each sample, and limits what one event makes. */
const MAX_PIECE_SAMPLES = 10_000;
/** The watchdog's stack outweighs a stray sample at the edge of a hold. */
const WATCHDOG_WEIGHT_MS = 15;

const isIdle = (/** @type {Node} */ { callFrame }) => callFrame.functionName === '(idle)';

/** The frames of a sample, from the leaf. */
function stackOf(/** @type {Tree} */ tree, /** @type {Node} */ leaf) {
  const frames = [];
  for (let node = tree.get(leaf.id); node; node = tree.get(node.parent ?? -1)) {
    frames.push(node.callFrame);
  }
  return frames;
}

/** The frame to blame for a stack: the application's, or else a package's, nearest the leaf. */
function blame(/** @type {CallFrame[]} */ stack) {
  const frames = stack.filter(
    (frame) => frame.url && !frame.url.startsWith('node:') && !isOwn(frame),
  );
  return frames.find(({ url }) => !url.includes('/node_modules/')) ?? frames[0];
}

/**
 * The function with most of the time. One with no file, as in GC, counts only if all are so. A count
 * would mislead, since V8 adds a sample at each deoptimization.
 * @param {{ stack: CallFrame[], ms: number }[]} runs
 */
function busiestPlace(runs) {
  const hasFile = runs.some(({ stack }) => blame(stack));
  const totals = new Map();
  let best;
  for (const { stack, ms } of runs) {
    const frame = hasFile ? blame(stack) : stack[0];
    if (!frame) continue;
    const key = `${frame.url}:${frame.lineNumber}:${frame.columnNumber}:${frame.functionName}`;
    const total = (totals.get(key) ?? 0) + ms;
    totals.set(key, total);
    if (!best || total > best.total) best = { frame, total };
  }
  if (!best) return undefined;
  const { functionName, url, lineNumber } = best.frame;
  const name = functionName || '(anonymous)';
  if (!url) return { function: name };
  return {
    function: name,
    file: url.startsWith('file:///') ? fileURLToPath(url) : url,
    line: lineNumber + 1,
  };
}

/** @type {(hold: Hold, tree: Tree, samples: Sample[]) => Place | undefined} */
function placeOf({ start, end, stack }, tree, samples) {
  const runs = samples
    .filter(({ node, time }) => start <= time && time <= end && !isIdle(node))
    .map(({ node, time }, i, all) => ({
      stack: stackOf(tree, node),
      ms: (all[i + 1]?.time ?? end) - time,
    }));
  return busiestPlace(stack ? [...runs, { stack, ms: WATCHDOG_WEIGHT_MS }] : runs);
}

/**
 * Each event is a whole profile, so that it needs no other, which may be dropped or go to an
 * earlier connection.
 * @type {(tree: Tree, piece: Sample[], until: number) => void}
 */
function sendPiece(tree, piece, until) {
  const used = new Set();
  for (const sample of piece) {
    let node = tree.get(sample.node.id);
    for (; node && !used.has(node); node = tree.get(node.parent ?? -1)) used.add(node);
  }
  /** @type {Map<import('./span.js').Span, number>} */
  const indexes = new Map();
  const sampleSpans = piece.map(({ node, span }) => {
    if (!span?.root.spanId || isIdle(node)) return -1;
    if (!indexes.has(span)) indexes.set(span.identify(), indexes.size);
    return indexes.get(span);
  });
  const times = piece.map(({ time }) => wallUs(time));
  const gapNode = piece.find(({ node }) => isIdle(node))?.node.id;
  const cpuProfile = {
    nodes: [...used],
    startTime: times[0],
    endTime: wallUs(until),
    samples: piece.map(({ node }) => node.id),
    timeDeltas: times.map((time, i) => (i ? time - times[i - 1] : 0)),
    spans: [...indexes.keys()].map((span) => ({ trace_id: span.traceId, span_id: span.spanId })),
    sampleSpans,
    traced: gapNode && { gapNode },
  };
  const args = events.toArgs({ data: { cpuProfile } });
  const half = piece.length >> 1;
  if ((args.length <= MAX_PIECE_LENGTH && piece.length <= MAX_PIECE_SAMPLES) || !half) {
    events.instant('CpuProfile', now(), args);
  } else {
    sendPiece(tree, piece.slice(0, half), piece[half].time);
    sendPiece(tree, piece.slice(half), until);
  }
}

function treeOf(/** @type {Profile} */ { nodes }) {
  /** @type {Tree} */
  const tree = new Map(nodes.map(({ id, callFrame }) => [id, { id, callFrame }]));
  for (const { id, children = [] } of nodes) {
    for (const child of children) Object.assign(tree.get(child) ?? {}, { parent: id });
  }
  return tree;
}

/**
 * Sends the samples taken after `since` once they have their original names. Returns the time up to
 * which they reach.
 * @param {Profile} profile
 * @param {number} since
 */
function sendSamples(profile, since) {
  const { samples: ids = [], timeDeltas = [], startTime, endTime } = profile;
  const tree = treeOf(profile);
  const origin = tickAtOrigin();
  let tick = startTime;
  /** @type {Sample[]} */
  const samples = ids
    .map((id, i) => ({
      node: /** @type {Node} */ (tree.get(id)),
      time: ((tick += timeDeltas[i]) - origin) / 1000,
    }))
    // V8 takes one as a profile starts, which would charge this client with a whole interval.
    .filter(
      ({ node, time }, i) => node && time >= since && !(i === 0 && stackOf(tree, node).some(isOwn)),
    )
    .sort((a, b) => a.time - b.time)
    .filter(({ node }, i, all) => !(isIdle(node) && (!i || isIdle(all[i - 1].node))));
  owners.take(samples.map(({ time }) => time)).forEach((span, i) => (samples[i].span = span));
  const until = Math.max((endTime - origin) / 1000, samples.at(-1)?.time ?? since);
  const held = holds.take();
  const frames = profile.nodes.map(({ callFrame }) => /** @type {CallFrame} */ (callFrame));
  withOriginalFrames(frames.concat(held.flatMap(({ stack }) => stack ?? [])), () => {
    for (const hold of held) holds.send(hold, placeOf(hold, tree, samples));
    if (samples.length) sendPiece(tree, samples, until);
  });
  return until;
}

module.exports = { sendSamples };
