// Stands in for Perfetto where that is not installed: decodes a file's track events and samples by
// the public schema, into the tables that perfetto.mjs asks the real one for. It shares no code with
// traced's own reader, and perfetto-decoder.test.mjs holds it equal to Perfetto.

import fs from 'node:fs';
import zlib from 'node:zlib';
import { Cursor, decode } from './protobuf.mjs';

// Field numbers from Perfetto's protos.
const PACKET = {
  clocks: 6,
  ts: 8,
  sequence: 10,
  event: 11,
  interned: 12,
  flags: 13,
  clock: 58,
  defaults: 59,
  track: 60,
  sample: 66,
};
const EVENT = {
  categoryIids: 3,
  args: 4,
  type: 9,
  nameIid: 10,
  track: 11,
  counters: 12,
  categories: 22,
  name: 23,
  value: 30,
  counterTracks: 31,
  doubleValue: 44,
  flows: 47,
  lastFlows: 48,
};
const INTERNED = {
  categories: 1,
  names: 2,
  keys: 3,
  functions: 5,
  frames: 6,
  stacks: 7,
  paths: 17,
  mappings: 19,
  texts: 29,
};
const TYPE = { begin: 1n, end: 2n, instant: 3n, counter: 4n };
const STATE_CLEARED = 1n;
const FIRST_OWN_CLOCK = 64n;
const THREAD_TIME = 1n;

const signed = (value) => BigInt.asIntN(64, value);
const textOf = (bytes) => (bytes === undefined ? null : bytes.toString());
const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);

/** A repeated varint field, packed or not. */
const numbersOf = (message, id) =>
  message.all(id).flatMap((item) => {
    if (typeof item === 'bigint') return [item];
    const numbers = [];
    for (const cursor = new Cursor(item); cursor.at < item.length;) numbers.push(cursor.varint());
    return numbers;
  });

class Sequence {
  interned = new Map();
  clocks = new Map();
  counters = new Map();
  defaults = decode();

  find = (table, iid) => this.interned.get(`${table} ${iid}`);
  text = (table, iid) => textOf(this.find(table, iid)?.get(2)) ?? (iid ? '' : null);

  intern(data) {
    for (const table of Object.values(INTERNED)) {
      for (const entry of data.messages(table))
        this.interned.set(`${table} ${entry.get(1)}`, entry);
    }
  }

  /** A sequence's own clock counts from the reading of the trace's clock beside it. */
  setClocks(snapshot) {
    const clocks = snapshot.messages(1);
    const zero = clocks.find((clock) => clock.get(1) < FIRST_OWN_CLOCK).get(2) ?? 0n;
    for (const clock of clocks.filter((each) => each.get(1) >= FIRST_OWN_CLOCK)) {
      const unit = clock.get(4) ?? 1n;
      const last = clock.get(2) ?? 0n;
      this.clocks.set(clock.get(1), { unit, last, base: zero - last * unit, adds: clock.get(3) });
    }
  }

  timeOf(packet) {
    const clock = this.clocks.get(packet.get(PACKET.clock) ?? this.defaults.get(PACKET.clock));
    const ts = packet.get(PACKET.ts) ?? 0n;
    if (!clock) return ts;
    clock.last = clock.adds ? clock.last + ts : ts;
    return clock.base + clock.last * clock.unit;
  }

  /** Adds an annotation under flat keys, such as `a.list[0]`. */
  addArg(args, arg, key) {
    for (const entry of arg.messages(11)) this.addArg(args, entry, `${key}.${this.keyOf(entry)}`);
    arg.messages(12).forEach((item, i) => this.addArg(args, item, `${key}[${i}]`));
    const integer = arg.get(3) ?? arg.get(4) ?? arg.get(7);
    if (integer !== undefined) args[key] = signed(integer);
    else if (arg.has(2)) args[key] = arg.get(2) !== 0n;
    else if (arg.has(5)) args[key] = arg.get(5).readDoubleLE();
    else if (arg.has(6)) args[key] = textOf(arg.get(6));
    else if (arg.has(17)) args[key] = this.text(INTERNED.texts, arg.get(17));
  }

