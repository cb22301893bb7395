// What the Firefox reader makes of weights, libraries, paired markers and clocks.

import assert from 'node:assert/strict';
import test from 'node:test';
import { inFirefoxProfiler } from './support/firefox-profiler.mjs';
import { dump, statsOf } from './support/formats.mjs';
import { geckoProfile, processedProfile, START_MS } from './support/gecko.mjs';
import { scratchFile } from './support/paths.mjs';

const save = (profile) => scratchFile(JSON.stringify(profile));
const msOf = (us) => (us - START_MS * 1000) / 1000;
const selves = ({ functions }) =>
  functions
    .filter(({ self }) => self)
    .map(({ name, file, line, self }) => `${name} <${file}:${line}> ${self / 1e6}`);

for (const version of [40, 49, 60, 69, 70, 71, 72, 73, 74, 75]) {
  test(`processed version ${version} gives each function its file or library`, async (t) => {
    const file = save(processedProfile(version));
    assert.deepEqual(selves(await statsOf(file)), [
      'liba.so+0x1000 <liba.so:0> 5',
      'libb.so+0x1000 <libb.so:0> 4',
      'parse <libb.so:0> 3',
      'work <app.js:3> 2',
      'main <:0> 1',
    ]);
    if (![70, 71, 75].includes(version)) return;
    await inFirefoxProfiler(t, file, async (viewer) => {
      const [{ threadHandle }] = await viewer.threads();
      const { functions } = await viewer.ask('thread', 'functions', '--thread', threadHandle);
      assert.deepEqual(
        functions
          .sort((a, b) => b.selfSamples - a.selfSamples)
          .map(({ name, library, selfSamples }) => [name, library ?? '', selfSamples]),
        [
          ['0x1000', 'liba.so', 5],
          ['0x1000', 'libb.so', 4],
          ['parse', 'libb.so', 3],
          ['work', '', 2],
          ['main', '', 1],
        ],
      );
    });
  });
}

for (const [layout, times, span] of [
  ['first', { time: [0, 90, 100] }, [0, 101]],
  ['first, late in the run', { timeDeltas: [5000, 90, 10] }, [5000, 101]],
  ['last', { time: [5089, 5099, 5100] }, [5000, 101]],
  ['none', { time: [0, 0, 0] }, [0, 101]],
]) {
  test(`a row of several ticks weighs them all, with the time of: ${layout}`, async () => {
    const profile = processedProfile(75);
    profile.threads[0].samples = { length: 3, stack: [1, 0, 1], weight: [90, 10, 1], ...times };
    const report = await statsOf(save(profile));
    assert.deepEqual(selves(report), ['work <app.js:3> 91', 'main <:0> 10']);
    assert.deepEqual([report.start_ns / 1e6, report.span_ns / 1e6], span);
  });
}

/** Replaces a thread's markers by `[name, start, end, payload]`, where no end is an instant. */
function setMarkers(thread, rows) {
  const intern = (name) => thread.stringTable.push(name) - 1;
  thread.markers.data = rows.map(([name, start, end, data]) => [
    intern(name),
    start,
    end,
    end ? 1 : 0,
    0,
    data,
  ]);
}

async function markersOf(profile) {
  const { events } = await dump(save(profile), '--strict');
  return events
    .filter(({ ph }) => !'MPC'.includes(ph))
    .sort((a, b) => a.ts - b.ts || a.tid - b.tid);
}

