// The hosts "web" and "db", each with a collector of its own, and Node services to run on them.

import { once } from 'node:events';
import { buildShop } from './builds.mjs';
import { request } from './client.mjs';
import { newUnixAddress } from './daemon.mjs';
import {
  forwardAll,
  startCollector,
  startHost,
  startServer,
  STREAM,
  untilDrained,
} from './nats.mjs';
import { ANY_OTLP_PORT, endpointOf } from './otlp.mjs';
import { OPENTELEMETRY, openTelemetryEnv, REGISTER, startPreloaded } from './preloaded.mjs';
import { Child } from './process.mjs';
import { steppedClock } from './stepped-clock.mjs';

/** Resolves to a host, with its `otlp` address, its `partition` and the `env` of its services' clock. */
async function startMember(t, server, { skewSeconds, rules, ...config }) {
  // The daemon keeps the real clock: the NATS library gives the kernel deadlines by the wall clock.
  const clock = skewSeconds ? steppedClock() : undefined;
  clock?.step(skewSeconds);
  const listen = [newUnixAddress(), ANY_OTLP_PORT];
  const host = await startHost(t, server.url, { listen, forward: { rules }, ...config });
  await host.send([{ ph: 'i', name: 'boot' }]);
  await forwardAll(host);
  const { state } = await server.api(`STREAM.INFO.${STREAM}`);
  const { message } = await server.api(`STREAM.MSG.GET.${STREAM}`, { seq: state.last_seq });
  return Object.assign(host, {
    env: clock?.env,
    otlp: host.addresses.find((address) => address.startsWith('otlp:')),
    socket: listen[0],
    partition: message.subject.split('.')[1],
  });
}

/**
 * `web`, `db` and `collector` are more configuration. A host's may have `skewSeconds`, and the
 * `rules` of its output. With `together`, one collector has both hosts.
 */
export async function startTwoHosts(t, { web = {}, db = {}, collector, together } = {}) {
  const server = await startServer(t);
  const hosts = [await startMember(t, server, { host: 'web', ...web })];
  do {
    hosts[1] = await startMember(t, server, { host: 'db', ...db });
  } while (hosts[1].partition === hosts[0].partition);
  const shares = together ? ['0-15'] : hosts.map(({ partition }) => partition);
  const collectors = await Promise.all(
    shares.map((partitions) =>
      startCollector(t, server.url, { collect: { partitions }, ...collector }),
    ),
  );
  return {
    web: hosts[0],
    db: hosts[1],
    collectors,
    dirs: collectors.map(({ out }) => out),
    /** Resolves once the collectors' spools have all that these hosts hold. */
    async forward(which = hosts) {
      await Promise.all(which.map(forwardAll));
      await untilDrained(server);
    },
    rotate: () => Promise.all(collectors.map((each) => each.flush())),
  };
}

function launching(host, name, withSdk) {
  const sdk = {
    ...openTelemetryEnv(endpointOf(host.otlp)),
    OTEL_NODE_ENABLED_INSTRUMENTATIONS: 'http,undici',
    OTEL_BSP_SCHEDULE_DELAY: '50',
  };
  return {
    flags: [REGISTER, ...(withSdk ? [OPENTELEMETRY] : [])].flatMap((file) => ['--require', file]),
    env: {
      TRACED_SOCKET: host.socket,
      TRACED_SAMPLE_INTERVAL_US: '2000',
      OTEL_SERVICE_NAME: name,
      ...(withSdk && sdk),
      ...host.env,
    },
  };
}

async function proxy({ serve, say, sleep }) {
  let stop;
  const stopped = new Promise((resolve) => (stop = resolve));
  const port = await serve(async ({ url }, response) => {
    const isLast = url.startsWith('/exit');
    const answer = await fetch(`http://127.0.0.1:${process.env.CALLEE}${url}`);
    response.end(await answer.text());
    if (isLast) stop(sleep(300));
  });
  say(port);
  await Promise.race([stopped, sleep(600_000)]);
}

/**
 * Starts "front" on web, which passes each request on to "shop" on db: the minified build of
 * builds.mjs. Resolves to `get(route, trace)`, `exit()` and the `dir` of the build.
 */
export async function startServices(t, { web, db }, { withSdk } = {}) {
  const { dir, args } = await buildShop('esbuild');
  const portOf = async (child) => Number(await once(child.process.stdout, 'data'));
  const { flags, env } = launching(db, 'shop', withSdk);
  const shop = new Child(process.execPath, [...flags, ...args, 'serve'], { env });
  t.after(() => shop.kill());
  const options = launching(web, 'front', withSdk);
  options.env.CALLEE = await portOf(shop);
  const front = startPreloaded(t, web.socket, proxy, options);
  const port = await portOf(front);
  const get = (route, trace) =>
    request(port, route, {
      headers: trace ? { traceparent: `00-${trace}-${'1'.repeat(16)}-01` } : {},
    });
  return {
    dir,
    get,
    exit: () => Promise.all([get('/exit?ms=300'), shop.ended, front.ended]),
  };
}
