// The ways to send an input to an address. Each calls `end` on its connections, and resolves to the
// results. By default those are traced's receipts.
import fs from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../system/support/sender.mjs';

const WRITE_BYTES = 1 << 20;
const SLOW_SENDERS = 1000;
const SLOW_PAUSE_MS = 20;

const takeReceipt = (connection) => connection.finish();

const linesOf = (input) => fs.readFileSync(input.file, 'utf8').split(/(?<=\n)/);

/** Writes the input to an open socket as fast as it is taken, and half-closes. */
const pour = (input, socket) =>
  pipeline(fs.createReadStream(input.file, { highWaterMark: WRITE_BYTES }), socket);

export async function inBulk(input, address, end = takeReceipt) {
  const connection = await connect(address);
  await pour(input, connection.socket);
  return [await end(connection)];
}

export async function eventByEvent(input, address, end = takeReceipt) {
  const connection = await connect(address);
  for (const line of linesOf(input)) await connection.write(line);
  return [await end(connection)];
}

/** Deals the events out to many connections, so it is for inputs without begins and ends. */
export async function fromSlowSenders(input, address, end = takeReceipt) {
  const connections = [];
  while (connections.length < SLOW_SENDERS) connections.push(await connect(address));
  for (const [i, line] of linesOf(input).entries()) {
    if (i % SLOW_SENDERS === 0) await sleep(SLOW_PAUSE_MS);
    await connections[i % SLOW_SENDERS].write(line);
  }
  return Promise.all(connections.map(end));
}
