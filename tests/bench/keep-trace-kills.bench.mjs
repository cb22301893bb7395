// 100 kills at random moments while keep_trace writes files and feeds a back end, which is in turn
// well, down, slow and answering 503. SEED=n chooses other moments, and --quick makes 20 kills.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { failure, startBackend } from '../system/support/backend.mjs';
import { newUnixAddress } from '../system/support/daemon.mjs';
import { completed, launch, startObserved } from '../system/support/observed.mjs';
import { pack, post, request, span } from '../system/support/otlp.mjs';
import { Random, seeds } from '../system/support/random.mjs';
import { NO_TEST } from '../system/support/sequences.mjs';
import { checkNone, compareSpans, keyOf, SLOW_OR_FAILED, spansInFiles } from './kept-spans.mjs';
import { printTable } from './report.mjs';

/** A trace's spans are spread over this many requests, and so over several kills. */
const SPREAD = 60;
const TRACES_PER_REQUEST = 10;
const KILLS_PER_PHASE = 4;
const PATIENCE_MS = 90_000;

/** Sends traces until `run.isOver`, and retries as an SDK does. Resolves to the wanted spans. */
async function keepSending(run, random) {
  const [wanted, queue] = [[], []];
  for (let trace = 1; !run.isOver || queue.length; await sleep(random.between(0, 20))) {
    for (let i = 0; i < TRACES_PER_REQUEST && !run.isOver; i++, trace++) {
      const [failing, start] = [random.between(1, 20), Date.now() * 1000 - 1.7e15];
      for (let id = 1; id <= 5; id++) {
        const status = id === failing ? { code: 2 } : undefined;
        const one = span('work', { trace, id, parent: id >> 1, start, status });
        (queue[random.between(0, SPREAD)] ??= []).push(one);
        if (failing <= 5) wanted.push(keyOf(one));
      }
    }
    const body = pack(request(queue.shift() ?? []));
    while ((await post(run.address, body).catch(() => undefined))?.status !== 200) {
      if (run.hasFailed) return wanted;
      await sleep(20);
    }
  }
  return wanted;
}

export default async function keepTraceKills({ quick }) {
  const [[seed], kills] = [seeds(1), quick ? 20 : 100];
  const [random, backend] = [new Random(seed), await startBackend(NO_TEST)];
  const run = { address: `otlp:${newUnixAddress()}`, isOver: false, hasFailed: false };
  const rules = [{ keep_trace: SLOW_OR_FAILED }];
  const config = completed({ listen: [run.address], rules, rotate: { every: '700ms' } });
  config.outputs.push({ forward: backend.url });
  const phases = [{}, 'down', { delayMs: 300 }, {}, failure(503)];
  async function enter(phase) {
    await (phase === 'down' ? backend.down() : backend.up());
    backend.answer = phase;
  }

  const sending = keepSending(run, new Random(seed + 1));
  let daemon;
  try {
    for (let i = 0; i < kills; i++) {
      await enter(phases[Math.floor(i / KILLS_PER_PHASE) % phases.length]);
      daemon = launch(NO_TEST, config);
      await sleep(random.between(0, random.pick([100, 1200, 1200])));
      assert.equal((await daemon.kill()).status, 'SIGKILL', daemon.stderr);
    }
    await enter({});
    daemon = await startObserved(NO_TEST, config);
    daemon.liftTimeLimit();
    run.isOver = true;
    const wanted = await sending;
    const atBackend = () => compareSpans(backend.spans.map(keyOf), wanted);
    for (const end = Date.now() + PATIENCE_MS; atBackend().lost && Date.now() < end;) {
      await sleep(500);
    }
    await daemon.stop();

    const { repeated, ...faults } = compareSpans((await backend.decoded()).map(keyOf), wanted);
    console.log(
      `- ${kills} kills with seed ${seed}: ${wanted.length} wanted spans, of which the back end got ${repeated} again`,
    );
    printTable([
      ...checkNone('files', compareSpans(await spansInFiles(daemon.out), wanted)),
      ...checkNone('back end', faults),
    ]);
  } finally {
    run.isOver = run.hasFailed = true;
    backend.server.close();
    backend.server.closeAllConnections();
    await daemon?.kill();
  }
}
