// Sees when spans appear in the spools of daemons, without asking the daemons for any work.
import fs from 'node:fs';
import { filesIn } from '../system/support/mixed-traces.mjs';

const POLL_MS = 20;
/** The last page of a segment is padded, and written again as it fills. */
const REREAD_BYTES = 8192;

export class SpoolWatcher {
  #files = new Map();
  #awaited = new Map();

  constructor(t, stateDirs) {
    const timer = setInterval(() => this.#poll(stateDirs), POLL_MS);
    t.after(() => {
      clearInterval(timer);
      for (const { fd } of this.#files.values()) fs.closeSync(fd);
    });
  }

  /** Resolves to the time at which the span is first seen. Its two ids are stored side by side. */
  timeOf({ trace, id }) {
    return new Promise((resolve) => this.#awaited.set(Buffer.from(trace + id, 'hex'), resolve));
  }

  #poll(stateDirs) {
    for (const file of stateDirs.flatMap((dir) => filesIn(dir, '.segment'))) {
      if (!this.#files.has(file)) this.#files.set(file, { fd: fs.openSync(file), size: 0 });
    }
    for (const file of this.#files.values()) {
      const [from, { size }] = [Math.max(0, file.size - REREAD_BYTES), fs.fstatSync(file.fd)];
      const bytes = Buffer.alloc(Math.max(0, size - from));
      fs.readSync(file.fd, bytes, { position: from });
      file.size = size;
      if (file.bytes?.equals(bytes)) continue;
      file.bytes = bytes;
      for (const [ids, resolve] of this.#awaited) {
        if (!bytes.includes(ids)) continue;
        resolve(performance.now());
        this.#awaited.delete(ids);
      }
    }
  }
}
