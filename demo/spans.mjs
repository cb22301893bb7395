// Sends this process's spans to traced: one line of JSON each, on a Unix socket.

import net from 'node:net';

// Any clock would do, but traced can align the monotonic one with the samples of v8.log.
const nowUs = () => Number(process.hrtime.bigint() / 1000n);

/**
 * @param {string} socketPath where traced listens
 * @param {string} processName what the viewers call this process
 */
export function connect(socketPath, processName) {
  const socket = net.connect(socketPath).resume();
  const send = (/** @type {object} */ event) => socket.write(`${JSON.stringify(event)}\n`);
  send({ ph: 'M', name: 'process_name', args: { name: processName } });

  return {
    /**
     * Runs `work` as a span.
     * @template T
     * @param {string} name
     * @param {Record<string, unknown>} args
     * @param {() => T} work
     */
    span(name, args, work) {
      const ts = nowUs();
      try {
        return work();
      } finally {
        send({ name, ts, dur: nowUs() - ts, args });
      }
    },
    close: () => socket.end(),
  };
}
