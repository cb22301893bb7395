// A sender that is far faster than the daemon: it changes a few digits of one batch and sends it
// again.
import assert from 'node:assert/strict';
import { connect } from '../system/support/sender.mjs';

export const BATCH_EVENTS = 10_000;

// A time is the batch's own digits, then four of the event's.
const FIRST_BATCH = 170_000_000_000;
const BEFORE_TIME = '{"name":"e","dur":1,"ts":';
const line = (_, i) => `${BEFORE_TIME}${FIRST_BATCH}${String(i).padStart(4, '0')}}\n`;
const TEMPLATE = Array.from({ length: BATCH_EVENTS }, line).join('');
const LINE_BYTES = TEMPLATE.length / BATCH_EVENTS;

let batchesSent = 0;

function stampNext(batch) {
  const digits = Buffer.from(String(FIRST_BATCH + batchesSent++));
  for (const [i, digit] of digits.entries()) {
    const first = BEFORE_TIME.length + i;
    if (batch[first] === digit) continue;
    for (let at = first; at < batch.length; at += LINE_BYTES) batch[at] = digit;
  }
  return batch;
}

/** Sends batches on one connection while `goOn(batches so far)`. Resolves to the event count. */
export async function flood(address, goOn) {
  const connection = await connect(address);
  const batch = Buffer.from(TEMPLATE);
  let batches = 0;
  for (; goOn(batches) && !connection.socket.destroyed; batches++) {
    await connection.write(stampNext(batch));
  }
  const received = batches * BATCH_EVENTS;
  assert.deepEqual(await connection.finish(), { received, rejected: 0 });
  return received;
}
