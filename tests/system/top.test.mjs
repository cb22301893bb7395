// `traced top`, piped and as tmux shows it.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { traced } from './support/cli.mjs';
import { linesOf, startControlled } from './support/controlled.mjs';
import { X } from './support/events.mjs';
import { eventually } from './support/eventually.mjs';
import { scratchDir, TRACED } from './support/paths.mjs';
import { sample, withSamples } from './support/sampled.mjs';

const HOSTILE = '\x1b]0;owned\x07\x1b[2J\x1b[31mred\r\n\x9b1m';
const SPELLED_OUT = '\\x1b]0;owned\\x07\\x1b[2J\\x1b[31m';

async function startBusy(t) {
  const daemon = await startControlled(t);
  await daemon.send([
    ...Array.from({ length: 100 }, (_, i) => X('request', i * 1e6, (i + 1) * 1000)),
    ...Array.from({ length: 30 }, (_, i) => X(`minor ${i}`, i * 10, 1, { tid: 2 })),
    X(HOSTILE, 0, 900_000, { tid: 3 }),
    X('界'.repeat(50), 0, 800_000, { tid: 4 }),
  ]);
  const stacks = ['main;hot', 'main;hot', 'main;hot', 'main;cold', 'main'];
  await daemon.send(withSamples(stacks.map((stack, i) => sample(stack, i * 1000, { pid: 2 }))));
  return daemon;
}

/** Runs `top` in a terminal of a tmux server of its own. */
function inTerminal(t, daemon, columns, rows, flags = '') {
  const server = ['-u', '-f', '/dev/null', '-S', path.join(scratchDir(), 'tmux')];
  const env = { ...process.env, LC_ALL: 'C.UTF-8' };
  const tmux = (...args) => execFileSync('tmux', [...server, ...args], { encoding: 'utf8', env });
  const top = `trap : INT; echo earlier output; '${TRACED}' top ${flags} --control '${daemon.control}'; echo "status $?"; stty -a; sleep 60`;
  tmux('new-session', '-d', '-x', String(columns), '-y', String(rows), 'sh', '-c', top);
  t.after(() => tmux('kill-server'));
  const screen = (...flags) => tmux('capture-pane', '-p', ...flags);
  const showing = (pattern, ...flags) =>
    eventually(() => {
      const text = screen(...flags);
      assert.match(text, pattern);
      return text;
    });
  return { tmux, showing, format: (name) => tmux('display', '-p', `#{${name}}`).trim() };
}

test('piped, it prints one plain page with the figures of stats', async (t) => {
  const daemon = await startBusy(t);
  const page = await daemon.ask('top');
  assert.match(page, /^\d\d:\d\d:\d\d {2}last .*: 137 events/);
  assert.match(page, /SLICES\n +5\.05 s +100 +50 ms +95 ms +99 ms {2}request\n/);
  assert.match(page, /FUNCTIONS\n +60\.0% +60\.0% {2}hot\n/);
  assert.ok(page.includes(SPELLED_OUT));
  assert.doesNotMatch(page.replaceAll('\n', ''), /\p{Cc}/u);
  assert.doesNotMatch(await daemon.ask('top', '--filter', "name != 'request'"), /request/);

  await daemon.flush();
  const { stdout } = await traced(['stats', daemon.out]);
  assert.match(stdout.toString(), /100 +5\.05 s +5\.05 s +50 ms +95 ms +99 ms +100 ms {2}request/);
});

test('it fills 80 by 24, follows new events, and names stay text', async (t) => {
  const daemon = await startBusy(t);
  const { tmux, showing, format } = inTerminal(t, daemon, 80, 24);
  const screen = await showing(/SOURCE[^]*SLOWEST[^]*BUSIEST[^]*HOTTEST[^]*hot/);
  assert.match(screen, /^\d\d:\d\d:\d\d {2}last/);
  assert.match(screen, /5\.05 s +100 +50 ms +95 ms +99 ms {2}request/);
  assert.match(screen, /\\x1b\]0;owned\\x07/);
  assert.equal(screen.trimEnd().split('\n').length, 24);
  assert.equal(format('history_size'), '0', 'no line has wrapped');
  assert.doesNotMatch(format('pane_title'), /owned/);

  await daemon.send([X('brand new', 0, 7e6, { tid: 9 })]);
  await showing(/SLOWEST SLICES *\n +7 s .*brand new/);

  tmux('send-keys', 'q');
  await showing(/^earlier output\nstatus 0[^]* icanon .* echo /, '-S', '-', '-J');
  assert.equal(format('cursor_flag'), '1');
});

test('it fits any size that the terminal takes, and Ctrl-C ends it', async (t) => {
  const { tmux, showing, format } = inTerminal(t, await startBusy(t), 200, 60);
  await showing(/minor 15/);
  for (const [columns, rows, pattern] of [
    [40, 10, /^\d\d:[^]* 5\.05 s {2}request/],
    [60, 5, /^\d\d:[^]*900 ms +1 +900 ms {2}\\x1b/],
    [3, 1, /^\d\d:\n$/],
  ]) {
    tmux('resize-window', '-x', String(columns), '-y', String(rows));
    assert.ok(linesOf(await showing(pattern)).length <= rows);
  }
  tmux('resize-window', '-x', '80', '-y', '40');
  tmux('send-keys', 'C-c');
  await eventually(() => assert.equal(format('cursor_flag'), '1'));
});

test('a shorter page leaves nothing of the last, and the screen is never blanked', async (t) => {
  const daemon = await startControlled(t);
  const { tmux, showing } = inTerminal(t, daemon, 80, 24, '--last 2s');
  const written = path.join(scratchDir(), 'written');
  tmux('pipe-pane', `cat > '${written}'`);
  await daemon.send([X('passing', 0, 5)]);
  await showing(/passing/);
  await showing(/^[^\n]* 0 events, 0\.0\/s; [^\n]*q quits\n\n.*SOURCE *\n.*\n+$/);

  const pages = fs.readFileSync(written, 'utf8').split('\x1b[H').slice(1);
  assert.ok(pages.length >= 2);
  for (const page of pages) assert.match(page, /^\d\d:/);
});

test('it says so when the daemon stops', async (t) => {
  const daemon = await startControlled(t);
  const { showing } = inTerminal(t, daemon, 120, 40);
  await showing(/Nothing has arrived yet/);
  await daemon.stop();
  await showing(/^earlier output\ntraced: error: [^]*status 1/);
});
