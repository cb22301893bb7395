// Passwords and TLS between daemons and the broker, and configurations that are refused.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { certificate } from './support/certificates.mjs';
import { traced } from './support/cli.mjs';
import { configFile } from './support/configured.mjs';
import { ANY_TCP_PORT, newUnixAddress } from './support/daemon.mjs';
import { numbered } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { assertNames, collected, metricsOf, untilFailing } from './support/fleet.mjs';
import { forwardAll, startCollector, startHost, startServer } from './support/nats.mjs';
import { scratchDir, scratchFile } from './support/paths.mjs';

const SECRET = 'hunter2';
const PASSWORD = `${SECRET}:@,/ é`;
const WITH_USER = `authorization { user: ann, password: "${PASSWORD}" }`;
const WITH_TOKEN = `authorization { token: "${SECRET}" }`;
const EVENTS = numbered('e', 10);
const WATCHED = { metrics: ANY_TCP_PORT };

const at = (server, userInfo) => server.url.replace('//', `//${userInfo}@`);

async function assertKeepsSecret(daemon) {
  const shown = [await metricsOf(daemon), JSON.stringify(await daemon.report())];
  shown.push((await daemon.tryTo('status')).stdout.toString(), daemon.stderr);
  for (const text of shown) assert.ok(text && !text.includes(SECRET), text);
}

async function startBoth(t, url, keys) {
  const host = await startHost(t, url, { ...WATCHED, forward: keys });
  await host.send(EVENTS);
  await host.flush();
  return { host, collector: await startCollector(t, url, { ...WATCHED, collect: keys }) };
}

async function assertAdmitted(t, server, url, keys) {
  const { host, collector } = await startBoth(t, url, keys);
  await collector.untilReceived(EVENTS.length);
  for (const daemon of [host, collector]) await assertKeepsSecret(daemon);
  await assertNames(await collected({ server, host, collector }), EVENTS);
}

async function assertRefused(t, server, url, keys, reason) {
  const { host, collector } = await startBoth(t, url, keys);
  assert.equal((await untilFailing(host, 'forward', reason)).backlog_segments, 1);
  await untilFailing(collector, 'collect', reason);
  for (const daemon of [host, collector]) await assertKeepsSecret(daemon);
  assert.equal(await server.stream(), undefined);
  await Promise.all([host.kill(), collector.kill()]);
}

test('a password is taken from the address or a file, and is never shown', async (t) => {
  const server = await startServer(t, WITH_USER);
  await assertRefused(t, server, at(server, `ann:${SECRET}`), {}, /authoriz/i);
  await assertRefused(t, server, at(server, 'ann'), { password_file: 'none' }, /cannot read none/);
  await assertAdmitted(t, server, at(server, `ann:${PASSWORD}`));
  await assertAdmitted(t, server, at(server, `ann:${encodeURIComponent(PASSWORD)}`));
  await assertAdmitted(t, server, at(server, 'ann'), {
    password_file: scratchFile(`${PASSWORD}\n`),
  });
});

test('a token is taken from the address or a file, and is never shown', async (t) => {
  const server = await startServer(t, WITH_TOKEN);
  await assertRefused(t, server, at(server, `${SECRET}0`), {}, /authoriz/i);
  await assertAdmitted(t, server, at(server, SECRET));
  await assertAdmitted(t, server, server.url, { password_file: scratchFile(SECRET) });
});

function tlsSettings(authority, names, more = '') {
  const { cert, key } = certificate(authority, names);
  return `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${authority.cert}"${more} }`;
}

async function startTlsServer(t, ...settings) {
  const server = await startServer(t, tlsSettings(...settings));
  return Object.assign(server, { url: server.url.replace('nats:', 'tls:') });
}

test('TLS trusts only the given authority', async (t) => {
  const authority = certificate();
  const server = await startTlsServer(t, authority, 'IP:127.0.0.1');
  await assertRefused(t, server, server.url, { ca: certificate().cert }, /SSL|TLS|certificate/);
  await assertRefused(t, server, server.url, {}, /SSL|TLS|certificate/);
  await assertRefused(
    t,
    server,
    server.url.replace('tls:', 'nats:'),
    {},
    /SSL|TLS|certificate|[Ss]ecure/,
  );
  await assertAdmitted(t, server, server.url, { ca: authority.cert });
});

test("TLS refuses another host's certificate", async (t) => {
  const authority = certificate();
  const server = await startTlsServer(t, authority, 'DNS:elsewhere.invalid');
  // A bare Debian has no /etc/hosts.
  const names = ['127.0.0.1', ...(fs.existsSync('/etc/hosts') ? ['localhost'] : [])];
  for (const url of names.map((name) => server.url.replace('127.0.0.1', name))) {
    await assertRefused(t, server, url, { ca: authority.cert }, /SSL|TLS|certificate/);
  }
});

