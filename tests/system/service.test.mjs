// The package's life under a real systemd. The steps share one system, and build on each other.

import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce, named } from './support/assertions.mjs';
import { linesOf } from './support/controlled.mjs';
import { ndjson, numbered, onWallClock } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { cmakeInstall, debDependencies, findDeb } from './support/installed.mjs';
import { ROOT } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { readSpeedscope } from './support/speedscope.mjs';
import { followPage, READER_PACKAGES } from './support/start-page.mjs';
import { System, unlessBootable } from './support/systemd.mjs';
import { numberedLog } from './support/v8-log.mjs';

const CONFIG = '/etc/traced/traced.json';
const DROP = '/var/log/traced';
const EVENTS = '/run/traced/events.sock';

// Only the operator is in the group traced.
const [alice, bob, operator] = ['alice', 'bob', 'olga'].map((user) => ({ user }));

const batch = (prefix) => onWallClock(numbered(prefix, 20));

test('the packaged service', { skip: unlessBootable }, async (t) => {
  const system = new System(t, [...debDependencies(), ...READER_PACKAGES]);
  const deb = system.share(findDeb());
  const run = (script, options) => system.run(script, options);
  const property = (name) => run(`systemctl show --value --property=${name} traced`);
  const report = async () => JSON.parse(await run('traced status --json', operator));

  async function assertFails(script, options, message) {
    const { status, stderr } = await system.tryTo(script, options);
    assert.notEqual(status, 0, script);
    assert.match(stderr, message, script);
  }

  async function send(events) {
    const receipt = await run('traced send', { ...alice, input: ndjson(events) });
    assert.deepEqual(JSON.parse(receipt), { received: events.length, rejected: 0 });
    return events;
  }

  /** Resolves to the segments that are finished while `action` runs. */
  async function segmentsFrom(action) {
    const list = async () => linesOf(await run('find /var/lib/traced -maxdepth 1 -name "2*.gz"'));
    const before = await list();
    await action();
    const files = (await list()).filter((file) => !before.includes(file));
    return system.fetchSegments(files.sort(), operator);
  }

  /** Restores the packaged configuration, with `members` added. */
  const configure = (members) => run(`sed '$i ${members}' /root/packaged.json >${CONFIG}`);

  await run(`dpkg -i ${deb}; systemctl start traced; cp ${CONFIG} /root/packaged.json`);
  await run('useradd -m alice; useradd bob; useradd -G traced olga');

  await t.test('runs as its own user, without capabilities, and starts at boot', async () => {
    const pid = await property('MainPID');
    assert.equal(await run(`stat -c %U:%G /proc/${pid}`), 'traced:traced');
    assert.match(await run(`cat /proc/${pid}/status`), /^CapBnd:\t0+$/m);
    assert.ok(Number(await property('LimitNOFILESoft')) > 10_000);
    assert.equal(await run('systemctl is-enabled traced traced.socket'), 'enabled\nenabled');
    assert.equal(await run('journalctl --quiet --unit=traced --priority=warning'), '');
  });

  await t.test('systemd-analyze has no complaint, and scores it 2.0 or lower', async (t) => {
    const verify = 'systemd-analyze verify --man=no --recursive-errors=no';
    assert.equal(await run(`${verify} traced.service traced.socket 2>&1`), '');
    const [, score] = /exposure level for \S+ (\S+)/.exec(
      await run('systemd-analyze security traced'),
    );
    t.diagnostic(`exposure ${score}`);
    assert.ok(Number(score) <= 2, score);
  });

  await t.test('sees world-readable files in /home and /tmp, and cannot change them', async () => {
    await run('chmod 755 /home/alice; install -m 666 /dev/null /home/alice/app');
    await run('install -m 666 /dev/null /tmp/app');
    const enter = `nsenter --mount --target ${await property('MainPID')}`;
    for (const file of ['/home/alice/app', '/tmp/app']) {
      await run(`${enter} runuser -u traced cat ${file}`);
      await assertFails(`${enter} touch ${file}`, {}, /Read-only file system/);
    }
  });

  await t.test('any user can send, and a service is named after its unit', async (t) => {
    const [fromShell, fromUnit] = [batch('shell'), batch('unit')];
    const segments = await segmentsFrom(async () => {
      await send(fromShell);
      await run('systemd-run --unit=billing --uid=bob --pipe --wait traced send', {
        input: ndjson(fromUnit),
      });
      await run('traced flush', operator);
    });
    await assertEachOnce(t, segments, [...fromShell, ...fromUnit]);
    assert.equal(named((await report()).sources, 'billing.service').written, 20);
    await eventually(async () => assert.match(await property('StatusText'), /^40 events received/));
  });

  await t.test('files and control are for root and the group only', async () => {
    assert.equal(await run('stat -c "%a %U:%G" /var/lib/traced/*.gz | uniq'), '640 traced:traced');
    const [file] = linesOf(await run('ls /var/lib/traced/*.gz'));
    const socket = '/run/traced-control/control.sock';
    for (const script of ['ls /var/lib/traced', `cat ${file}`, `stat ${socket}`]) {
      await run(`${script} >/dev/null`, operator);
      await assertFails(script, alice, /Permission denied/);
    }
    await assertFails(`rm -f ${file}`, operator, /Permission denied/);
    for (const command of ['status', 'flush', 'reload']) {
      await assertFails(`traced ${command}`, alice, /refused.*group traced/);
    }
    assert.equal(await run('ls -A /run/traced'), 'events.sock');
  });

  for (const umask of ['000', '077']) {
    await t.test(`a log dropped with umask ${umask} is tailed, and private`, async (t) => {
      const log = numberedLog(`umask${umask}_`, 30);
      // The daemon deletes a log whose writer has gone, so access is tried on a twin.
      const file = `${DROP}/umask${umask}`;
      const segments = await segmentsFrom(async () => {
        await run(`umask ${umask}; tee ${file} >${file}.log`, { ...alice, input: log.whole });
        await run('traced flush');
      });
      await inPerfetto(t, segments, (...traces) => {
        const leaves = traces.flatMap((trace) => trace.samples().map(({ leaf }) => leaf));
        assert.deepEqual(leaves, log.names);
      });

      for (const other of [bob, operator]) {
        for (const script of [`ls ${DROP}`, `cat ${file}`, `echo >>${file}`, `rm -f ${file}`]) {
          await assertFails(script, other, /Permission denied|not permitted/);
        }
      }
      const enter = `nsenter --mount --target ${await property('MainPID')}`;
      await run(`${enter} runuser -u traced -- sh -ec ': >>${file}; rm -f ${file} ${file}.log'`);
    });
  }

  await t.test('reload applies a good configuration, and refuses a bad one', async (t) => {
    const pid = await property('MainPID');
    await configure('"metrics": "tcp:127.0.0.1:9464",');
    await run(`sed -i 's|^  "rules": \\[|& {"drop": "name ~ \\x27^no[i]se\\x27"},|' ${CONFIG}`);
    await run('systemctl reload traced');
    const scrape = 'fetch("http://127.0.0.1:9464/metrics").then((r) => r.text()).then(console.log)';
    assert.match(await run(`node -e '${scrape}'`, bob), /^traced_events_received_total/m);

    await configure('"rotat": {},');
    await assertFails('systemctl reload traced', {}, /failed/);
    await eventually(async () =>
      assert.match(await run('journalctl --unit=traced --priority=err'), /rotat.*rotate/),
    );
    assert.equal(await property('ActiveState'), 'active');
    assert.equal(await property('MainPID'), pid);

    const segments = await segmentsFrom(async () => {
      await send([...batch('noise'), ...batch('signal')]);
      await run('traced flush');
    });
    await assertEachOnce(t, segments, batch('signal'));
  });

  // From here on, only the test ends a segment.
  await configure('"rotate": {"every": "1h"},');
  await run('systemctl reload traced');

  await t.test('two services that are pid 1 each have their span over their samples', async (t) => {
    const script = system.share(path.join(ROOT, 'tests/system/support/pid-one-service.cjs'));
    const services = { shop: 'alice', search: 'alice' };
    for (const [name, user] of Object.entries(services)) {
      await run(`systemd-run --unit=${name} unshare --pid --fork --mount-proc \\
        setpriv --reuid=${user} --regid=${user} --clear-groups \\
        node --prof --logfile=${DROP}/${name}.log ${script} ${name}`);
    }
    await eventually(async () => {
      for (const name in services) await run(`journalctl --unit=${name} | grep '"received":1'`);
      assert.equal((await report()).tail.files, 2);
    });
    await run('systemctl stop shop search');

    const segments = await segmentsFrom(() => run('traced flush'));
    assert.equal(segments.length, 1);
    await inPerfetto(t, segments, (trace) => {
      const spans = Object.keys(services).map((name) => named(trace.slices, name));
      assert.notEqual(spans[0].pid, spans[1].pid);
      for (const { name, pid, tid, ts, dur, args } of spans) {
        assert.equal(args.pid, 1n);
        const samples = trace.samples().filter(({ frames }) => frames.includes(`${name}Work`));
        assert.ok(samples.length > 0, `samples of ${name}`);
        for (const sample of samples) {
          assert.deepEqual([sample.pid, sample.tid], [pid, tid], `the thread of ${name}`);
          assert.ok(ts <= sample.ts && sample.ts <= ts + dur, `${sample.ts} in ${ts} + ${dur}`);
        }
      }
    });
    const profiles = (await readSpeedscope(segments[0])).ofKind('samples');
    const busy = profiles.map(({ weights }) => [...weights.keys()].filter((f) => /Work$/.test(f)));
    assert.deepEqual(busy.map(String).sort(), ['searchWork', 'shopWork']);
  });

  await t.test(
    'restart, kill -9, stop and upgrade lose nothing, and keep the socket',
    async (t) => {
      const inode = await run(`stat -c %i ${EVENTS}`);
      const edited = await run(`cat ${CONFIG}`);
      const interruptions = [
        'systemctl restart traced',
        'systemctl kill --signal=KILL traced',
        'systemctl stop traced', // The next sender starts it again.
        `dpkg -i ${deb}`,
      ];
      const sent = [];
      const segments = await segmentsFrom(async () => {
        for (const [i, interruption] of interruptions.entries()) {
          const pid = await property('MainPID');
          sent.push(...(await send(batch(`before${i}_`))));
          await run(`systemctl reset-failed traced; ${interruption}`);
          sent.push(...(await send(batch(`after${i}_`))));
          assert.notEqual(await property('MainPID'), pid, interruption);
        }
        await run('traced flush');
      });
      await assertEachOnce(t, segments, sent);
      assert.equal(await run(`stat -c %i ${EVENTS}`), inode);
      assert.equal(await run(`cat ${CONFIG}`), edited);
    },
  );

  await t.test('it feeds the watchdog', async () => {
    await run(`mkdir /run/systemd/system/traced.service.d; cd /run/systemd/system/traced.service.d
      printf '[Service]\\nWatchdogSec=6s\\n' >short.conf
      systemctl daemon-reload; systemctl reset-failed traced; systemctl restart traced`);
    const [pid, first] = [await property('MainPID'), await property('WatchdogTimestampMonotonic')];
    await eventually(async () =>
      assert.notEqual(await property('WatchdogTimestampMonotonic'), first),
    );
    assert.equal(await property('MainPID'), pid);
    await run('rm -r /run/systemd/system/traced.service.d; systemctl daemon-reload');
  });

  await t.test('stop finishes the files, and commands then say how to start it', async (t) => {
    const segments = await segmentsFrom(async () => {
      await send(batch('last'));
      await run('systemctl stop traced.socket traced');
    });
    await assertEachOnce(t, segments, batch('last'));
    assert.equal(await property('Result'), 'success');
    for (const command of ['status', 'flush', 'reload', 'send']) {
      await assertFails(`traced ${command}`, operator, /no daemon.*systemctl start traced/);
    }
  });

  await t.test('remove stops it and keeps the data; purge deletes only its own', async () => {
    await run(`touch ${DROP}/unread.txt`, alice);
    await run('systemctl start traced; dpkg --remove traced');
    assert.equal(await run('pgrep --count --uid traced || true'), '0');
    await run(`test ! -e ${EVENTS}; test ! -e /usr/bin/traced; ls ${CONFIG} /var/lib/traced/*.gz`);
    await assertFails(`touch ${DROP}/late.log`, alice, /Permission denied/);

    await run('dpkg --purge traced');
    assert.equal(await run('find /etc /var/lib /usr -name "traced*"'), '');
    await run(`ls ${DROP}/unread.txt`);
  });

  /** Follows a page on a new installation. */
  async function follow(t, page, user, answers) {
    t.after(() => run('dpkg --purge traced'));
    await run(`systemctl reset-failed; dpkg -i ${deb}`);
    await followPage(system, page, user, answers);
  }

  await t.test('the page for a Node service leads to the slow function', async (t) => {
    await follow(t, 'start-node.md', 'nina', {
      'sudo traced find': /TRACE\n.* shop +GET \/report\/:id +\w{16}$/,
      'sudo traced why':
        /^GET \/report\/:id in shop took(?=.* cpu +in countRepeatCustomers, \S*shop\.js:4\b).* wait +for a timer/s,
    });
    await eventually(() => run('test -f /home/nina/opened.pftrace.gz'));
    const opened = await system.fetchSegments(['/home/nina/opened.pftrace.gz']);
    await inPerfetto(t, opened, (trace) => {
      assert.equal(named(trace.slices, 'GET /report/:id').args.path, '/report/7');
      assert.ok(trace.samples().some(({ leaf }) => leaf === 'countRepeatCustomers'));
    });
  });

  await t.test('the page for OpenTelemetry leads to the calls in a row', (t) =>
    follow(t, 'start-opentelemetry.md', 'otto', {
      'sudo traced find': /TRACE\n.* shop +GET\b.* \w{16}$/,
      'sudo traced why': /^GET.* in shop took .* wait +for 12 calls in a row of GET \/stock\/:id/s,
    }),
  );

  await t.test('cmake --install gives a service too', async (t) => {
    cmakeInstall('/usr/local', { destdir: path.join(system.shared, 'staged') });
    await run(`cp -r /mnt/staged/. /; rm -f ${DROP}/*
      systemd-sysusers traced.conf; systemd-tmpfiles --create traced.conf
      systemctl daemon-reload; systemctl enable --now traced; systemctl reload traced`);
    assert.match(await property('ExecStart'), /path=\/usr\/local\/bin\/traced /);
    const segments = await segmentsFrom(async () => {
      await send(batch('local'));
      await run('traced flush');
    });
    await assertEachOnce(t, segments, batch('local'));
  });
});
