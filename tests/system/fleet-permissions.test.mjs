// The permissions in config/examples/nats-server.conf are enough, and each of them is needed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, test } from 'node:test';
import {
  assertKept,
  assertShows,
  failed,
  part,
  sent,
  startKeeper,
  untilReport,
} from './support/announcing.mjs';
import { eventually } from './support/eventually.mjs';
import { newServer, startCollector, STREAM, untilDrained } from './support/nats.mjs';
import { ROOT, scratchFile } from './support/paths.mjs';
import { until } from './support/process.mjs';

const EXAMPLE = fs.readFileSync(path.join(ROOT, 'config/examples/nats-server.conf'), 'utf8');
const passwordOf = (user) => `of${user}`;
process.env.TRACED_HOST_PASSWORD = passwordOf('host');
process.env.TRACED_COLLECTOR_PASSWORD = passwordOf('collector');

const partOf = (user) => new RegExp(`user: ${user}\n[^]*?\\]`);
const subjectsOf = (user) =>
  Array.from(
    partOf(user)
      .exec(EXAMPLE)[0]
      .matchAll(/"(.*)"/g),
    ([, subject]) => subject,
  );

/** An empty list would allow everything, so each subject becomes one that nobody uses. */
const without = (user, isTaken, text = EXAMPLE) =>
  text.replace(partOf(user), (lines) =>
    lines.replace(/"(.*)"/g, (quoted, subject) => (isTaken(subject) ? '"unused"' : quoted)),
  );

const makesStream = (subject) => subject.includes('STREAM.CREATE');
const isForKeepTrace = (subject) => subject.includes('traced-kept');
const clearsUp = (subject) => /DELETE|MSG\.GET/.test(subject);

function configure(server, text) {
  const moved = text
    .replace('listen: 127.0.0.1:4222', `listen: 127.0.0.1:${server.port}`)
    .replace('/var/lib/nats', server.dir);
  const monitored = `${moved}\nhttp: 127.0.0.1:${server.monitorPort}`;
  fs.writeFileSync(path.join(server.dir, 'nats.conf'), monitored);
}

async function startBroker(t, text) {
  const server = await newServer(t);
  configure(server, text);
  await server.start();
  return server;
}

function reload(server, text) {
  configure(server, text);
  server.child.process.kill('SIGHUP');
}

const urlOf = (server, user) => server.url.replace('//', `//${user}@`);
const keysOf = (user) => ({ password_file: scratchFile(passwordOf(user)) });

const hostOn = (t, server, name, config) =>
  startKeeper(t, urlOf(server, 'host'), name, { forward: keysOf('host'), ...config });
const collectorOn = (t, server, dir) =>
  startCollector(t, urlOf(server, 'collector'), { collect: keysOf('collector') }, dir);

/** Resolves to two hosts, and the `wanted` spans of a trace that has failed on the first. */
async function startTrace(t, server, trace = 1) {
  const hosts = [await hostOn(t, server, 'web'), await hostOn(t, server, 'db')];
  await sent(hosts[1], part('db', 100 + trace));
  const wanted = [
    await sent(hosts[1], part('db', trace)),
    await sent(hosts[0], failed('web', trace)),
  ];
  return { hosts, wanted: wanted.flat() };
}

/** A connection of `user`. `ask` resolves to all that the broker has said, once it has `ending`. */
function connectAs(t, server, user) {
  const socket = net.connect(server.port, '127.0.0.1');
  let said = '';
  socket.setEncoding('latin1').on('data', (text) => (said += text));
  socket.on('error', () => {});
  socket.write(`CONNECT ${JSON.stringify({ user, pass: passwordOf(user), verbose: false })}\r\n`);
  t.after(() => socket.destroy());
  return (lines, ending) => {
    socket.write(lines.map((line) => `${line}\r\n`).join(''));
    return until(
      () => ending.test(said) && said,
      () => `${ending} in ${said}`,
    );
  };
}

const apiRequest = (verb, body = '') => [
  `PUB $JS.API.${verb} _INBOX.host.test ${body.length}`,
  body,
];
const assertNothingDenied = (server) => assert.doesNotMatch(server.child.stderr, /Violation/);

/** Matches the message about a denied subject that `subject`, with its wildcards, would allow. */
function denialOf(subject) {
  const wildcards = { '*': '[^."]+', '>': '[^"]+' };
  const pattern = subject.replace(/[$.*>]/g, (sign) => wildcards[sign] ?? `\\${sign}`);
  return new RegExp(`lacks a permission: .* to "${pattern}"`);
}

async function untilNamed(daemons, subject) {
  const denial = denialOf(subject);
  const naming = () => daemons.find(({ stderr }) => denial.test(stderr));
  const daemon = await until(naming, () => `${denial} in ${daemons.map(({ stderr }) => stderr)}`);
  await eventually(async () =>
    assert.match((await daemon.tryTo('status')).stdout.toString(), denial),
  );
}

