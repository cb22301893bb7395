// OpenTelemetry's own SDKs deliver every span, also when the daemon is behind.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { needsConda } from './support/conda.mjs';
import { diskFaults } from './support/disk-faults.mjs';
import { untilStatus } from './support/observed.mjs';
import { endpointOf, refusals, spanCounts, startReceiver } from './support/otlp.mjs';
import { ROOT } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';

const PYTHON = path.join(ROOT, 'build/tools/python/bin/python');
const needsPython =
  process.env.CI !== 'true' &&
  !fs.existsSync(PYTHON) &&
  needsConda("OpenTelemetry's Python packages");
const workload = (name) => path.join(ROOT, 'tests/system/workloads', name);
const node = (exporter) => ({ command: [process.execPath, workload('otlp-sdk.cjs'), exporter] });
const python = (exporter) => ({
  command: [PYTHON, workload('otlp_sdk.py'), exporter],
  skip: needsPython,
});

const SDKS = {
  'Node, protobuf': node('proto'),
  'Node, JSON': node('http'),
  'Node, gRPC': node('grpc'),
  'Python, HTTP': python('http'),
  'Python, gRPC': python('grpc'),
};

async function runSdk([program, ...args], daemon, env = {}) {
  const { status, stderr } = await run(program, args, {
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: endpointOf(daemon.address),
      OTEL_NODE_RESOURCE_DETECTORS: 'env,host,process',
      OTEL_SERVICE_NAME: 'shop',
      no_proxy: '127.0.0.1',
      ...env,
    },
  });
  assert.equal(status, 0, stderr);
  return stderr;
}

function assertWorkload({ slices }, service) {
  const own = slices.filter((slice) => slice.process === service);
  const byId = new Map(
    own
      .filter(({ args }) => args.span_id && 'n' in args)
      .map((slice) => [slice.args.span_id, slice]),
  );
  const queries = [...byId.values()].filter(({ name }) => name === 'query');
  assert.equal(byId.size, 600);
  assert.equal(new Set(queries.map(({ args }) => args.n)).size, 300);
  for (const { args } of queries) {
    const parent = byId.get(args.parent_id);
    const { n, ratio, cached, text, trace_id: trace } = parent.args;
    assert.deepEqual(
      [parent.name, trace, n, ratio, cached, text],
      ['request', args.trace_id, args.n, 0.5, true, 'naïve "☃"'],
    );
    assert.equal(Object.values(args).includes('deadlock'), args.n === 7n);
  }
  assert.equal(own.filter(({ name }) => name === 'retry').length, 1);
}

describe('every span arrives', { concurrency: 2 }, () => {
  for (const [name, { command, skip }] of Object.entries(SDKS)) {
    test(name, { skip }, async (t) => {
      const daemon = await startReceiver(t);
      for (const compression of ['none', 'gzip']) {
        const env = { OTEL_SERVICE_NAME: compression };
        if (compression === 'gzip') env.OTEL_EXPORTER_OTLP_COMPRESSION = compression;
        assert.equal(await runSdk(command, daemon, env), '');
      }
      assert.deepEqual(refusals(await daemon.report()), {});
      await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
        assertWorkload(trace, 'none');
        assertWorkload(trace, 'gzip');
      });
    });
  }
});

describe('while the spool cannot be synced', { concurrency: true }, () => {
  for (const name of ['Node, protobuf', 'Python, HTTP', 'Node, gRPC']) {
    const isHeld = name.endsWith('gRPC');

    test(
      `${name} ${isHeld ? 'is held' : 'is told to retry'}, and each span is written once`,
      { skip: SDKS[name].skip },
      async (t) => {
        const faults = diskFaults();
        const daemon = await startReceiver(t, {}, { env: faults.env });
        faults.on('sync');
        // Python's timeout is in seconds, and the default one would leave no room on a slow machine.
        const timeout = name.startsWith('Python') ? '30' : '30000';
        const sent = runSdk(SDKS[name].command, daemon, { OTEL_EXPORTER_OTLP_TIMEOUT: timeout });
        const before = await untilStatus(daemon, ({ otlp, spool, events }) =>
          isHeld ? spool.error && events.received : otlp.refused.busy,
        );
        assert.equal(before.otlp.taken, 0);
        faults.off('sync');
        await sent;

        const after = await daemon.report();
        assert.equal(after.otlp.taken, 2);
        assert.equal(after.events.received > 600, !isHeld, 'spans came again');
        await inPerfetto(t, await daemon.stop(), (...traces) =>
          assert.deepEqual(spanCounts(traces), { request: 300, query: 300 }),
        );
      },
    );
  }
});
