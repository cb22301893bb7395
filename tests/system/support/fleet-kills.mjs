// Kills each part of a replicated fleet in turn, while all of its hosts are being sent events.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from './eventually.mjs';
import { startCluster, startCollector, startHost, STREAM } from './nats.mjs';
import { Random } from './random.mjs';
import { connect } from './sender.mjs';
import { eventLines } from './sequences.mjs';

const HOSTS = 8;
const COLLECTORS = 2;
const PARTITIONS = 16;

const range = (length) => Array.from({ length }, (_, index) => index);

/** Elections take seconds each, and may have to be repeated. */
const patiently = (check) => eventually(check).catch(() => eventually(check));

/** One daemon after another on the same state. `launch(dir)` resolves to the next. */
class Member {
  daemon = undefined;
  peakMiB = 0;
  log = '';

  constructor(launch) {
    this.launch = launch;
  }

  async start() {
    this.daemon = await this.launch(this.daemon?.dir);
    this.daemon.liftTimeLimit();
    return this;
  }

  /** `how` is 'kill' or 'stop'. */
  async end(how) {
    this.peakMiB = Math.max(this.peakMiB, this.daemon.peakMiB());
    await this.daemon[how]();
    this.log += this.daemon.stderr;
  }

  /** The part of its status that is about the broker. */
  async link() {
    const { forward, collect } = await this.daemon.report();
    return forward ?? collect;
  }
}

/** Deals out first the partitions that have a host, so that each collector has work. */
async function dealPartitions({ servers }) {
  const used = await patiently(async () => {
    const { state } = await servers[0].api(`STREAM.INFO.${STREAM}`, { subjects_filter: '>' });
    const subjects = Object.keys(state.subjects ?? {});
    assert.equal(subjects.length, HOSTS);
    return subjects.map((subject) => Number(subject.split('.')[1]));
  });
  const all = [...new Set([...used, ...range(PARTITIONS)])];
  return range(COLLECTORS).map((hand) => all.filter((_, i) => i % COLLECTORS === hand).join());
}

class Fleet {
  /** For audit(). */
  expected = {};
  isLoaded = true;

  constructor(t, seed, eventsPerSend) {
    // Apart, so that a seed gives the same kills however the load is scheduled.
    Object.assign(this, { t, eventsPerSend, fate: new Random(seed), load: new Random(seed + 1) });
    t.after(() => (this.isLoaded = false));
  }

  async start() {
    this.cluster = await startCluster(this.t);
    for (const server of this.cluster.servers) server.child.liftTimeLimit();
    const startAll = (items, start, configOf) =>
      Promise.all(
        items.map((item) =>
          new Member((dir) => start(this.t, this.cluster.url, configOf(item), dir)).start(),
        ),
      );
    this.hosts = await startAll(range(HOSTS), startHost, (index) => ({
      host: `host-${index}`,
      rotate: { every: '400ms' },
    }));
    this.senders = Promise.all(this.hosts.map((host, index) => this.#keepSending(host, index)));
    this.collectors = await startAll(
      await dealPartitions(this.cluster),
      startCollector,
      (partitions) => ({ collect: { partitions }, rotate: { every: '5s' } }),
    );
    await this.untilFlowing();
  }

  async #keepSending(host, index) {
    for (let i = 0; this.isLoaded; i++, await sleep(this.load.between(0, 100))) {
      const connection = await connect(host.daemon.address).catch(() => undefined);
      if (!connection) continue;
      const name = `${index}.${i}`;
      const count = this.load.between(1, 2 * this.eventsPerSend);
      await connection.write(eventLines(name, 0, count));
      connection.socket.end();
      const receipt = await connection.closed;
      if (receipt) assert.deepEqual(JSON.parse(receipt), { received: count, rejected: 0 });
      this.expected[name] = receipt ? count : [0, count];
    }
  }

  /** Waits until each host has sent more, and each collector that has hosts has taken more. */
  async untilFlowing() {
    const batchesOf = (link) => link.batches_sent ?? link.batches_received;
    for (const member of [...this.hosts, ...this.collectors]) {
      member.batches = batchesOf(await member.link());
    }
    for (const member of [...this.hosts, ...this.collectors]) {
      await patiently(async () => {
        const link = await member.link();
        assert.ok(batchesOf(link) > member.batches, `it is stuck: ${JSON.stringify(link)}`);
      });
    }
  }

  #pause = () => sleep(this.fate.between(0, 800));

  async #revive(servers) {
    await Promise.all(servers.map((server) => server.start()));
    for (const server of servers) server.child.liftTimeLimit();
  }

  async #killOneOf(members) {
    const member = this.fate.pick(members);
    await member.end('kill');
    await this.#pause();
    await member.start();
  }

  kills = {
    'a host': () => this.#killOneOf(this.hosts),
    'a collector': () => this.#killOneOf(this.collectors),
    "the stream's leader": async () => {
      const leader = await this.cluster.leader();
      await leader.kill();
      await this.untilFlowing();
      await this.#revive([leader]);
    },
    // With one collector away, there are batches that only the brokers have.
    'all brokers': async () => {
      const collector = this.fate.pick(this.collectors);
      await collector.end('kill');
      await sleep(500);
      await this.#pause();
      await Promise.all(this.cluster.servers.map((server) => server.kill()));
      await this.#pause();
      await Promise.all([this.#revive(this.cluster.servers), collector.start()]);
    },
  };

  /** Resolves to the seconds from the kill until events flow everywhere again. */
  async survive(kill) {
    await this.#pause();
    const start = performance.now();
    await kill();
    await this.untilFlowing();
    return (performance.now() - start) / 1000;
  }

  /** Lets all that was sent arrive, and stops the daemons. */
  async finish() {
    this.isLoaded = false;
    await this.senders;
    await Promise.all(this.hosts.map((host) => host.daemon.flush()));
    for (const host of this.hosts) {
      await patiently(async () => assert.equal((await host.link()).backlog_segments, 0));
      await host.end('stop');
    }
    await patiently(async () => {
      for (const partition of range(PARTITIONS)) {
        const name = `${STREAM}.partition-${partition}`;
        const info = await this.cluster.servers[0].api(`CONSUMER.INFO.${name}`);
        assert.equal(info.num_pending + info.num_ack_pending, 0, JSON.stringify(info));
      }
    });
    for (const collector of this.collectors) await collector.end('stop');
  }
}

/**
 * Resolves to the collectors' segments; to what they must hold, for audit(); to the most memory
 * that any host and any collector had; and to the seconds that each kind of kill held things up.
 */
export async function killFleet(t, { seed, rounds, eventsPerSend }) {
  const fleet = new Fleet(t, seed, eventsPerSend);
  const seconds = {};
  await fleet.start();
  for (let round = 0; round < rounds; round++) {
    for (const [victim, kill] of Object.entries(fleet.kills)) {
      (seconds[victim] ??= []).push(await fleet.survive(kill));
    }
  }
  await fleet.finish();
  const peakOf = (members) => Math.max(...members.map((member) => member.peakMiB));
  return {
    segments: fleet.collectors.flatMap((collector) => collector.daemon.segments()),
    expected: fleet.expected,
    peakMiB: { host: peakOf(fleet.hosts), collector: peakOf(fleet.collectors) },
    seconds,
  };
}
