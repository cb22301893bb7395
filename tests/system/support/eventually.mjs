// Waiting for a state that takes a command or a request to see.

import { setTimeout as sleep } from 'node:timers/promises';
import { PATIENCE_MS } from './process.mjs';

/** Repeats `check` until it passes, and resolves to its result. Fails with its last error. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}
