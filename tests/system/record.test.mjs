// `traced record`: what it captures, and that the command cannot tell it from a shell.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { outputsAt, traced } from './support/cli.mjs';
import { NODES } from './support/node.mjs';
import { asUser, NEEDS_OTHER_USER, publicDir } from './support/other-user.mjs';
import { ROOT, scratchDir, scratchFile, TRACED } from './support/paths.mjs';
import { inPerfetto } from './support/perfetto.mjs';
import { Child, until } from './support/process.mjs';
import { readSpeedscope } from './support/speedscope.mjs';

const PROGRAM = path.join(ROOT, 'tests/system/workloads/recorded.cjs');
const SPIN_US = 120_000;
const FILES = ['out.pftrace', 'out.speedscope.json'];
const HELLO = `echo '{"name":"hello","dur":1500}' | '${TRACED}' send >/dev/null 2>&1`;

/** Starts a recording in both formats. `wrap` may put another program in front of it. */
function start(command, { flags = [], env = {}, wrap = (words) => words } = {}) {
  const [cwd, tmp] = [scratchDir(), scratchDir()];
  const outputs = FILES.flatMap((file) => ['-o', file]);
  const [program, ...args] = wrap([TRACED, 'record', ...outputs, ...flags, '--', ...command]);
  const child = new Child(program, args, { cwd, env: { TMPDIR: tmp, ...env } });
  let stdout = '';
  child.process.stdout.on('data', (chunk) => (stdout += chunk));
  return Object.assign(child, outputsAt(path.join(cwd, 'out')), {
    tmp,
    says: (text) =>
      until(
        () => stdout.includes(text),
        () => `"${text}" in ${stdout}${child.stderr}`,
      ),
    left: () => [cwd, tmp].flatMap((dir) => fs.readdirSync(dir)).sort(),
  });
}

/** Records a command to its end, which must leave the two files and nothing else. */
async function record(command, { input = undefined, ...options } = {}) {
  const recording = start(command, options);
  recording.process.stdin.end(input);
  const { stdout } = await recording.ended;
  assert.deepEqual(recording.left(), FILES, recording.stderr);
  return Object.assign(recording, { stdout });
}

/** The microseconds that speedscope shows in a function. */
async function timeIn(recording, name) {
  const profiles = (await readSpeedscope(recording)).ofKind('samples');
  return profiles.reduce((sum, { weights }) => sum + (weights.get(name)?.total ?? 0), 0);
}

// A busy machine leaves gaps between samples.
async function assertSpun(recording, name) {
  const us = await timeIn(recording, name);
  assert.ok(us > SPIN_US / 8, `${name} has ${us} µs`);
}

/** An executable that runs the program. */
function scriptFor(interpreter) {
  const file = scratchFile(`#!${interpreter}\nrequire(${JSON.stringify(PROGRAM)});\n`);
  fs.chmodSync(file, 0o700);
  return file;
}

const sliceNames = async (recording) => (await readSpeedscope(recording)).slices.map((s) => s.name);

for (const { file, version } of NODES) {
  const env = { PATH: `${path.dirname(file)}:${process.env.PATH}` };
  // Behind `env`, the recorder cannot add flags.
  const ways = { 'from PATH': ['node'], 'by a hidden path': ['env', file] };

  for (const [way, node] of Object.entries(ways)) {
    test(`Node ${version} ${way} is profiled with its workers and children`, async (t) => {
      const recording = await record([...node, PROGRAM, 'family'], { env });
      assert.deepEqual([recording.status, recording.stderr], [0, '']);
      assert.equal(String(recording.stdout), '[]\n', 'its execArgv');
      const names = ['inMain', 'inWorker', 'inFork', 'inExecFile', 'inShell'];
      for (const name of names) await assertSpun(recording, name);

      await inPerfetto(t, recording, (trace) => {
        const samples = trace.samples();
        const firsts = names.map((name) => samples.find(({ leaf }) => leaf === name));
        assert.equal(new Set(firsts.map(({ pid }) => pid)).size, 4);
        assert.equal(new Set(firsts.map(({ tid }) => tid)).size, 5);
        assert.equal(firsts[0].pid, firsts[1].pid);
        for (const sample of firsts) assert.equal(sample.process, 'recorded');
        for (let i = 1; i < names.length; i++) assert.ok(firsts[i - 1].ts < firsts[i].ts, names[i]);
      });
    });
  }
}

