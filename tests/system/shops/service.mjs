// Runs one service of a shop under the preload, and reads its stopwatch.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import path from 'node:path';
import { ROOT } from '../support/paths.mjs';
import { PATIENCE_MS } from '../support/process.mjs';

const PRELOAD = createRequire(path.join(ROOT, 'clients/node/index.js')).resolve(
  'traced-client/register',
);
const OPENTELEMETRY = '--require=@opentelemetry/auto-instrumentations-node/register';

/** `otel` is the URL to which stock OpenTelemetry exports, if the service is to run it. */
export async function startService(t, shop, { name, file }, { node, socket, otel, env }) {
  const child = fork(file, {
    cwd: shop.root,
    execPath: node,
    execArgv: [...(otel ? [...(shop.otelFlags ?? []), OPENTELEMETRY] : []), '--import', PRELOAD],
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    env: {
      ...process.env,
      ...shop.env,
      ...env,
      TRACED_SOCKET: socket,
      OTEL_SERVICE_NAME: name,
      // The other detectors call the clouds' metadata addresses.
      OTEL_NODE_RESOURCE_DETECTORS: 'env,host,process',
      ...(otel && {
        OTEL_EXPORTER_OTLP_ENDPOINT: otel,
        OTEL_METRICS_EXPORTER: 'none',
        OTEL_LOGS_EXPORTER: 'none',
      }),
    },
  });
  t.after(() => child.kill('SIGKILL'));
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr += text));
  const ended = once(child, 'exit').then(([code, signal]) => code ?? signal);
  const failure = (status) => new Error(`${name} ended with ${status}:\n${stderr}`);

  async function nextMessage() {
    const first = await Promise.race([once(child, 'message'), ended]);
    if (!Array.isArray(first)) throw failure(first);
    return first[0];
  }

  /** Resolves to the laps since the last call, on the wall clock. */
  async function takeLaps() {
    child.send('laps', () => {});
    const { origin, laps } = await nextMessage();
    return laps.map((lap) => ({ ...lap, start: origin + lap.start, end: origin + lap.end }));
  }

  /** It must end by itself: a tracer may not keep it running. */
  async function stop() {
    child.disconnect();
    const timer = setTimeout(() => child.kill('SIGKILL'), PATIENCE_MS);
    const status = await ended;
    clearTimeout(timer);
    if (status !== 0) throw failure(status);
  }

  return { port: (await nextMessage()).port, takeLaps, stop };
}