  keyOf = (arg) =>
    (textOf(arg.get(10)) ?? this.text(INTERNED.keys, arg.get(1)) ?? '').replace(/[.[\]]/g, '_');

  threadTimeOf(event, tracks) {
    const own = numbersOf(event, EVENT.counterTracks);
    const uuids = own.length ? own : numbersOf(this.defaults.message(11), EVENT.counterTracks);
    let time = null;
    numbersOf(event, EVENT.counters).forEach((value, i) => {
      const counter = tracks.get(uuids[i]).message(8);
      const total = signed(value) + (counter.get(5) ? (this.counters.get(uuids[i]) ?? 0n) : 0n);
      this.counters.set(uuids[i], total);
      if (counter.get(1) === THREAD_TIME) time = total * (counter.get(4) ?? 1n);
    });
    return time;
  }

  readEvent(event, ts, tracks) {
    const args = {};
    for (const arg of event.messages(EVENT.args)) this.addArg(args, arg, this.keyOf(arg));
    const categories = [
      ...numbersOf(event, EVENT.categoryIids).map((iid) => this.text(INTERNED.categories, iid)),
      ...event.all(EVENT.categories).map(textOf),
    ];
    const flowsIn = (id) => event.all(id).map((bytes) => bytes.toString('hex'));
    return {
      ts,
      args,
      type: event.get(EVENT.type),
      uuid: event.get(EVENT.track) ?? this.defaults.message(11).get(EVENT.track),
      name: textOf(event.get(EVENT.name)) ?? this.text(INTERNED.names, event.get(EVENT.nameIid)),
      cat: categories.length ? categories.join(',') : null,
      value:
        event.get(EVENT.doubleValue)?.readDoubleLE() ??
        Number(signed(event.get(EVENT.value) ?? 0n)),
      threadTs: this.threadTimeOf(event, tracks),
      flows: flowsIn(EVENT.flows),
      lastFlows: flowsIn(EVENT.lastFlows),
    };
  }

  readSample(sample, ts) {
    const stack = this.find(INTERNED.stacks, sample.get(4)) ?? decode();
    const frames = numbersOf(stack, 2).map((iid) => this.find(INTERNED.frames, iid));
    const names = frames.map((frame) => this.text(INTERNED.functions, frame.get(2)));
    const ids = { pid: Number(sample.get(2) ?? 0n), tid: Number(sample.get(3) ?? 0n), ts };
    if (!frames.length) return { ...ids, frames: [], stack: null };
    const mapping = this.find(INTERNED.mappings, frames.at(-1).get(3));
    const parts = numbersOf(mapping, 7).map((iid) => this.text(INTERNED.paths, iid));
    const file = parts.map((part) => `/${part}`).join('');
    return { ...ids, frames: names, stack: names.join(';'), leaf: names.at(-1), file };
  }
}

function readPackets(bytes) {
  const [sequences, tracks, events, samples] = [new Map(), new Map(), [], []];
  for (const body of decode(bytes).all(1)) {
    const packet = decode(body);
    const id = packet.get(PACKET.sequence);
    if (!sequences.has(id) || (packet.get(PACKET.flags) ?? 0n) & STATE_CLEARED) {
      sequences.set(id, new Sequence());
    }
    const sequence = sequences.get(id);
    if (packet.has(PACKET.defaults)) sequence.defaults = packet.message(PACKET.defaults);
    if (packet.has(PACKET.interned)) sequence.intern(packet.message(PACKET.interned));
    if (packet.has(PACKET.clocks)) sequence.setClocks(packet.message(PACKET.clocks));
    for (const track of packet.messages(PACKET.track)) tracks.set(track.get(1), track);
    const ts = packet.has(PACKET.ts) ? sequence.timeOf(packet) : 0n;
    for (const event of packet.messages(PACKET.event))
      events.push(sequence.readEvent(event, ts, tracks));
    for (const sample of packet.messages(PACKET.sample))
      samples.push(sequence.readSample(sample, ts));
  }
  const byTime = (a, b) => compare(a.ts, b.ts);
  return { tracks, events: events.sort(byTime), samples: samples.sort(byTime) };
}

