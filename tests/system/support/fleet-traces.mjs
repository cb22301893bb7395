// Sends traces that each cross three of eight hosts, and kills each part of the fleet meanwhile.
// In a wanted trace one span matches, and only by the rule of its own host.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  asBeginAndEnd,
  asProfile,
  asSlice,
  crossingTrace,
  mark,
  MARKS,
  sampleName,
} from './crossing-traces.mjs';
import { STREAM } from './nats.mjs';
import { PATIENCE_MS } from './process.mjs';
import { Random } from './random.mjs';
import { send } from './sender.mjs';
import { auditShown, KEPT_STREAM, patiently, range, sum, TraceFleet } from './trace-fleet.mjs';

const HOSTS = 8;
const COLLECTORS = 2;
const ROTATE_MS = 3000;
const SEND_EVERY_MS = 250;
/** For an announcement to be made, and then to be acted on. */
const TWO_STEPS_MS = 2500;

const markOf = (host) => Object.keys(MARKS)[host % Object.keys(MARKS).length];

function hostConfig(host) {
  const rules = [{ keep_trace: MARKS[markOf(host)] }];
  return {
    rotate: { every: `${ROTATE_MS}ms` },
    ...(host % 2 ? { rules } : { forward: { rules } }),
  };
}

/** The delays of the deciding part and of the others. */
const ORDERS = {
  together: [0, 0],
  'decided first': [0, 700],
  'decided last': [700, 0],
  'decided a rotation before': [0, ROTATE_MS + SEND_EVERY_MS],
  'decided a rotation after': [ROTATE_MS + SEND_EVERY_MS, 0],
};

/** Each gives the steps that send a part, and the ids that a step is needed for. */
const WAYS = {
  OTLP: (part) => [{ part, ids: part.spans.map(({ id }) => id) }],
  'complete events': ({ spans }) => [
    { events: spans.map(asSlice), ids: spans.map(({ id }) => id) },
  ],
  'begins and ends': ({ spans }) =>
    [0, 1].map((side) => ({
      events: spans.map((one) => asBeginAndEnd(one)[side]),
      ids: spans.map(({ id }) => id),
      laterMs: side * 2 * SEND_EVERY_MS,
    })),
};

/** Random traces, and which of their spans and samples have had no receipt. */
class Load {
  isOver = false;
  #traces = [];
  #withoutReceipt = new Set();
  #queues = range(HOSTS).map(() => []);

  constructor(seed) {
    Object.assign(this, { seed, random: new Random(seed) });
  }

  #addTrace() {
    const { random } = this;
    const parts = crossingTrace(this.seed, this.#traces.length);
    const hosts = random.shuffled(range(HOSTS));
    const [marked, order] = [random.between(0, 2), random.pick(Object.keys(ORDERS))];
    const trace = { decider: undefined, items: new Map() };
    const one = random.pick(parts[marked].spans);
    // A third have no mark, and a third have one that only other hosts' rules would match.
    const fate = random.pick(['wanted', 'marked for others', 'plain']);
    if (fate !== 'plain') mark(one, markOf(hosts[marked] + (fate === 'wanted' ? 0 : 1)));
    if (fate === 'wanted') trace.decider = one.id;

    for (const [i, part] of parts.entries()) {
      const way = random.pick(['OTLP', ...Object.keys(WAYS)]);
      const steps = WAYS[way](part);
      if (random.between(1, 3) === 1) {
        const sampled = random.pick(part.spans);
        steps.push({ events: [asProfile(sampled)], ids: [sampleName(sampled)] });
      }
      const dueMs = Date.now() + ORDERS[order][i === marked ? 0 : 1];
      const role = i === marked ? 'deciding' : 'other';
      for (const step of steps) {
        this.#queues[hosts[i]].push({ ...step, dueMs: dueMs + (step.laterMs ?? 0) });
        for (const id of step.ids) {
          trace.items.set(id, `${id} of ${one.trace}: ${order}, ${role} host-${hosts[i]}, ${way}`);
        }
      }
    }
    this.#traces.push(trace);
  }

  /** A step is never sent again, so any repeat at a collector is the fleet's. */
  async #sendDue(host, index) {
    const [queue, now] = [this.#queues[index], Date.now()];
    const due = queue.filter(({ dueMs }) => dueMs <= now);
    this.#queues[index] = queue.filter(({ dueMs }) => dueMs > now);
    const [posted, written] = ['part', 'events'].map((key) => due.filter((step) => step[key]));
    const { daemon } = host;
    const failed = (steps) => (error) => {
      if (host.isUp && host.daemon === daemon) throw error;
      for (const id of steps.flatMap(({ ids }) => ids)) this.#withoutReceipt.add(id);
    };
    const write = async (events) =>
      assert.equal((await send(host.config.listen[0], events)).rejected, 0);
    await Promise.all([
      posted.length && host.post(posted.map(({ part }) => part)).catch(failed(posted)),
      written.length && write(written.flatMap(({ events }) => events)).catch(failed(written)),
    ]);
  }