for (const [way, command] of Object.entries({
  'with --prof': [process.execPath, PROGRAM, 'spans'],
  'through the inspector': ['env', process.execPath, PROGRAM, 'spans'],
  'by the program itself': ['env', process.execPath, PROGRAM, 'spans', 'profile'],
})) {
  test(`samples taken ${way} lie in their spans, once`, async (t) => {
    const recording = await record(command);
    await inPerfetto(t, recording, (trace) => {
      const slack = 20_000_000n;
      const samples = trace.samples();
      for (const [name, leaf] of Object.entries({ first: 'inFirst', second: 'inSecond' })) {
        const span = trace.slices.find((slice) => slice.name === name);
        const own = samples.filter((sample) => sample.leaf === leaf);
        assert.ok(
          own.length > 10 && own.length < Number(span.dur) / 0.8e6,
          `${own.length} samples`,
        );
        const gaps = own.slice(1).map(({ ts }, i) => ts - own[i].ts);
        assert.ok(gaps.filter((ns) => ns < 3e6).length > 10, 'they are about 1 ms apart');
        for (const { pid, tid, ts } of own) {
          assert.deepEqual([pid, tid], [span.pid, span.tid]);
          assert.ok(ts > span.ts - slack && ts < span.ts + span.dur + slack);
        }
      }
    });
  });
}

test("a service's requests are recorded once, also if it loads the client itself", async (t) => {
  const client = path.join(scratchDir(), 'client');
  fs.cpSync(path.join(ROOT, 'clients/node'), client, { recursive: true });
  const source = `if (process.argv[2]) require(process.argv[2]).traceHttp();
    console.log(Object.keys(process.env).filter((name) => name.startsWith('TRACED_S')).join());
    const server = require('node:http').createServer((_, response) => response.end());
    server.listen(0, '127.0.0.1', async () => {
      await fetch('http://127.0.0.1:' + server.address().port + '/orders');
      server.close();
      server.closeAllConnections();
    });`;
  for (const args of [[], [client]]) {
    const command = ['node', scratchFile(source, 'main.cjs'), ...args];
    const recording = await record(command, { env: { OTEL_SERVICE_NAME: 'shop' } });
    assert.equal(String(recording.stdout), 'TRACED_SOCKET\n', 'its environment');
    await inPerfetto(t, recording, ({ slices }) => {
      const spans = slices.filter(({ name }) => name.startsWith('GET'));
      assert.deepEqual(
        spans.map(({ process, name, args }) => `${process} ${name} ${args.span_kind}`).sort(),
        ['shop GET /orders client', 'shop GET /orders server'],
      );
    });
  }
});

test('Node is profiled behind npm, a shell and both kinds of #! line', async () => {
  const scripts = { test: `node '${PROGRAM}' spin byNpm` };
  const project = path.dirname(scratchFile(JSON.stringify({ scripts }), 'package.json'));
  const [found, fixed] = ['/usr/bin/env node', process.execPath].map(scriptFor);
  const npm = `npm --offline --no-update-notifier --logs-max=0 --prefix '${project}' test`;
  const script = `${npm} && '${found}' spin byEnv && '${fixed}' spin byPath`;
  const recording = await record(['sh', '-c', script], {
    env: { NODE_DISABLE_COMPILE_CACHE: '1' },
  });
  assert.equal(recording.status, 0, recording.stderr);
  for (const name of ['byNpm', 'byEnv', 'byPath']) await assertSpun(recording, name);
});

test("the user's NODE_OPTIONS still apply", async () => {
  const env = { NODE_OPTIONS: `--require ${scratchFile('console.log("mine")', 'mine.cjs')}` };
  const recording = await record(['node', PROGRAM, 'spin', 'work'], { env });
  assert.equal(String(recording.stdout), 'mine\n');
  await assertSpun(recording, 'work');
});

test('a Node with --cpu-prof gets both profiles', async () => {
  const dir = scratchDir();
  const flags = ['--cpu-prof', `--cpu-prof-dir=${dir}`];
  await assertSpun(await record(['node', ...flags, PROGRAM, 'spin', 'work']), 'work');
  assert.match(fs.readdirSync(dir).join(), /^CPU.*cpuprofile$/);
});

