// Replicated brokers, hosts that take spans, and collectors, each of which may be killed and go on.

import assert from 'node:assert/strict';
import http from 'node:http';
import { otlpEncoder } from './crossing-traces.mjs';
import { eventually } from './eventually.mjs';
import { bothListeners } from './mixed-traces.mjs';
import { startCluster, startCollector, startHost, STREAM } from './nats.mjs';
import { reasonsOf } from './observed.mjs';
import { post } from './otlp.mjs';
import { load } from './trace-processor.mjs';

export const KEPT_STREAM = 'traced-kept';
const PARTITIONS = 16;

export const range = (length) => Array.from({ length }, (_, index) => index);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Elections take seconds each, and may have to be repeated. */
export const patiently = (check) => eventually(check).catch(() => eventually(check));

/** One daemon after another, on the same configuration and state. */
class Member {
  daemon = undefined;
  isUp = false;
  peakMiB = 0;
  /** Spans that it got twice and wrote once. */
  repeats = 0;
  #encode;
  #agent;

  constructor(config, launch) {
    Object.assign(this, { config, launch });
  }

  async start() {
    this.daemon = await this.launch(this.config, this.daemon?.dir);
    this.daemon.liftTimeLimit();
    this.#agent = new http.Agent({ keepAlive: true, maxSockets: 8 });
    this.isUp = true;
    return this;
  }

  /** `how` is 'kill' or 'stop'. */
  async end(how) {
    this.repeats += reasonsOf(await this.daemon.report()).repeat ?? 0;
    this.peakMiB = Math.max(this.peakMiB, this.daemon.peakMiB());
    this.isUp = false;
    await this.daemon[how]();
    this.#agent.destroy();
  }

  /** Resolves once a host has acknowledged these parts of traces. */
  async post(parts) {
    this.#encode ??= otlpEncoder(this.config.host);
    const answer = await post(this.config.listen[1], this.#encode(parts), { agent: this.#agent });
    assert.equal(answer.status, 200, String(answer.body));
  }
}

const SHOWN = `select extract_arg(arg_set_id, 'debug.span_id') id,
    extract_arg(arg_set_id, 'debug.traced.continued') is null begins,
    extract_arg(arg_set_id, 'debug.traced.continues') is null ends
  from slice where extract_arg(arg_set_id, 'debug.span_id') is not null
  union all
  select f.name, 1, 1 from perf_sample s
    join stack_profile_callsite c on c.id = s.callsite_id
    join stack_profile_frame f on f.id = c.frame_id`;

export class TraceFleet {
  hosts = [];
  collectors = [];
  #readFiles = new Set();
  #shown = new Map();

  constructor(t) {
    this.t = t;
  }

  /** `extra` is more lines of each broker's configuration. */
  async startBrokers(extra = '') {
    this.cluster = await startCluster(this.t, extra);
    this.brokers = this.cluster.servers;
    for (const broker of this.brokers) broker.child.liftTimeLimit();
  }

  async #startAll(configs, start, url) {
    const launch = (config, dir) => start(this.t, url, config, dir);
    return Promise.all(configs.map((config) => new Member(config, launch).start()));
  }

  async startHosts(configs, url = this.cluster.url) {
    const whole = configs.map((config, i) => ({
      host: `host-${i}`,
      listen: bothListeners(),
      ...config,
    }));
    this.hosts = await this.#startAll(whole, startHost, url);
  }

  /** They share the partitions evenly. */
  async startCollectors(count, config = {}, url = this.cluster.url) {
    const configs = range(count).map((hand) => ({
      collect: { partitions: String(range(PARTITIONS).filter((i) => i % count === hand)) },
      outputs: [{ dir: 'out', formats: ['perfetto'] }],
      ...config,
    }));
    this.collectors = await this.#startAll(configs, startCollector, url);
  }

  /** Resolves to what a broker knows of each stream, by name. */
  async streamsAt(broker) {
    const { account_details: accounts = [] } = await broker.monitor('jsz?streams=true');
    const streams = accounts.flatMap((account) => account.stream_detail ?? []);
    return Object.fromEntries(streams.map((stream) => [stream.name, stream]));
  }

  leaderOf(stream) {
    return patiently(async () => {
      for (const broker of this.brokers.filter(({ isRunning }) => isRunning)) {
        if ((await this.streamsAt(broker))[stream]?.cluster?.leader === broker.name) return broker;
      }
      return assert.fail(`${stream} has no leader`);
    });
  }

  /** Resolves to each host's status. */
  reports() {
    return Promise.all(this.hosts.map((host) => host.daemon.report()));
  }

  /** Waits until the brokers have all that the hosts have queued. */
  async untilForwarded() {
    for (const { daemon } of this.hosts) {
      await patiently(async () => {
        const { forward } = await daemon.report();
        assert.equal(forward.backlog_segments, 0, JSON.stringify(forward));
      });
    }
  }

  /** Waits until the collectors have all that the brokers have. */
  untilCollected() {
    return patiently(async () => {
      const broker = await this.leaderOf(STREAM);
      for (const partition of range(PARTITIONS)) {
        const info = await broker.api(`CONSUMER.INFO.${STREAM}.partition-${partition}`);
        assert.equal(info.num_pending + info.num_ack_pending, 0, JSON.stringify(info));
      }
    });
  }

  /** Closes the hosts' segments, and waits until the collectors have what that sends. */
  async drain() {
    await Promise.all(this.hosts.map((host) => host.daemon.flush()));
    await this.untilForwarded();
    await this.untilCollected();
  }

  /** Stops the hosts, and the collectors once they have written and counted all that is left. */
  async stop() {
    await Promise.all(this.hosts.map((host) => host.end('stop')));
    await this.untilCollected();
    await Promise.all(this.collectors.map((collector) => collector.daemon.flush()));
    await Promise.all(this.collectors.map((collector) => collector.end('stop')));
  }

  /**
   * Resolves to how often Perfetto shows the beginning and the end of each span id and sampled
   * function, in all files of the collectors. Rotation may cut a span between the two.
   */
  async shown() {
    const files = this.collectors.flatMap(({ daemon }) =>
      daemon.files().flatMap((name) => (name.endsWith('.pftrace') ? `${daemon.out}/${name}` : [])),
    );
    for (const file of files.filter((file) => !this.#readFiles.has(file))) {
      this.#readFiles.add(file);
      for (const { id, begins, ends } of (await load(file))(SHOWN)) {
        const before = this.#shown.get(id) ?? [0, 0];
        this.#shown.set(id, [before[0] + Number(begins), before[1] + Number(ends)]);
      }
    }
    return this.#shown;
  }
}

/**
 * Sets what is `shown` against the ids that `must` be there and those that `may`, which are Maps
 * from an id to its description. Gives a list of descriptions for each kind of fault.
 */
export function auditShown(shown, must, may = new Map()) {
  const describe = (id) => must.get(id) ?? may.get(id) ?? id;
  const ids = [...shown.keys()];
  return {
    lost: [...must.keys()].filter((id) => (shown.get(id) ?? [0]).includes(0)).map(describe),
    repeated: ids.filter((id) => Math.max(...shown.get(id)) > 1).map(describe),
    unwanted: ids.filter((id) => !must.has(id) && !may.has(id)),
  };
}
