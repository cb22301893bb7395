// Runs a shop beside a daemon, and judges `traced why` on each victim: first as the live daemon
// answers, and then from its finished files.

import { traced } from '../support/cli.mjs';
import { startControlled } from '../support/controlled.mjs';
import { newUnixAddress } from '../support/daemon.mjs';
import { drive } from './harness.mjs';
import { faultsOf } from './judge.mjs';

async function verdictOf(truth, source, args) {
  if (!truth.trace) return { truth, source, faults: ['it never came out as planted'] };
  const { status, stdout, stderr } = await traced([
    'why',
    ...args,
    '--trace',
    truth.trace,
    '--json',
  ]);
  const answer = status === 0 ? JSON.parse(stdout) : undefined;
  const faults = answer
    ? faultsOf(truth, answer)
    : [`it ended with ${status}: ${stderr.split('\n')[0]}`];
  return { truth, source, answer, faults };
}

/** One wrong verdict, with enough of the answer to see why. */
export function describe({ truth, source, answer, faults }) {
  const said = JSON.stringify({ queued: answer?.queued, causes: answer?.causes.slice(0, 3) });
  return `${truth.incident} from ${source}, trace ${truth.trace}: ${faults.join('; ')}\n    ${said}`;
}

/**
 * Resolves to `{ verdicts, out }`, where `out` holds the daemon's files. `config` is the daemon's,
 * but for its listeners.
 */
export async function judgeShop(t, shop, options = {}) {
  const { incidents = Object.keys(shop.incidents), rounds = 1, node, hasOtel, config } = options;
  const listen = [newUnixAddress(), 'otlp:127.0.0.1:0'];
  const daemon = await startControlled(t, { ...config, listen });
  daemon.liftTimeLimit();
  const otlp = daemon.addresses.find((address) => address.startsWith('otlp:'));
  const otel = hasOtel && otlp.replace('otlp:', 'http://');
  const truths = await drive(t, shop, { incidents, rounds, node, otel, socket: listen[0] });

  const verdicts = [];
  for (const truth of truths)
    verdicts.push(await verdictOf(truth, 'the daemon', ['--control', daemon.control]));
  await daemon.stop();
  for (const truth of truths) verdicts.push(await verdictOf(truth, 'files', [daemon.out]));
  return { verdicts, out: daemon.out };
}