  /** Resolves once `isOver` is set and the traces that were begun have been sent. */
  run(hosts, tracesPerSecond) {
    const make = async () => {
      for (; !this.isOver; await sleep(100))
        range(tracesPerSecond / 10).map(() => this.#addTrace());
    };
    const feed = async (host, index) => {
      while (!this.isOver || this.#queues[index].length) {
        if (host.isUp) await this.#sendDue(host, index);
        await sleep(SEND_EVERY_MS);
      }
    };
    return Promise.all([make(), ...hosts.map(feed)]);
  }

  /** Gives up what is not sent yet. */
  cancel() {
    this.isOver = true;
    this.#queues = this.#queues.map(() => []);
  }

  /** As auditShown(). A deciding span without a receipt counts if it is shown. */
  audit(shown) {
    const [must, may] = [new Map(), new Map()];
    let wanted = 0;
    for (const { decider, items } of this.#traces.filter(({ decider }) => decider)) {
      const isDecided = !this.#withoutReceipt.has(decider) || shown.get(decider)?.[1] > 0;
      wanted += isDecided;
      for (const [id, description] of items) {
        (isDecided && !this.#withoutReceipt.has(id) ? must : may).set(id, description);
      }
    }
    return {
      faults: auditShown(shown, must, may),
      counts: { traces: this.#traces.length, wanted, due: must.size, withoutReceipt: may.size },
    };
  }
}

/** The kills by name. Each resolves once its victim is back. */
function killsOf(fleet, random) {
  const pause = () => sleep(random.between(0, 1000));
  const oneOf = (members) => async () => {
    const member = random.pick(members);
    await pause();
    await member.end('kill');
    await pause();
    await member.start();
  };
  const leaderOf = (stream) => async () => {
    await pause();
    const leader = await fleet.leaderOf(stream);
    await leader.kill();
    await fleet.leaderOf(stream);
    await leader.start();
    leader.child.liftTimeLimit();
  };
  return {
    host: oneOf(fleet.hosts),
    collector: oneOf(fleet.collectors),
    [STREAM]: leaderOf(STREAM),
    [KEPT_STREAM]: leaderOf(KEPT_STREAM),
  };
}

/** Waits until the collectors' files lack nothing, or for as long as that could take. */
async function untilWhole(fleet, load) {
  for (const deadline = Date.now() + 2 * PATIENCE_MS; Date.now() < deadline;) {
    await sleep(TWO_STEPS_MS);
    await fleet.drain();
    await Promise.all(fleet.collectors.map((collector) => collector.daemon.flush()));
    if (!load.audit(await fleet.shown()).faults.lost.length) return;
  }
}

/**
 * Each of `rounds` is lists of victims: 'host', 'collector', or the name of a stream for its
 * leader. The lists of a round run side by side. Resolves to the audit, to the repeats that
 * collectors hid, and to the most memory of any host.
 */
export async function keepTracesThroughKills(t, { seed, rounds, tracesPerSecond }) {
  const [fleet, load] = [new TraceFleet(t), new Load(seed)];
  t.after(() => load.cancel());
  await fleet.startBrokers();
  await Promise.all([
    fleet.startHosts(range(HOSTS).map(hostConfig)),
    fleet.startCollectors(COLLECTORS),
  ]);
  const kills = killsOf(fleet, new Random(seed + 1));
  const killAll = async () => {
    await patiently(async () => {
      const reports = await fleet.reports();
      assert.ok(
        reports.every(({ announcements }) => announcements.received),
        JSON.stringify(reports.map(({ announcements }) => announcements)),
      );
    });
    const inTurn = async (victims) => {
      for (const victim of victims) await kills[victim]();
    };
    for (const round of rounds) await Promise.all(round.map(inTurn));
    load.isOver = true;
  };
  await Promise.all([load.run(fleet.hosts, tracesPerSecond), killAll()]);
  await untilWhole(fleet, load);
  await fleet.stop();
  return {
    ...load.audit(await fleet.shown()),
    hiddenRepeats: sum(fleet.collectors.map(({ repeats }) => repeats)),
    peakMiB: Math.max(...fleet.hosts.map(({ peakMiB }) => peakMiB)),
  };
}
