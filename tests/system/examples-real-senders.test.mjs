// The files in config/examples do what they say on what the Node client and OpenTelemetry's SDK send.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { names } from './support/assertions.mjs';
import { startBackend } from './support/backend.mjs';
import { Program, request } from './support/client.mjs';
import { configFile, segmentsIn } from './support/configured.mjs';
import { Daemon, newUnixAddress } from './support/daemon.mjs';
import { needsSchema } from './support/otlp-files.mjs';
import { ANY_OTLP_PORT, endpointOf } from './support/otlp.mjs';
import { ROOT, scratchDir } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { run } from './support/process.mjs';

const example = (name) => path.join(ROOT, 'config/examples', `${name}.json`);

async function start(t, config, out, listen = undefined, cwd = scratchDir()) {
  const flags = ['-c', config, ...(listen ? ['--listen', listen] : [])];
  const daemon = new Daemon(t, flags, path.join(cwd, out), { cwd });
  await daemon.untilListening();
  return daemon;
}

function shop({ span, traceHttp }, { require, sleep, say, inputEnded }) {
  traceHttp();
  function addUp() {
    for (const end = Date.now() + 300; Date.now() < end;) require('node:util').inspect([1, 2]);
  }
  const server = require('node:http').createServer(async ({ url }, response) => {
    const [, page] = url.split('/');
    await span(`load ${page}`, { email: 'ann@shop.example' }, () => sleep(1));
    if (page === 'slow') addUp();
    response.writeHead(page === 'broken' ? 503 : 200).end();
  });
  server.listen(0, '127.0.0.1', () => say(server.address().port));
  inputEnded().then(() => server.close());
}

/** Runs the shop for one request to each path. A loaded machine may make any of them slow. */
async function visitShop(t, address, paths, { headersOf = () => ({}), ...options } = {}) {
  const program = new Program(t, address, shop, options);
  const port = await program.hear();
  for (const [i, url] of paths.entries()) await request(port, url, { headers: headersOf(i) });
  await program.exit();
}

/** The names that Perfetto shows, less those of quick pages that happened to be slow. */
function pagesIn(traces) {
  const slices = traces.flatMap((trace) => trace.slices);
  const wasSlow = slices.filter(({ name, dur }) => name.startsWith('GET /quick') && dur > 250e6);
  return names(slices.filter(({ name }) => !(wasSlow.length && name.includes('quick')))).sort();
}

/** Resolves to the trace id of each request. Number 7 is slow, and 13 fails. */
async function runSdk(daemon) {
  const script = path.join(ROOT, 'tests/system/workloads/otlp-requests.cjs');
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: endpointOf(daemon.address),
    OTEL_NODE_RESOURCE_DETECTORS: 'env,host,process',
  };
  const { status, stdout, stderr } = await run(process.execPath, [script], { env });
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

const spansOfRequests = (numbers) => numbers.flatMap((n) => [`GET /${n}`, `query ${n}`]).sort();