/** The names of processes and threads, and the owner of each track. */
class Owners {
  processes = new Map();
  threads = new Map();
  labels = [];
  #places = new Map();

  constructor(tracks) {
    this.tracks = tracks;
    for (const track of tracks.values()) {
      for (const process of track.messages(3)) {
        this.processes.set(Number(process.get(1)), textOf(process.get(6)));
        this.labels.push(...process.all(8).map(textOf));
      }
      for (const thread of track.messages(4))
        this.threads.set(Number(thread.get(2)), textOf(thread.get(5)));
    }
  }

  named = (pid, tid) => ({
    pid,
    process: this.processes.get(pid) ?? null,
    tid,
    thread: this.threads.get(tid) ?? null,
  });

  #ownerOf(track) {
    if (!track) return this.named(null, null);
    if (track.has(4))
      return this.named(Number(track.message(4).get(1)), Number(track.message(4).get(2)));
    if (track.has(3)) return this.named(Number(track.message(3).get(1)), null);
    return this.#ownerOf(this.tracks.get(track.get(5)));
  }

  placeOf(uuid) {
    if (!this.#places.has(uuid)) {
      const track = this.tracks.get(uuid);
      this.#places.set(uuid, {
        trackId: uuid,
        track: textOf(track?.get(2)),
        ...this.#ownerOf(track),
      });
    }
    return this.#places.get(uuid);
  }
}

function pairEvents(events, owners) {
  const [stacks, lastOfFlow, slices, arrows] = [new Map(), new Map(), [], []];
  for (const event of events.filter(({ type }) => type !== TYPE.counter)) {
    const { ts, type, name, cat, args, threadTs } = event;
    if (!stacks.has(event.uuid)) stacks.set(event.uuid, []);
    const stack = stacks.get(event.uuid);
    let slice;
    if (type === TYPE.end) {
      const begun = stack.pop();
      slice = begun.slice;
      slice.dur = ts - slice.ts;
      if (threadTs !== null && begun.threadTs !== null) slice.threadDur = threadTs - begun.threadTs;
      Object.assign(slice.args, args);
    } else {
      const dur = type === TYPE.begin ? -1n : 0n;
      const threadDur = type === TYPE.instant && threadTs !== null ? 0n : null;
      const id = BigInt(slices.length);
      slice = {
        id,
        name,
        cat,
        ts,
        dur,
        depth: stack.length,
        threadDur,
        args,
        ...owners.placeOf(event.uuid),
      };
      slices.push(slice);
      if (type === TYPE.begin) stack.push({ slice, threadTs });
    }
    for (const flow of [...event.flows, ...event.lastFlows]) {
      if (lastOfFlow.has(flow)) arrows.push({ from: lastOfFlow.get(flow), to: slice });
      lastOfFlow.set(flow, slice);
    }
    for (const flow of event.lastFlows) lastOfFlow.delete(flow);
  }
  slices.sort((a, b) => compare(a.ts, b.ts) || a.depth - b.depth);
  return { slices, arrows };
}

export function decodePerfetto(file) {
  const bytes = fs.readFileSync(file);
  const { tracks, events, samples } = readPackets(
    file.endsWith('.gz') ? zlib.gunzipSync(bytes) : bytes,
  );
  const owners = new Owners(tracks);
  const { slices, arrows } = pairEvents(events, owners);
  const counterOf = ({ uuid, ts, value }) => {
    const { pid, track } = owners.placeOf(uuid);
    return { pid: BigInt(pid), name: track, ts, value };
  };
  return {
    slices: () => slices,
    arrows: () => arrows,
    labels: () => owners.labels,
    samples: () =>
      samples.map((sample) => ({ ...owners.named(sample.pid, sample.tid), ...sample })),
    counters: () =>
      events
        .filter(({ type }) => type === TYPE.counter)
        .map(counterOf)
        .sort((a, b) => compare(a.name, b.name)),
  };
}
