// A span, and the list of those that are open.
//
// A tree that ran in one go is sent as slices of the thread. Any other is a trace: each span is an
// async slice of its own, with its id and its parent's.
//
// The main thread holds a tree's events until it knows which kind it is. A worker may be ended at
// any moment, so it sends them at once, as the kind that it expects.
'use strict';

const { isMainThread } = require('node:worker_threads');
const { now } = require('./clock.js');
const events = require('./events.js');
const { newSpanId, newTraceId } = require('./ids.js');
const { backgroundTimeout } = require('./running.js');

/** A span that is open for this long has its begin sent ahead, so that a hang shows. */
const HUNG_MS = 500;
/** Events that may wait to learn their tree's kind. Past it, the tree is made a trace. */
const MAX_HELD = 1024;
/** Hung spans that may wait for room in the buffer. Those that never end would else be a leak. */
const MAX_WAITING = 10_000;
const MAX_ASYNC_NAMES = 1024;

let lastAsyncId = 0;
/** In a worker, the names of roots that were taken for synchronous and were not. */
const asyncNames = new Set();

/** The open spans whose begin is not sent, as a list from the newest. @type {Span | undefined} */
let newest;
let watching = false;
/** How many open spans have their begin sent, and what the trace was last told of that. */
let begun = 0;
let shownBegun = 0;

class Span {
  /**
   * @param {string} name
   * @param {unknown} args
   * @param {Span | undefined} parent
   */
  constructor(name, args, parent) {
    this.name = name;
    this.args = args;
    /** What setAttributes() added. @type {object | undefined} */
    this.attributes = undefined;
    /** Until it has its ids. */
    this.parent = parent;
    /** The outermost span of its tree in this thread. @type {Span} */
    this.root = parent ? parent.root : this;
    /** The ids are empty until identify(). */
    this.traceId = '';
    this.spanId = '';
    this.parentId = '';
    /** Whether the application put ids in `args`, which must not be sent twice. */
    this.hasIdsInArgs = false;
    /** @type {import('./events.js').Kind | undefined} */
    this.kind = undefined;
    /** What the span stands for, where that knows its name and args better than its start did.
     * @type {{ name(): string, args?(): string } | undefined} */
    this.subject = undefined;
    /** The span of OpenTelemetry's that it stands for. It is then never sent. @type {any} */
    this.foreign = undefined;
    /** Not 0 once its begin is sent. */
    this.asyncId = 0;
    this.ended = false;
    this.start = 0;

    /** Of a root: what ended in its tree before that was known to be a trace.
     * @type {{ span: Span, name?: string, time: number, args: string }[] | undefined} */
    this.held = undefined;
    /** Of a root in a worker: whether part of its tree was sent as slices of the thread. */
    this.isOnThread = false;
    /** Of a root. @type {import('./ids.js').Caller | undefined} */
    this.caller = undefined;
    /** Of a root, once it has run with the async hooks on.
     * @type {import('./loop.js').Activity | undefined} */
    this.activity = undefined;
    /** Of a root. */
    this.endedAt = Infinity;

    this.isListed = false;
    /** @type {Span | undefined} */
    this.newer = undefined;
    /** @type {Span | undefined} */
    this.older = undefined;
  }

  open() {
    this.isListed = true;
    this.older = newest;
    if (newest) newest.newer = this;
    newest = this;
    this.start = now();
    return this;
  }

  /** Gives it the ids that it lacks, which makes its tree a trace. */
  identify() {
    if (this.spanId) return this;
    const { parent } = this;
    this.parent = undefined;
    parent?.identify();
    this.spanId = newSpanId();
    this.traceId = parent ? parent.traceId : (this.caller?.traceId ?? newTraceId());
    this.parentId = (parent ?? this.caller)?.spanId ?? '';
    if (this.args) this.#takeIdsFromArgs();
    if (parent) return this;
    this.#releaseHeld();
    if (this.isOnThread) {
      if (asyncNames.size === MAX_ASYNC_NAMES) asyncNames.clear();
      asyncNames.add(this.name);
    }
    return this;
  }

