// 500 kills at random moments under load, then every file read by both viewers. SEED=n chooses
// other moments, and --quick makes 50 kills.
import { killRepeatedly } from '../system/support/kills.mjs';
import { seeds } from '../system/support/random.mjs';
import { audit, NO_TEST, readSequences } from '../system/support/sequences.mjs';
import { readSpeedscope } from '../system/support/speedscope.mjs';
import { checkTarget, printTable } from './report.mjs';

const NONE = { atMost: 0, unit: '' };

export default async function kills({ quick }) {
  const plan = { seed: seeds(1)[0], kills: quick ? 50 : 500 };
  const { segments, expected, moments } = await killRepeatedly(NO_TEST, plan);
  const kinds = Object.entries(moments).map(([moment, count]) => `${count} ${moment}`);
  console.log(`- ${plan.kills} kills with seed ${plan.seed}: ${kinds.join(', ')}`);

  const result = audit(await readSequences(segments), expected);
  for (const segment of segments) await readSpeedscope(segment);
  const cutOff = Object.values(expected).filter(Array.isArray).length;
  console.log(`- ${segments.length} pairs of files load, with ${result.events} events and ticks`);
  console.log(`- ${Object.keys(expected).length} sequences, ${cutOff} cut off before a receipt`);
  for (const fault of result.faults) console.log(`- ${fault}`);
  printTable(['lost', 'repeated', 'invented'].map((kind) => checkTarget(kind, result[kind], NONE)));
}
