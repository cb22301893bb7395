// Inputs that would make a careless daemon grow without end.
//
// A case takes { address, bytes, eventBytes, connections }: where to send, about how much, the
// largest event that is accepted, and how many connections it may hold. It resolves to receipts.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { flushed } from './observed.mjs';
import { connect } from './sender.mjs';
import { code, HEADER, tick } from './v8-log.mjs';

const BATCH_BYTES = 1 << 18;

/** Sends `head`, then `line(0)`, `line(1)` and so on. Each gives one event. */
const endless =
  (line, head = '') =>
  async ({ address, bytes }) => {
    const connection = await connect(address);
    await connection.write(head);
    let count = 0;
    for (let sent = 0; sent < bytes;) {
      let batch = '';
      while (batch.length < BATCH_BYTES) batch += line(count++);
      await connection.write(batch);
      sent += batch.length;
    }
    const receipt = await connection.finish();
    assert.equal(receipt.received, count);
    return [receipt];
  };

const line = (i, fields) => `{"ts":${1_700_000_000_000_000 + 2 * i},${fields}}\n`;
const events = (fields) => endless((i) => line(i, fields(i)));

/** Events just under the size limit, with the fields that `fields(room, i)` fits in `room` bytes. */
const huge = (fields) => (target) =>
  events((i) => `"dur":1,${fields(target.eventBytes - 256, i)}`)(target);
const hugeArgs = (value) => huge((room, i) => `"name":"huge","args":{"a":${value(room, i)}}`);
const repeated = (item, room) => `[${`${item},`.repeat(room / (item.length + 1) - 1)}${item}]`;

function distinctKeys(room, event) {
  const key = (_, i) => `"${(event * 2 ** 24 + i).toString(36).padStart(7, '0')}":0`;
  return `{${Array.from({ length: room / 12 }, key)}}`;
}

/** Has `count` connections each send `start(i)`, and only then lets each send `rest`. */
async function hold(address, count, start, rest) {
  const connections = [];
  for (let i = 0; i < count; i++) {
    connections.push(await connectWhenThereIsRoom(address));
    await connections[i].write(start(i));
  }
  return Promise.all(
    connections.map(async (connection) => {
      await connection.write(rest);
      connection.socket.end();
      return JSON.parse((await connection.closed) || '{"received":0,"rejected":0,"refused":1}');
    }),
  );
}

/** Node does not wait when a Unix socket's backlog is full. */
async function connectWhenThereIsRoom(address) {
  for (let tries = 1; ; tries++) {
    try {
      return await connect(address);
    } catch (error) {
      if (error.code !== 'EAGAIN' || tries === 1000) throw error;
      await sleep(10);
    }
  }
}

function halfSentLines({ address, bytes, eventBytes }) {
  const text = 'x'.repeat(Math.min(eventBytes / 2, bytes / 250));
  const half = Buffer.from(`{"name":"half","args":{"text":"${text}`);
  return hold(address, 1000, () => half, '"}}\n');
}

function manyConnections({ address, connections }) {
  const start = (i) => `{"ph":"B","name":"held","tid":${i + 1}}\n{"ph":"E","tid":${i + 1},`;
  return hold(address, connections, start, '"name":"held"}\n');
}

const codeAt = (i) => 0x100000 + 64 * i;
const newFunction = (i) =>
  code(`function_with_a_long_name_${i}`, codeAt(i)) + tick(1000 * (i + 1), [codeAt(i) + 16]);

const SINGLE_CASES = {
  names: events((i) => `"name":"a name that is never used again ${i}","dur":1`),
  categories: events((i) => `"name":"n","cat":"a category of its own ${i}","dur":1`),
  'arg keys': events((i) => `"name":"n","dur":1,"args":{"a key of its own ${i}":1}`),
  threads: events((i) => `"name":"n","dur":1,"pid":1,"tid":${i + 1}`),
  'named threads': events((i) => {
    const naming = `"ph":"M","name":"thread_name","args":{"name":"worker ${i}"}`;
    return `${i % 2 ? '"name":"n","dur":1' : naming},"pid":1,"tid":${(i >> 1) + 1}`;
  }),
  processes: events((i) => `"name":"n","dur":1,"pid":${i + 1},"tid":${i + 1}`),
  counters: events((i) => `"ph":"C","name":"counter ${i}","args":{"value":${i}}`),
  'async ids': events((i) => `"ph":"${'be'[i % 2]}","name":"n","cat":"c","id":"id ${i >> 1}"`),
  'begins that never end': events(() => '"ph":"B","name":"open"'),
  'begins on endless threads': events((i) => `"ph":"B","name":"open","pid":1,"tid":${i + 1}`),
  'async begins that never end': events((i) => `"ph":"b","name":"open","cat":"c","id":${i}`),
  'a growing code map': endless(newFunction, HEADER),
  'huge names': huge((room, i) => `"name":"${i}${'x'.repeat(room)}"`),
  'huge args: a string': hugeArgs((room) => `"${'x'.repeat(room)}"`),
  'huge args: numbers': hugeArgs((room) => repeated('0', room)),
  'huge args: empty objects': hugeArgs((room) => repeated('{}', room)),
  'huge args: nested arrays': hugeArgs((room) => repeated('['.repeat(20) + ']'.repeat(20), room)),
  'huge args: distinct keys': hugeArgs(distinctKeys),
  'a thousand half-sent lines': halfSentLines,
};

async function allAtOnce(target) {
  const share = { ...target, bytes: target.bytes / 8, connections: target.connections * 0.8 };
  const cases = [...Object.values(SINGLE_CASES), manyConnections];
  return (await Promise.all(cases.map((send) => send(share)))).flat();
}

export const GROWTH_CASES = {
  ...SINGLE_CASES,
  'many connections': manyConnections,
  'all at once': allAtOnce,
};

const largestEvent = (memoryMiB) =>
  Math.floor(Math.min((memoryMiB - 12) / 13, (memoryMiB - 30) / 8.5) * 2 ** 20);

/** The settings for a memory bound, with events about as large as it allows. */
export const boundedTo = (memoryMiB) => ({
  memory: `${memoryMiB}MiB`,
  limits: { event_size: `${largestEvent(memoryMiB) >> 10}KiB` },
});

/** What the daemon may use: its bound, less the rows of the budget that are set aside. */
export const usableMiB = ({ memory }) => (memory.limit_bytes - memory.reserved_bytes) / 2 ** 20;

/** Sends a case, checks that each event is accounted for, and resolves to the status afterwards. */
export async function grow(daemon, name, { memoryMiB, bytes, connections }) {
  const eventBytes = largestEvent(memoryMiB) - 1024;
  const target = { address: daemon.address, bytes, eventBytes, connections };
  const receipts = await GROWTH_CASES[name](target);
  const total = (key) => receipts.reduce((sum, receipt) => sum + (receipt[key] ?? 0), 0);
  const status = await flushed(daemon);
  const [received, rejected] = [total('received'), total('rejected')];
  // The end of a begin that was given up has nothing to close.
  const filtered = status.reasons.filtered.stray_end ?? 0;
  const written = received - rejected - filtered;
  assert.deepEqual(status.events, { received, rejected, filtered, pending: 0, written });
  assert.equal(status.connections.refused, total('refused'));
  if (memoryMiB >= 64) assert.equal(total('refused'), 0, 'only a small bound costs connections');
  return status;
}
