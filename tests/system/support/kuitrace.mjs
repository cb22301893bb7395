// Writes .kuitrace recordings, from the layout in the source of the kui-trace crate.

import { varint } from './wire.mjs';

const zigzag = (n) => varint(n < 0 ? -2 * n - 1 : 2 * n);
const text = (value) => Buffer.concat([varint(Buffer.byteLength(value)), Buffer.from(value)]);
const f32 = (value) => Buffer.from(Float32Array.of(value).buffer);
const f64 = (value) => Buffer.from(Float64Array.of(value).buffer);
const optional = (value) => (value === undefined ? 0 : value + 1);

/** Each method adds a record. Times are microseconds from the start. */
export class KuiRecording {
  #names = new Map();
  #now = 0;

  constructor(version = 1) {
    this.bytes = Buffer.from([...Buffer.from('KUITRACE'), version & 255, version >> 8]);
  }

  /** A field is a number, bytes, or a name, which gets a record before its first use. */
  record(tag, ...fields) {
    const encode = (field) =>
      Buffer.isBuffer(field) ? field : varint(typeof field === 'string' ? this.#id(field) : field);
    const body = Buffer.concat(fields.map(encode));
    this.bytes = Buffer.concat([this.bytes, Buffer.of(tag), varint(body.length), body]);
    return this;
  }

  #id(name) {
    if (!this.#names.has(name)) {
      this.#names.set(name, this.#names.size + 1);
      this.record(2, this.#names.size, text(name));
    }
    return this.#names.get(name);
  }

  #timed(tag, t, ...fields) {
    const step = t - this.#now;
    this.#now = t;
    return this.record(tag, zigzag(step), ...fields);
  }

  session = (app, epochMs) =>
    this.record(1, ...['0.1', app, 'linux'].map(text), ...[60, 16.6, 2].map(f32), epochMs);
  track = (id, name) => this.record(3, id, name);
  frameBegin = (t, frame, ...causes) => this.#timed(4, t, frame, causes.length, ...causes);
  holder = (frame, what, name, node) => this.record(5, frame, what, name, node);
  frameEnd = (t, frame, unchanged, nodes) => this.#timed(6, t, frame, unchanged ? 2 : 1, nodes);
  present = (t, frame, render, wait) => this.#timed(7, t, frame, render, wait);
  input = (t, kind, count) => this.#timed(9, t, kind, optional(), count, 0);
  event = (t, kind, node) => this.#timed(10, t, kind, node);
  wake = (t, name) => this.#timed(11, t, name);
  request = (t, why, line) => this.#timed(12, t, why, line);
  sleep = (t, until) => this.#timed(13, t, 0, optional(until));
  woke = (t, reason) => this.#timed(13, t, 1, reason);
  osEvent = (t, kind) => this.#timed(13, t, 2, kind);
  counter = (t, frame, name, value) => this.#timed(14, t, frame, name, zigzag(value));
  gauge = (t, name, value) => this.#timed(15, t, name, f64(value));
  mark = (t, track, name, ...extra) => this.#timed(16, t, track, name, ...extra);
  note = (t, words) => this.#timed(17, t, text(words));
  placement = (t, node, component, answer, why) => this.#timed(18, t, node, component, answer, why);

  span(t, name, dur, { track = 0, origin = 'kui', cpu = undefined, node = 0, cut = 0 } = {}) {
    const from = { kui: 0, host: 1 }[origin] ?? 2 + this.#id(origin);
    return this.#timed(8, t, track, 1, 0, name, from, dur, optional(cpu), node, cut);
  }
}
