// Peak resident memory under inputs that grow without end, at three settings of `memory`.
// The target is `memory` less the rows of the budget that are set aside.
// --quick measures the default alone, with a quarter of the input.
import { boundedTo, grow, GROWTH_CASES, usableMiB } from '../system/support/growth.mjs';
import { reasonsOf } from '../system/support/observed.mjs';
import { withDaemon } from './long-run.mjs';
import { checkTarget, MIB, printTable } from './report.mjs';

const CONNECTIONS = 10_000;

async function measureCase(name, memoryMiB, bytes) {
  const status = await withDaemon(boundedTo(memoryMiB), (daemon) =>
    grow(daemon, name, { memoryMiB, bytes, connections: CONNECTIONS }),
  );
  const reasons = Object.entries(reasonsOf(status)).map(([reason, count]) => `${reason} ${count}`);
  return {
    ...checkTarget(name, status.memory.peak_bytes / MIB, {
      atMost: usableMiB(status),
      unit: ' MiB',
    }),
    events: status.events.received,
    segments: status.spool.segment - 1,
    refused: status.connections.refused,
    counted: reasons.join(', '),
  };
}

export default async function memory({ quick }) {
  for (const memoryMiB of quick ? [64] : [64, 32, 512]) {
    const inputMiB = Math.max(128, memoryMiB) / (quick ? 4 : 1);
    console.log(`\n## memory ${memoryMiB}MiB, ${inputMiB} MiB of input`);
    const rows = [];
    for (const name of Object.keys(GROWTH_CASES)) {
      rows.push(await measureCase(name, memoryMiB, inputMiB * MIB));
    }
    printTable(rows);
  }
}