const untilWell = (daemon) =>
  untilReport(
    daemon,
    (now) => !(now.forward?.error ?? now.announcements?.error ?? now.collect?.error),
  );

describe('the example for nats-server', { concurrency: 8 }, () => {
  test('lets a fleet keep whole traces, and denies it nothing', async (t) => {
    const server = await startBroker(t, EXAMPLE);
    const collector = await collectorOn(t, server);
    const { hosts, wanted } = await startTrace(t, server);
    await assertKept(t, { server, collector }, hosts, wanted);
    assertNothingDenied(server);
  });

  test('shows another account nothing', async (t) => {
    const other = `other { jetstream: enabled, users: [{ user: ann, password: ${passwordOf('ann')} }] }`;
    const server = await startBroker(t, EXAMPLE.replace('accounts {', `$&\n${other}`));
    const ask = connectAs(t, server, 'ann');
    await ask(['SUB > 1', 'PING'], /PONG/);
    const collector = await collectorOn(t, server);
    const { hosts, wanted } = await startTrace(t, server);
    await assertKept(t, { server, collector }, hosts, wanted);
    const said = await ask(apiRequest('STREAM.NAMES'), /"streams":/);
    assert.match(said, /"total":0/);
    assert.doesNotMatch(said, /traced/);
  });

  test("keeps a collector's batches and replies from a host", async (t) => {
    const ask = connectAs(t, await startBroker(t, EXAMPLE), 'host');
    const subjects = ['_INBOX.>', '_INBOX.collector.>', 'traced.>'];
    const said = await ask([...subjects.map((one, i) => `SUB ${one} ${i}`), 'PING'], /PONG/);
    for (const one of subjects) assert.ok(said.includes(`Violation for Subscription to "${one}"`));
  });

  test('needs nothing about announcements for a host without keep_trace', async (t) => {
    const server = await startBroker(t, without('host', isForKeepTrace));
    const host = await hostOn(t, server, 'web', { rules: [] });
    const wanted = await sent(host, part('web', 1), failed('web', 2));
    await assertKept(t, { server, collector: await collectorOn(t, server) }, [host], wanted);
    assertNothingDenied(server);
  });

  test('needs no right to make streams that are there', async (t) => {
    const server = await startBroker(t, EXAMPLE);
    const first = await startTrace(t, server, 1);
    await untilReport(first.hosts[1], ({ forward }) => forward.batches_sent);
    await Promise.all(first.hosts.map((host) => host.stop()));
    reload(server, without('collector', makesStream, without('host', makesStream)));
    await until(
      () => server.child.stderr.includes('Reloaded server configuration'),
      () => 'the reload',
    );

    const collector = await collectorOn(t, server);
    const { hosts, wanted } = await startTrace(t, server, 2);
    await assertKept(t, { server, collector }, hosts, [...first.wanted, ...wanted]);
    assertNothingDenied(server);
  });

  for (const subject of subjectsOf('host')) {
    test(`a host names ${subject} until it is granted`, async (t) => {
      const server = await startBroker(
        t,
        without('host', (one) => one === subject),
      );
      const { hosts, wanted } = await startTrace(t, server);
      await untilNamed(hosts, subject);
      reload(server, EXAMPLE);
      const collector = await collectorOn(t, server);
      for (const host of hosts) await untilWell(host);
      await assertKept(t, { server, collector }, hosts, wanted);
    });
  }

  for (const subject of subjectsOf('collector')) {
    test(`a collector names ${subject} until it is granted`, async (t) => {
      const server = await startBroker(
        t,
        without('collector', (one) => one === subject),
      );
      // A stream that keeps what is acknowledged looks like one in which batches have come back.
      if (clearsUp(subject)) {
        const stream = JSON.stringify({ name: STREAM, subjects: [`${STREAM}.>`] });
        const lines = ['SUB _INBOX.host.test 1', ...apiRequest(`STREAM.CREATE.${STREAM}`, stream)];
        await connectAs(t, server, 'host')(lines, /"created"/);
      }
      let collector = await collectorOn(t, server);
      if (makesStream(subject)) await untilNamed([collector], subject);
      const host = await hostOn(t, server, 'web', { rules: [] });
      const wanted = await sent(host, part('web', 1));
      await host.stop();
      // It looks for such batches when it starts, and then only every 10 s.
      if (clearsUp(subject)) {
        await collector.untilReceived(1);
        await collector.stop();
        collector = await collectorOn(t, server, collector.dir);
      }
      if (!makesStream(subject)) await untilNamed([collector], subject);
      reload(server, EXAMPLE);
      await untilDrained(server);
      await untilWell(collector);
      await collector.stop();
      await assertShows(t, collector.segments(), wanted);
    });
  }
});
