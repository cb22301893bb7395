// How long `snapshot` and `top` take over a minute of a service that sends 10,000 events a second,
// while it goes on sending. --quick sends the minute's events at once.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startControlled } from '../system/support/controlled.mjs';
import { connect } from '../system/support/sender.mjs';
import { checkTarget, printTable } from './report.mjs';

const TICK_MS = 10;
const EVENTS_PER_TICK = 100;
const TICKS = 6000;
const RUNS = 5;

function eventsOf(tick, startUs) {
  let text = '';
  for (let i = 0; i < EVENTS_PER_TICK; i += 2) {
    const [ts, id] = [startUs + tick * TICK_MS * 1000 + i * 100, tick * EVENTS_PER_TICK + i];
    const slice = `{"ph":"X","pid":1,"tid":${i % 8},`;
    text += `${slice}"name":"query","cat":"db","ts":${ts + 10},"dur":${20 + (id % 61)},"args":{"rows":${id % 97}}}\n`;
    text += `${slice}"name":"GET /item","cat":"http","ts":${ts},"dur":150,"args":{"url":"/item/${id}","status":200}}\n`;
  }
  return text;
}

async function medianSeconds(daemon, args) {
  const times = [];
  while (times.length < RUNS) {
    const start = performance.now();
    const { status, stderr } = await daemon.tryTo(...args);
    times.push((performance.now() - start) / 1000);
    assert.equal(status, 0, stderr);
    const count = /(\S+) events from/.exec(stderr)?.[1].replaceAll(',', '');
    assert.ok(args[0] === 'top' || count > 0.98 * TICKS * EVENTS_PER_TICK, stderr);
  }
  return times.sort((a, b) => a - b)[RUNS >> 1];
}

async function measure(config, quick) {
  const cleanups = [];
  const rotate = quick ? { size: '16MiB' } : { every: '20s' };
  const daemon = await startControlled({ after: (f) => cleanups.push(f) }, { ...config, rotate });
  daemon.liftTimeLimit();
  const connection = await connect(daemon.address);
  const start = Date.now();
  let tick = 0;
  const sendWhile = async (goOn) => {
    for (; goOn(); tick++) {
      if (!quick) await sleep(Math.max(start + tick * TICK_MS - Date.now(), 0));
      await connection.write(eventsOf(tick, (start - (quick ? 55_000 : 0)) * 1000));
    }
  };
  try {
    await sendWhile(() => tick < TICKS);
    let isOver = quick;
    const sending = sendWhile(() => !isOver);
    const out = path.join(daemon.dir, 'snapshot.pftrace');
    const snapshot = await medianSeconds(daemon, ['snapshot', '--last', '1m', '-o', out]);
    const top = await medianSeconds(daemon, ['top']);
    isOver = true;
    await sending;
    return { snapshot, top };
  } finally {
    connection.socket.destroy();
    await Promise.all(cleanups.map((cleanUp) => cleanUp()));
    fs.rmSync(daemon.dir, { recursive: true });
  }
}

export default async function snapshot({ quick }) {
  const spool = await measure({}, quick);
  const files = await measure({ look_back: '0' }, quick);
  printTable([
    { 'median of 5, wall time': 'snapshot from the spool', s: spool.snapshot.toFixed(2) },
    { 'median of 5, wall time': 'snapshot from finished files', s: files.snapshot.toFixed(2) },
    { 'median of 5, wall time': 'one page of top', s: spool.top.toFixed(2) },
  ]);
  printTable([checkTarget('a minute, by default', spool.snapshot, { atMost: 1, unit: ' s' })]);
}