test('the rows of a request, and those of a message, are joined', async (t) => {
  const request = (id, status, startTime, endTime) => [
    `Load ${id}`,
    startTime,
    endTime,
    { type: 'Network', id, status: `STATUS_${status}`, startTime, endTime, URI: 'http://a.test/' },
  ];
  const half = (direction, otherPid, messageSeqno, time) => [
    'IPC',
    time,
    0,
    {
      type: 'IPC',
      direction,
      otherPid,
      messageSeqno,
      messageType: 'Ping',
      phase: 'endpoint',
      startTime: time,
      endTime: time,
    },
  ];
  const profile = geckoProfile(34);
  setMarkers(profile.threads[0], [
    request(1, 'START', 1, 2),
    request(2, 'START', 3, 4),
    request(1, 'STOP', 2, 6),
    request(2, 'REDIRECT', 4, 9),
    request(3, 'STOP', 10, 11),
    half('sending', 20, 1, 98),
    half('receiving', 20, 1, 103),
    half('sending', 20, 2, 120),
    half('receiving', 20, 3, 130),
  ]);
  // The child's clock starts 100 ms later.
  setMarkers(profile.processes[0].threads[0], [
    half('receiving', 10, 1, 1),
    half('sending', 10, 1, 2),
  ]);

  const markers = await markersOf(profile);
  assert.deepEqual(
    markers.map(({ tid, name, ts, dur }) => `${tid} ${name} ${msOf(ts)} ${dur / 1000}`),
    [
      '10 Load 1 1 5',
      '10 Load 2 3 6',
      '10 Load 3 10 1',
      '10 IPCOut 98 3',
      '20 IPCIn 98 3',
      '10 IPCIn 102 1',
      '20 IPCOut 102 1',
      '10 IPCOut 120 0',
      '10 IPCIn 130 0',
    ],
  );
  assert.equal(markers[0].args.status, 'STATUS_STOP');
  await inFirefoxProfiler(t, save(profile), async (viewer) => {
    const child = (await viewer.threads()).find(({ tid }) => tid === 20);
    assert.deepEqual(
      (await viewer.markers(child)).map(({ name, duration }) => `${name} ${duration}`),
      ['IPCIn 3', 'IPCOut 1'],
    );
  });
});

test("a marker's stack is an arg", async () => {
  const gecko = geckoProfile(34);
  const stack = { samples: { schema: { time: 0, stack: 1 }, data: [[1, 1]] } };
  setMarkers(gecko.threads[0], [['Reflow', 0.1, 2, { type: 'Paint', stack }]]);
  assert.deepEqual((await markersOf(gecko))[0].args.stack, ['main', 'libxul.so+0x244']);

  const processed = processedProfile(75);
  const data = [{ cause: { time: 1, stack: 1 } }];
  processed.threads[0].markers = { length: 1, name: [0], startTime: [1], phase: [0], data };
  assert.deepEqual((await markersOf(processed))[0].args, { stack: ['main', 'work (app.js:3)'] });
});

test("the DevTools wrapper's samples are put on the clock of its markers", async () => {
  const profile = geckoProfile(20);
  Object.assign(profile, { processes: [], counters: [] });
  profile.threads[0].samples.data = [0, 20, 40].map((time) => [0, time]);
  setMarkers(profile.threads[0], [
    ['Styles', 9002, 9003],
    ['Paint', 9030, 9031],
  ]);
  const firstSample = async (markers) => {
    const { events } = await dump(save({ duration: 41, markers, profile }));
    return msOf(events.find(({ name }) => name === 'Profile').ts);
  };
  assert.equal(await firstSample([{ name: 'Styles', start: 2, end: 3, endStack: null }]), 9000);
  assert.equal(await firstSample([]), 8996, 'the middle of what is possible');
});

test('a process with no valid start is reported, and stays beside the others', async () => {
  for (const startTime of ['soon', 1e300, null, undefined]) {
    for (const pick of [(root) => root, (root) => root.processes[0]]) {
      const profile = geckoProfile(34);
      pick(profile).meta.startTime = startTime;
      const { events, stderr } = await dump(save(profile));
      assert.match(stderr, /"meta.startTime" must be/);
      const [first, second] = events
        .filter(({ name }) => name === 'Reflow')
        .map(({ ts }) => msOf(ts));
      assert.ok(first === second && [1, 101].includes(first), `${first} ${second}`);
    }
  }
  const profile = geckoProfile(34);
  profile.meta.startTime = String(START_MS);
  assert.equal(msOf((await markersOf(profile))[0].ts), 0.25);
});
