// Sends one of V8's heap profiles as one event, so that it arrives whole or not at all.
'use strict';

const events = require('./events.js');
const { isOwn } = require('./own-frames.js');
const { withOriginalFrames } = require('./source-maps.js');

/** @typedef {import('node:inspector').Runtime.CallFrame} Frame */
/** @typedef {{ callFrame?: Frame, selfSize: number, children: Node[] }} Node */
/** The frames start at the root. @typedef {{ frames: Frame[], bytes: number }} Stack */

/** Well within both the daemon's limit for one event and the default buffer. */
const MAX_EVENT_LENGTH = 1024 * 1024;
/** The inspector records no deeper stack. */
const MAX_DEPTH = 128;

const isOfNode = (/** @type {Frame} */ { url }) => url.startsWith('node:');

/**
 * The stacks that have bytes, without this client's frames and what it allocated for itself. Each
 * function has one frame.
 */
function stacksOf(/** @type {Node} */ head) {
  /** @type {Stack[]} */
  const stacks = [];
  /** @type {Map<string, Frame>} */
  const known = new Map();
  /** @type {Frame[]} */
  const frames = [];

  /** @type {(node: Node, isForClient: boolean, isInApplication: boolean) => void} */
  function visit({ callFrame, selfSize, children }, isForClient, isInApplication) {
    const depth = frames.length;
    if (callFrame && isOwn(callFrame)) {
      isForClient = true;
    } else if (callFrame && callFrame.functionName !== '(root)') {
      const { functionName, url, scriptId, lineNumber, columnNumber } = callFrame;
      const key = `${scriptId}:${lineNumber}:${columnNumber}:${functionName}`;
      frames.push(known.get(key) ?? callFrame);
      known.set(key, frames[depth]);
      // A script that has been collected has no URL either, but only built-ins have no id.
      const isScript = url !== '' || scriptId !== '0';
      isInApplication ||= isScript && !isOfNode(callFrame);
      // The client wraps some of the application's calls of Node.
      if (isScript && isInApplication) isForClient = false;
    }
    if (selfSize && frames.length && !isForClient)
      stacks.push({ frames: [...frames], bytes: selfSize });
    for (const child of children) visit(child, isForClient, isInApplication);
    frames.length = depth;
  }
  visit(head, false, false);
  return stacks;
}

/** A tree of the innermost `depth` frames of each stack, as a list. */
function nodesOf(/** @type {Stack[]} */ stacks, /** @type {number} */ depth) {
  /** @type {Map<Frame, Map<number | undefined, { id: number, selfSize?: number }>>} */
  const calls = new Map();
  const nodes = [];
  for (const { frames, bytes } of stacks) {
    let node;
    for (const callFrame of frames.slice(-depth)) {
      /** @type {number | undefined} */
      const parent = node?.id;
      const byParent = calls.get(callFrame) ?? new Map();
      calls.set(callFrame, byParent);
      node = byParent.get(parent);
      if (node) continue;
      node = { id: nodes.length + 1, parent, callFrame };
      nodes.push(node);
      byParent.set(parent, node);
    }
    node.selfSize = (node.selfSize ?? 0) + bytes;
  }
  return nodes;
}

/** A profile that is too large loses its outermost callers, and none of its bytes. */
function argsOf(/** @type {string} */ type, /** @type {Stack[]} */ stacks) {
  for (let depth = MAX_DEPTH; ; depth >>= 1) {
    const args = events.toArgs({ type, profile: { nodes: nodesOf(stacks, depth) } });
    if (args.length <= MAX_EVENT_LENGTH || depth === 1) return args;
  }
}

/** @type {(type: string, head: Node, time: number) => void} */
function sendHeapProfile(type, head, time) {
  const stacks = stacksOf(head);
  withOriginalFrames([...new Set(stacks.flatMap(({ frames }) => frames))], () =>
    events.instant('HeapProfile', time, argsOf(type, stacks)),
  );
}

module.exports = { sendHeapProfile };