  #takeIdsFromArgs() {
    /** @type {(id: unknown) => string} */
    const text = (id) => (typeof id === 'string' || typeof id === 'number' ? String(id) : '');
    try {
      const { trace_id, span_id, parent_id } = /** @type {any} */ (this.args);
      const traceId = text(trace_id);
      if (!traceId) return;
      this.parentId = text(parent_id) || (traceId === this.traceId ? this.parentId : '');
      this.spanId = text(span_id) || this.spanId;
      this.traceId = traceId;
      this.hasIdsInArgs = true;
    } catch {
      // A getter threw.
    }
  }

  /** Says that the span outlasts the call that started it. */
  makeAsync() {
    if (!watching) watchForHangs();
    return this.identify();
  }

  currentName() {
    return this.subject && !this.asyncId ? events.toName(this.subject.name()) : this.name;
  }

  #argsText() {
    const { args, attributes, subject } = this;
    let text = subject?.args ? subject.args() : events.toArgs(args);
    if (attributes) text = events.mergeArgs(text, attributes);
    if (!this.hasIdsInArgs) return text;
    return events.mergeArgs(text, {
      trace_id: undefined,
      span_id: undefined,
      parent_id: undefined,
    });
  }

  #releaseHeld() {
    const { held } = this;
    if (!held) return;
    this.held = undefined;
    for (const { span, name, time, args } of held) span.emit(name, time, args);
  }

  /**
   * Sends an instant in this span, or with no `name` the span itself, which ended at `time`.
   * @param {string | undefined} name
   * @param {number} time
   * @param {string} args
   */
  emit(name, time, args) {
    const { root } = this;
    if (root.spanId) {
      this.identify();
      if (name) events.spanInstant(name, this, time, args);
      else events.span(this, nextAsyncId(), time, args);
    } else if (!root.ended && isMainThread) {
      if ((root.held ??= []).push({ span: this, name, time, args }) === MAX_HELD) root.identify();
    } else {
      root.isOnThread = !root.ended;
      if (name) events.instant(name, time, args);
      else events.slice(this.name, this.start, time, args);
    }
  }

  sendBegin() {
    this.makeAsync();
    this.name = this.currentName();
    const asyncId = nextAsyncId();
    if (!events.begin(this, asyncId, this.#argsText())) return;
    this.asyncId = asyncId;
    begun++;
    this.unlist();
  }

  unlist() {
    if (!this.isListed) return;
    if (this.older) this.older.newer = this.newer;
    if (this.newer) this.newer.older = this.older;
    else newest = this.older;
    this.older = this.newer = undefined;
    this.isListed = false;
  }

  /** Takes it back, as if it had never begun. */
  discard() {
    this.close(-Infinity);
    this.traceId = this.spanId = '';
  }

  /** Ends it without sending it. */
  close(/** @type {number} */ time) {
    this.ended = true;
    this.endedAt = time;
    this.unlist();
    this.name = this.currentName();
    // Timers and sockets that were made inside the span keep it alive.
    this.args = this.attributes = this.subject = undefined;
  }

  /**
   * @param {string} [error]
   * @param {number} [time]
   */
  end(error, time = now()) {
    if (this.root.spanId) this.identify();
    let args = this.#argsText();
    if (error) args = `{"error":${JSON.stringify(error)}${args ? `,${args.slice(1)}` : '}'}`;
    this.close(time);
    this.#releaseHeld();
    if (!this.asyncId) return this.emit(undefined, time, args);
    begun--;
    events.end(this.name, this.asyncId, time, args);
  }
}

const nextAsyncId = () => (lastAsyncId = (lastAsyncId % 999_999_999) + 1);

/** Sends the begins of the spans that were open at `time`. */
function sendBegins(/** @type {number} */ time) {
  const due = [];
  for (let span = newest; span; span = span.older) if (span.start <= time) due.push(span);
  for (const [i, span] of due.reverse().entries()) {
    span.sendBegin();
    if (i >= MAX_WAITING) span.unlist();
  }
}

function watchForHangs() {
  watching = true;
  backgroundTimeout(() => {
    sendBegins(now() - HUNG_MS);
    // The daemon draws an open span up to its process's latest event, so time must be seen to pass.
    if (begun || shownBegun) {
      events.counter('long-running spans', now(), events.toArgs((shownBegun = begun)));
    }
    watching = false;
    if (newest || begun) watchForHangs();
  }, HUNG_MS);
}

module.exports = { Span, asyncNames, sendBegins };
