// Three replicated brokers, eight hosts and two collectors. Each round kills a host, a collector,
// the stream's leader and all brokers, under load. SEED=n chooses other moments, and --quick makes
// two rounds for ten.
import { killFleet } from '../system/support/fleet-kills.mjs';
import { seeds } from '../system/support/random.mjs';
import { audit, readSequences } from '../system/support/sequences.mjs';
import { percentile } from './percentile.mjs';
import { checkTarget, printTable } from './report.mjs';

const NONE = { atMost: 0, unit: '' };
const RSS_TARGET = { atMost: 64, unit: ' MiB' };

export default async function fleetKills({ quick }) {
  const plan = { seed: seeds(1)[0], rounds: quick ? 2 : 10, eventsPerSend: 200 };
  const cleanups = [];
  const { segments, expected, peakMiB, seconds } = await killFleet(
    { after: (cleanup) => cleanups.push(cleanup) },
    plan,
  ).finally(() => Promise.all(cleanups.map((cleanup) => cleanup())));

  const result = audit(await readSequences(segments), expected);
  console.log(`- ${plan.rounds} rounds with seed ${plan.seed}: ${result.events} events`);
  for (const fault of result.faults) console.log(`- ${fault}`);
  printTable(
    Object.entries(seconds).map(([victim, times]) => ({
      'seconds until all flows again': victim,
      median: percentile(times, 50).toFixed(1),
      longest: Math.max(...times).toFixed(1),
    })),
  );
  printTable([
    ...['lost', 'repeated', 'invented'].map((kind) => checkTarget(kind, result[kind], NONE)),
    ...Object.entries(peakMiB).map(([part, mib]) => checkTarget(`${part}: RSS`, mib, RSS_TARGET)),
  ]);
}