test('the profile outlasts process.exit() and an uncaught error', async () => {
  for (const node of [['node'], ['env', process.execPath]]) {
    for (const [act, status] of Object.entries({ exit: 7, throw: 1 })) {
      const recording = await record([...node, PROGRAM, act]);
      assert.equal(recording.status, status);
      await assertSpun(recording, 'last');
    }
  }
});

test('a signal to the recorder ends a busy command, then itself, and keeps the profile', async () => {
  for (const [signal, ...command] of [
    ['SIGINT', 'node', PROGRAM],
    ['SIGTERM', scriptFor(process.execPath)],
    ['SIGHUP', scriptFor('/usr/bin/env node')],
  ]) {
    const recording = start([...command, 'hang']);
    await recording.says('ready');
    recording.process.kill(signal);
    assert.equal((await recording.ended).status, signal);
    assert.deepEqual(recording.left(), FILES);
    await assertSpun(recording, 'last');
  }
});

test('a signal to the recorder or to its group arrives once', async () => {
  for (const sign of [1, -1]) {
    const wrap = (words) => ['setsid', ...words];
    const recording = start(['node', PROGRAM, 'count', 'SIGUSR2'], { wrap });
    await recording.says('ready');
    // A copy that followed the group's signal closely would merge with it, unseen.
    if (sign < 0) recording.process.kill('SIGSTOP');
    process.kill(sign * recording.process.pid, 'SIGUSR2');
    await recording.says('got 1');
    recording.process.kill('SIGCONT');
    recording.process.kill('SIGTERM');
    assert.equal((await recording.ended).status, 1);
  }
});

test('Ctrl-C at a terminal arrives once', async () => {
  const quoted = (words) => words.map((word) => `'${word}'`).join(' ');
  const wrap = (words) => ['script', '-qec', `exec ${quoted(words)}`, '/dev/null'];
  const recording = start(['node', PROGRAM, 'count', 'SIGINT'], { wrap });
  await recording.says('ready');
  for (let presses = 1; presses <= 20; presses++) {
    recording.process.stdin.write('\x03');
    await recording.says(`got ${presses}`);
    await sleep(5);
  }
  recording.process.stdin.write('\n');
  assert.equal((await recording.ended).status, 20);
  assert.deepEqual(recording.left(), FILES);
});

test('a killed recorder takes the command and its directory with it', async () => {
  const recording = start(['node', PROGRAM, 'hang']);
  await recording.says('ready');
  // This waits for all that hold its streams, as the command does.
  await recording.kill();
  await until(
    () => !recording.left().length,
    () => `${recording.left()} to go`,
  );
});

test('what a killed command sent is kept', async () => {
  const recording = await record(['sh', '-c', `${HELLO}; kill -KILL $$`]);
  assert.equal(recording.status, 'SIGKILL');
  assert.deepEqual(await sliceNames(recording), ['hello']);
});

test('a process that outlives the command can still start Node', async () => {
  const dir = scratchDir();
  const late = `until [ -e ${dir}/go ]; do sleep 0.02; done; node -p 6*7 >${dir}/answer`;
  const recording = start(['sh', '-c', `(${late}) >/dev/null 2>&1 & ${HELLO}`]);
  try {
    assert.equal((await recording.ended).status, 0);
  } finally {
    fs.writeFileSync(`${dir}/go`, '');
  }
  assert.match(recording.stderr, /left processes running/);
  await until(
    () => recording.left().length === FILES.length,
    () => `only the outputs among ${recording.left()}`,
  );
  assert.equal(fs.readFileSync(`${dir}/answer`, 'utf8'), '42\n');
});

test('streams and the exit status pass through', async () => {
  const input = Buffer.from(Array.from({ length: 300_000 }, (_, i) => i % 251));
  const recording = await record(['sh', '-c', `${HELLO}; cat; echo oops >&2; exit 42`], { input });
  assert.deepEqual([recording.status, recording.stderr], [42, 'oops\n']);
  assert.ok(recording.stdout.equals(input));
});

test('the command gets no descriptor, signal mask or ignored signal of ours', async () => {
  for (const command of [
    ['ls', '/proc/self/fd'],
    ['grep', '^Sig[BI]', '/proc/self/status'],
  ]) {
    const plain = await new Child(command[0], command.slice(1)).ended;
    assert.equal(String((await record(command)).stdout), String(plain.stdout));
  }
});

