// `traced send`, the sender for a shell.

import assert from 'node:assert/strict';
import test from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { traced } from './support/cli.mjs';
import { ANY_TCP_PORT, newUnixAddress, startDaemon } from './support/daemon.mjs';
import { ndjson, numbered } from './support/events.mjs';

test('it sends standard input to either kind of address, and prints the receipt', async (t) => {
  const daemon = await startDaemon(t, { listen: [newUnixAddress(), ANY_TCP_PORT] });
  const batches = [numbered('a', 5000), numbered('b', 5000)];
  for (const [i, address] of daemon.addresses.entries()) {
    const result = await traced(['send', '--to', address], { input: ndjson(batches[i]) });
    assert.equal(result.status, 0, result.stderr);
    assert.equal(result.stdout.toString(), '{"received":5000,"rejected":0}\n');
  }
  await assertEachOnce(t, await daemon.stop(), batches.flat());
});

test('with no daemon it fails and names the address', async () => {
  const address = newUnixAddress();
  const { status, stderr } = await traced(['send', '--to', address], { input: '{"name":"a"}\n' });
  assert.equal(status, 1);
  assert.ok(stderr.includes(address), stderr);
});