test("a flag does not turn off the configuration's TLS", async () => {
  const url = 'nats://127.0.0.1:1';
  for (const [flag, config] of [
    ['--forward', { outputs: [{ forward: url, ca: 'ca.pem' }] }],
    ['--listen', { listen: [{ address: url, ca: 'ca.pem' }] }],
  ]) {
    const args = ['run', '-c', configFile(config), flag, url];
    const { status, stderr } = await traced(args, { cwd: scratchDir() });
    assert.equal(status, 2);
    assert.match(stderr, /would drop the TLS settings/);
  }
});

test("check refuses a broker's file that cannot be read", async () => {
  const [url, there] = ['tls://127.0.0.1:1', scratchFile('text')];
  const all = { ca: there, cert: there, key: there, credentials: there, password_file: there };
  const check = (config) => traced(['check', configFile(config)]);
  assert.equal((await check({ outputs: [{ forward: url, ...all }] })).status, 0);
  for (const config of [
    ...Object.keys(all).map((key) => ({ outputs: [{ forward: url, ...all, [key]: 'none' }] })),
    { listen: [{ address: url, ca: 'none' }] },
  ]) {
    const { status, stderr } = await check(config);
    assert.match(stderr, /cannot read none, .*No such file/);
    assert.equal(status, 1);
  }
});

test('tls:// does not fall back to a plain connection', async (t) => {
  const server = await startServer(t);
  await assertRefused(t, server, server.url.replace('nats:', 'tls:'), {}, /secure|TLS/i);
});

test("a broker that asks for a client's certificate gets it", async (t) => {
  const authority = certificate();
  const server = await startTlsServer(t, authority, 'IP:127.0.0.1', ', verify: true');
  const ca = authority.cert;
  await assertRefused(t, server, server.url, { ca }, /./);
  await assertAdmitted(t, server, server.url, { ca, ...certificate(authority, 'DNS:web') });
});

/** Sends ten more events through the fleet, and waits until the collector has `total`. */
async function assertFlows({ host, collector }, total) {
  await host.send(numbered(`to ${total} `, 10));
  await host.flush();
  await collector.untilReceived(total);
}

test('new certificates are used after a reload, and when the connection is lost', async (t) => {
  const keys = { ca: scratchFile(''), cert: scratchFile(''), key: scratchFile('') };
  function issue(authority) {
    const files = { ca: authority.cert, ...certificate(authority, 'DNS:web') };
    for (const key in files) fs.copyFileSync(files[key], keys[key]);
  }
  const [first, second] = [certificate(), certificate()];
  issue(first);
  const server = await startTlsServer(t, first, 'IP:127.0.0.1', ', verify: true');
  const fleet = await startBoth(t, server.url, keys);
  await fleet.collector.untilReceived(10);

  const connections = async () => (await server.monitor('varz')).total_connections;
  const reload = () => Promise.all(Object.values(fleet).map((daemon) => daemon.ask('reload')));
  await reload();
  await assertFlows(fleet, 20);
  assert.equal(await connections(), 2, 'files that have not changed keep the connection');
  issue(first);
  await reload();
  await eventually(async () => assert.equal(await connections(), 4));

  issue(second);
  await server.kill();
  server.configure(tlsSettings(second, 'IP:127.0.0.1', ', verify: true'));
  await server.start();
  await assertFlows(fleet, 30);
});

// fleet-permissions.test.mjs has today's narrower ones.
test("the permissions in the release's manual are still enough without keep_trace", async (t) => {
  const user = (name, ...subjects) =>
    `{ user: ${name}, password: x, permissions: { publish: ${JSON.stringify(subjects)}, subscribe: "_INBOX.>" } }`;
  const users = [
    user('host', 'traced.>', '$JS.API.STREAM.INFO.traced', '$JS.API.STREAM.CREATE.traced'),
    user('collector', '$JS.API.>', '$JS.ACK.>'),
  ];
  const server = await startServer(t, `authorization { users: [${users}] }`);
  const host = await startHost(t, at(server, 'host:x'));
  await host.send(EVENTS);
  await forwardAll(host);
  const collector = await startCollector(t, at(server, 'collector:x'));
  await assertNames(await collected({ server, host, collector }), EVENTS);
});