describe('examples', { concurrency: 2 }, () => {
  test("slow-requests keeps the Node client's slow and failed requests", async (t) => {
    const daemon = await start(t, example('slow-requests'), 'traces/slow', newUnixAddress());
    await visitShop(t, daemon.address, ['/quick', '/slow', '/broken']);
    await inPerfetto(t, await daemon.stop(), (...traces) =>
      assert.deepEqual(pagesIn(traces), ['GET /broken', 'GET /slow', 'load broken', 'load slow']),
    );
  });

  for (const name of ['slow-requests', 'node-service']) {
    test(`${name} keeps a slow request under the preload, with its samples`, async (t) => {
      const daemon = await start(t, example(name), 'traces/slow', newUnixAddress());
      const flags = ['--require', path.join(ROOT, 'clients/node/register.js')];
      await visitShop(t, daemon.address, ['/quick', '/slow'], { flags });
      await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
        const pages = pagesIn([trace]).filter((page) => /^(GET|load|event loop) /.test(page));
        assert.deepEqual(new Set(pages), new Set(['GET /slow', 'event loop blocked', 'load slow']));
        assert.ok(trace.samples().some(({ frames }) => frames.includes('addUp')));
      });
    });
  }

  test("slow-requests keeps OpenTelemetry's slow and failed requests", async (t) => {
    const daemon = await start(t, example('slow-requests'), 'traces/slow', ANY_OTLP_PORT);
    await runSdk(daemon);
    await inPerfetto(t, await daemon.stop(), (...traces) =>
      assert.deepEqual(pagesIn(traces), spansOfRequests([7, 13])),
    );
  });

  test("keep_trace joins the Node client's requests by their traceparent", async (t) => {
    const config = configFile({ rules: [{ keep_trace: 'args.status >= 500' }] });
    const daemon = await start(t, config, 'traces', newUnixAddress());
    const traces = ['a', 'b', 'a', undefined];
    const headersOf = (i) =>
      traces[i] && { traceparent: `00-${traces[i].repeat(32)}-${'1'.repeat(16)}-01` };
    await visitShop(t, daemon.address, ['/cart', '/other', '/broken', '/untraced'], { headersOf });
    const kept = ['broken', 'cart'].flatMap((page) => [`GET /${page}`, `load ${page}`]);
    await inPerfetto(t, await daemon.stop(), (...files) =>
      assert.deepEqual(pagesIn(files), kept.sort()),
    );
  });

  test('node-service cleans the spans and stacks of a real service', async (t) => {
    const cwd = scratchDir();
    fs.mkdirSync(path.join(cwd, 'logs'));
    const daemon = await start(t, example('node-service'), 'traces/all', undefined, cwd);
    const wrapper = ['env', '-C', path.join(cwd, 'logs')];
    const paths = ['/health', '/quick/7', '/slow/7/orders/12'];
    await visitShop(t, `unix:${cwd}/events.sock`, paths, { flags: ['--prof'], wrapper });

    const slow = ['GET /slow/:id/orders/:id', 'load slow'];
    const stacksIn = (trace) => trace.samples().map(({ stack }) => stack);
    await inPerfetto(t, await daemon.stopWithOneSegment(), (trace) => {
      const shown = names(trace.slices).sort();
      // One in a thousand is sampled.
      const health = shown.includes('GET /health') ? ['GET /health', 'load health'] : [];
      assert.deepEqual(shown, ['GET /quick/:id', 'load quick', ...slow, ...health].sort());
      const emails = trace.slices.map(({ args }) => args.email).filter(Boolean);
      assert.deepEqual(new Set(emails), new Set(['[redacted]']));
      assert.ok(stacksIn(trace).some((stack) => stack.includes('addUp')));
      assert.ok(trace.samples().every(({ file }) => !file.startsWith('node:internal')));
    });
    await inPerfetto(t, segmentsIn(daemon, path.join(cwd, 'traces/slow')), (trace) => {
      assert.deepEqual(pagesIn([trace]), slow);
      assert.ok(stacksIn(trace).some((stack) => stack.includes('addUp')));
    });
  });

  test('tail-sampler sends slow, failed and 1% of other traces on', needsSchema, async (t) => {
    const backend = await startBackend(t);
    const text = fs.readFileSync(example('tail-sampler'), 'utf8');
    const local = text.replace(/"forward": "[^"]*"/, `"forward": "${backend.url}"`);
    assert.notEqual(local, text);
    const daemon = await start(t, configFile(local), 'traces', ANY_OTLP_PORT);
    const traceIds = await runSdk(daemon);

    const isChosen = (id) => id.slice(-14) >= 'fd70a400000000';
    const numbers = [...traceIds.keys()].filter(
      (n) => [7, 13].includes(n) || isChosen(traceIds[n]),
    );
    assert.ok(numbers.length > 2);
    await backend.untilSpans(2 * numbers.length);
    await daemon.stop();
    assert.deepEqual(names(await backend.decoded()).sort(), spansOfRequests(numbers));
  });
});