test('with -o - the trace has standard output to itself', async () => {
  const args = ['record', '-o', '-', '--to', 'ndjson', '--', 'sh', '-c', `${HELLO}; echo chatter`];
  const { stdout, stderr } = await traced(args);
  const events = String(stdout).trim().split('\n').map(JSON.parse);
  assert.equal(events.find(({ name }) => name === 'hello').dur, 1500);
  assert.equal(stderr, 'chatter\n');
});

test('--filter applies, and bad input is reported', async () => {
  const input = '{"name":"long","dur":5000}\n{"name":"short","dur":5}\n{"name":oops}\n';
  const recording = await record([TRACED, 'send'], { input, flags: ['--filter', 'dur > 1ms'] });
  assert.deepEqual(await sliceNames(recording), ['long']);
  assert.match(recording.stderr, /traced: 1 event rejected/);
});

test('--tree keeps a span with its samples, and no others', async () => {
  const flags = ['--tree', "name == 'second'"];
  const recording = await record(['node', PROGRAM, 'spans'], { flags });
  assert.deepEqual(await sliceNames(recording), ['second']);
  await assertSpun(recording, 'inSecond');
  assert.equal(await timeIn(recording, 'inFirst'), 0);
});

test('credentials are redacted, and the rules of -c apply', async (t) => {
  const config = scratchFile(JSON.stringify({ rules: [{ rename: 'login', to: 'sign in' }] }));
  const input = '{"name":"login","dur":5,"args":{"password":"hunter2"}}\n';
  const recording = await record([TRACED, 'send'], { input, flags: ['-c', config] });
  await inPerfetto(t, recording, ({ slices: [{ name, args }] }) => {
    assert.deepEqual([name, args], ['sign in', { password: '[redacted]' }]);
  });
});

test('a command that sends nothing gives a warning and an empty trace', async (t) => {
  const recording = await record(['true']);
  assert.equal(recording.status, 0);
  assert.match(recording.stderr, /sent no valid event/);
  await inPerfetto(t, recording, (trace) => assert.deepEqual(trace.slices, []));
});

test('a command that cannot run gives 127 or 126, and no file', async () => {
  for (const [program, status] of Object.entries({ 'no-such': 127, [scratchFile('')]: 126 })) {
    const recording = start([program]);
    assert.equal((await recording.ended).status, status);
    assert.match(recording.stderr, /^traced: error: cannot run /);
    assert.deepEqual(recording.left(), []);
  }
});

test('a mistake in the options is found before the command runs', async () => {
  for (const [flags, status, message] of [
    [['-o', 'missing/out.pftrace'], 1, /cannot write missing/],
    [['-o', 'out.txt'], 2, /cannot tell the format/],
    [['--filter', 'dur >'], 2, /--help/],
  ]) {
    const recording = start(['touch', 'ran'], { flags });
    assert.equal((await recording.ended).status, status);
    assert.match(recording.stderr, message);
    assert.deepEqual(recording.left(), []);
  }
  assert.equal((await traced(['record', '-o', 'out.pftrace'])).status, 2);
});

test('a TMPDIR that would not do for a socket or PATH is passed over', async () => {
  const TMPDIR = path.join(scratchDir(), `a b:%p${'x'.repeat(100)}`);
  fs.mkdirSync(TMPDIR);
  await assertSpun(await record(['node', PROGRAM, 'spin', 'work'], { env: { TMPDIR } }), 'work');
});

test('a long recording is whole, in bounded memory', async () => {
  const COUNT = 1_500_000;
  const events = `seq -f '{"name":"step","ts":%.0f0,"dur":5}' ${COUNT}`;
  const mark = (ph, ts) => `echo '{"name":"all","ph":"${ph}","ts":${ts}}'`;
  const send = `{ ${mark('B', 0)}; ${events}; ${mark('E', 10 * COUNT + 10)}; } | '${TRACED}' send`;
  const file = path.join(scratchDir(), 'long.pftrace');
  // The greatest resident size among all of its processes.
  const measure = `import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`;
  const args = ['-c', measure, TRACED, 'record', '-o', file, '--', 'sh', '-c', send];
  const { stdout, stderr } = await new Child('python3', args).ended;
  assert.ok(parseInt(stdout, 10) / 1024 < 64, `${stdout} KiB; ${stderr}`);

  const stats = JSON.parse((await traced(['stats', '--json', file])).stdout);
  assert.deepEqual(
    stats.spans.map(({ name, count }) => [name, count]),
    [
      ['all', 1],
      ['step', COUNT],
    ],
  );
});