describe('a permission that is denied is named until it is granted', { concurrency: true }, () => {
  const withPermissions = (permissions) =>
    `authorization { users: [{ user: ann, password: x, permissions: { ${permissions} } }] }`;
  for (const [permissions, links, pattern] of [
    ['publish: "traced.>"', ['forward', 'collect'], /Publish to "\$JS\.API\./],
    ['subscribe: { deny: ">" }', ['forward', 'collect'], /Subscription to "_INBOX\./],
    ['publish: { deny: "traced.>" }', ['forward'], /Publish to "traced\./],
    ['publish: { deny: "$JS.API.CONSUMER.MSG.>" }', ['collect'], /Publish to ".*MSG\.NEXT/],
    ['publish: { deny: "$JS.ACK.>" }', ['collect'], /Publish to "\$JS\.ACK\./],
  ]) {
    test(permissions, async (t) => {
      const server = await startServer(t, withPermissions(permissions));
      const fleet = await startBoth(t, at(server, 'ann:x'));
      const daemons = { forward: fleet.host, collect: fleet.collector };
      for (const link of links) await untilFailing(daemons[link], link, pattern);
      // Pulls and acknowledgements get no reply, so a new connection must not be taken for a cure.
      if (!links.includes('forward')) {
        await eventually(async () =>
          assert.ok((await server.monitor('varz')).total_connections > 2),
        );
      }
      for (const link of links) {
        const daemon = daemons[link];
        assert.match(await metricsOf(daemon), new RegExp(`^traced_${link}_failing.* 1$`, 'm'));
        assert.match(daemon.stderr, pattern);
        assert.doesNotMatch(daemon.stderr, /can .* again/);
      }

      server.configure(withPermissions('publish: ">"'));
      server.child.process.kill('SIGHUP');
      for (const link of links) await untilFailing(daemons[link], link, /^$/);
      await assertNames(await collected({ server, ...fleet }), EVENTS);
    });
  }
});

async function assertBadUsage(args, pattern) {
  const { status, stdout, stderr } = await traced(['run', ...args]);
  assert.equal(status, args[0] === '-c' ? 1 : 2, `${args}: ${stderr}`);
  assert.match(stderr, pattern);
  assert.ok(!`${stdout}${stderr}`.includes(SECRET), stderr);
}

const withConfig = (config) => ['-c', configFile({ listen: [newUnixAddress()], ...config })];

test('a malformed address is refused without its password', async () => {
  const user = `ann:${SECRET}`;
  for (const url of [
    `nats://${user}`,
    `nats://${user}@`,
    `nats://${user}@:1`,
    `nats://${user}@127.0.0.1:0`,
    `nats://${user}@127.0.0.1:65536`,
    `nats://${user}@127.0.0.1:1/path`,
    `nats://${user}@127.0.0.1:1,`,
    `nats://${user}:1`,
    `nats://${user}.127.0.0.1:1`,
    `nats://[${user}]`,
    `nats://bob:x@127.0.0.1:1,nats://${user}@127.0.0.1:2`,
    `nats:/${user}@127.0.0.1:1`,
    `NATS://${user}@127.0.0.1:1`,
    `tcp://${user}@127.0.0.1:1`,
    `${user}@127.0.0.1:1`,
  ]) {
    for (const args of [
      ['--listen', newUnixAddress(), '--forward', url],
      ['--listen', url],
      withConfig({ outputs: [{ forward: url }] }),
      withConfig({ listen: [url] }),
    ]) {
      await assertBadUsage(args, /nats:\/\/HOST:PORT|one user/);
    }
  }
});

test('a wrong configuration says what is wrong', async () => {
  const url = `nats://ann:${SECRET}@127.0.0.1:1`;
  const forward = (keys) => withConfig({ outputs: [{ forward: url, ...keys }] });
  const collect = (keys) => withConfig({ listen: [{ address: url, ...keys }] });
  for (const [args, pattern] of [
    [forward({ cert: 'a.pem' }), /"cert" and "key" go together/],
    [forward({ replicas: 6 }), /replicas: .* from 1 to 5/],
    [forward({ backlog: 'lots' }), /backlog: /],
    [forward({ dir: 'out' }), /unknown key "dir"/],
    [forward({ partitions: '1' }), /unknown key "partitions"/],
    [forward({ password_file: 'file' }), /not both/],
    [collect({ partitions: [] }), /at least one partition/],
    ...['16', '3-1', '1,', '', '-1', '+1', ' 1', '1-', 'all', 1.5, null].map((partitions) => [
      collect({ partitions }),
      /partitions are numbers from 0 to 15/,
    ]),
    [withConfig({ listen: [url, url] }), /one broker is the most/],
    [withConfig({ outputs: [{ forward: url }, { forward: url }] }), /one output may forward/],
    [withConfig({ listen: [url], outputs: [{ forward: url }] }), /for ever/],
    [withConfig({ host: 'h'.repeat(64) }), /at most 63 bytes/],
    [['-c', configFile(`{"listen": ["${url}" oops]}`)], /traced\.json:1/],
    [['--listen', newUnixAddress(), '--partitions', '1'], /needs --listen nats/],
  ]) {
    await assertBadUsage(args, pattern);
  }
});