test('a Node of another user runs, and cannot reach the recording', NEEDS_OTHER_USER, async (t) => {
  const file = path.join(publicDir(t), 'main.cjs');
  const source = `
    const { execFileSync, spawn } = require('node:child_process');
    const { Worker } = require('node:worker_threads');
    const fs = require('node:fs');
    if (process.argv[2] === 'spawn') {
      spawn(process.execPath, [__filename], { uid: 4242, stdio: 'inherit' });
    } else {
      if (process.argv[2]) process[process.argv[2]](4242);
      try {
        fs.statSync(process.env.TRACED_SOCKET);
      } catch ({ code }) {
        const child = execFileSync(process.execPath, ['-p', '6 * 7']);
        new Worker('', { eval: true }).on('exit', () => console.log(code, Number(child)));
      }
    }`;
  fs.writeFileSync(file, source, { mode: 0o644 });
  const user = asUser(4242).join(' ');
  const ways = [
    `${user} node ${file}`,
    `${user} '${process.execPath}' ${file}`,
    `${user} sh -c 'node ${file}'`,
    ...['spawn', 'setuid'].map((way) => `node ${file} ${way}`),
  ];
  const shared = `\${NODE_OPTIONS#--require=}`;
  const dir = `dir=${shared}; dir=\${dir%/node_modules/*}`;
  const list = `${dir}; find $dir -printf '%m\\n' | uniq; ls $dir $dir/node_modules | grep '^[a-z]'; echo $dir >&2`;
  const wrap = (words) => ['sh', '-c', 'umask 077; exec "$@"', 'sh', ...words];
  const script = `cd /; ${ways.join(' && ')} && { ${list}; }`;
  const recording = await record(['sh', '-c', script], { wrap });
  assert.equal(
    String(recording.stdout).slice(0, 1000),
    `${'EACCES 42\n'.repeat(ways.length)}755\nbin\nnode_modules\ntraced-client\ntraced-record\n`,
    recording.stderr,
  );
  assert.match(recording.stderr, /^\/.*\n$/);
  assert.ok(!fs.existsSync(recording.stderr.trim()));
});

for (const { file, version } of NODES) {
  const flag = parseInt(version.slice(1), 10) < 22 ? '--experimental-permission' : '--permission';
  const skip = parseInt(version.slice(1), 10) < 20 && 'it has no permission model';

  test(`Node ${version} runs with ${flag}, and gains no permission`, { skip }, async () => {
    const env = { PATH: `${path.dirname(file)}:${process.env.PATH}`, NODE_NO_WARNINGS: '1' };
    const code = `require(${JSON.stringify(path.join(ROOT, 'clients/node'))}).instant('ran');
      console.log(process.permission.has('fs.read', process.env.TRACED_SOCKET));`;
    const main = scratchFile(code, 'main.cjs');
    const args = [flag, `--allow-fs-read=${ROOT}*`, `--allow-fs-read=${main}`, main];
    const quoted = args.map((word) => `'${word}'`).join(' ');
    const parent = `const { execFileSync, execSync, spawn } = require('node:child_process');
      const [args, options] = [${JSON.stringify(args)}, { stdio: 'inherit' }];
      execFileSync(process.execPath, args, options);
      execSync(${JSON.stringify(`'${file}' ${quoted}`)}, options);
      spawn(process.execPath, args, options);`;
    for (const [count, ...command] of [
      [1, 'node', ...args],
      [1, 'env', file, ...args],
      [1, 'sh', scratchFile(`'${file}' ${quoted}`, 'run.sh')],
      [1, 'sh', '-c', `. ${scratchFile(`node ${quoted}`)}`],
      [3, 'node', scratchFile(parent, 'parent.cjs')],
    ]) {
      const recording = await record(command, { env });
      assert.deepEqual(
        [recording.status, String(recording.stdout)],
        [0, 'false\n'.repeat(count)],
        `${command}: ${recording.stderr}`,
      );
    }
  });
}

test('a Node that spawnSync starts keeps its profile when it is killed', async () => {
  const child = scratchFile(`process.argv[2] = 'spin'; process.argv[3] = 'work';
    require(${JSON.stringify(PROGRAM)});
    process.kill(process.pid, 'SIGKILL');`);
  const parent = `child_process.spawnSync(process.execPath, [${JSON.stringify(child)}])`;
  await assertSpun(await record(['node', '-e', parent]), 'work');
});
