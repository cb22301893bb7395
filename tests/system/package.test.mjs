// What the package and `cmake --install` hold, and that it works away from the checkout.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { assertEachOnce } from './support/assertions.mjs';
import { outputsAt } from './support/cli.mjs';
import { linesOf } from './support/controlled.mjs';
import { ndjson, numbered } from './support/events.mjs';
import {
  cmakeInstall,
  debDependencies,
  debField,
  findDeb,
  outputOf,
  unlessInstalled,
} from './support/installed.mjs';
import { ROOT, scratchDir, TRACED } from './support/paths.mjs';
import { Child, until } from './support/process.mjs';

const onDebian = { skip: unlessInstalled('dpkg-shlibdeps') };

function unpacked() {
  const dir = scratchDir();
  outputOf('dpkg-deb', ['--extract', findDeb(), dir]);
  return dir;
}

function installed(options) {
  const prefix = scratchDir();
  cmakeInstall(prefix, options);
  return prefix;
}

/** Each command, with the long options that its help lists. */
function commandsInHelp() {
  const listed = (args, pattern) =>
    Array.from(outputOf(TRACED, args).matchAll(pattern), (match) => match[1]);
  const commands = listed(['--help'], /^ {2}([a-z]+) +[A-Z]/gm);
  assert.ok(commands.includes('run') && commands.includes('reload'));
  return commands.map((name) => [name, listed([name, '--help'], /^ +(?:-\w, )?(--[\w-]+)/gm)]);
}

/** Runs a daemon, sends to it and flushes it, all with the executable under `prefix`. */
async function assertCollects(t, prefix) {
  const traced = path.join(prefix, 'bin/traced');
  const options = { cwd: scratchDir(), env: { XDG_RUNTIME_DIR: scratchDir() } };
  const daemon = new Child(traced, ['run'], options);
  t.after(() => daemon.kill());
  await until(
    () => daemon.stderr.includes('listening on'),
    () => daemon.stderr,
  );
  const events = numbered('n', 100);
  outputOf(traced, ['send'], { ...options, input: ndjson(events) });
  const file = linesOf(outputOf(traced, ['flush'], options)).find((f) => f.endsWith('.pftrace'));
  await assertEachOnce(t, [outputsAt(file.slice(0, -'.pftrace'.length))], events);
}

test('the package depends on every library that it links', onDebian, () => {
  const headers = outputOf('objdump', ['-p', path.join(unpacked(), 'usr/bin/traced')]);
  const libraries = Array.from(headers.matchAll(/NEEDED +(\S+)/g), (match) => match[1]);
  const packages = debDependencies().filter((name) => name !== 'systemd');
  const provided = linesOf(outputOf('dpkg-query', ['--listfiles', ...packages]));
  assert.ok(libraries.includes('libuv.so.1'));
  for (const library of libraries) {
    assert.ok(
      provided.some((file) => path.basename(file) === library),
      library,
    );
  }
});

test('the package declares its version, its conffile and its conflict', onDebian, () => {
  assert.equal(`traced ${debField('Version')}\n`, outputOf(TRACED, ['--version']));
  assert.equal(debField('Conflicts'), 'perfetto');
  const conffiles = outputOf('dpkg-deb', ['--info', findDeb(), 'conffiles']);
  assert.deepEqual(linesOf(conffiles), ['/etc/traced/traced.json']);
});

test("the package's files are root's, and libtraced is not among them", onDebian, () => {
  for (const line of linesOf(outputOf('dpkg-deb', ['--contents', findDeb()]))) {
    assert.match(line, /^([d-]rwxr-xr-x|-rw-r--r--) root\/root .* \.\/(etc|usr)\//);
    assert.doesNotMatch(line, /libtraced|\.h$/);
  }
});

test("the package's executable collects traces", onDebian, (t) =>
  assertCollects(t, path.join(unpacked(), 'usr')),
);

test("the package's executable carries the Node client for record", onDebian, () => {
  const traced = path.join(unpacked(), 'usr/bin/traced');
  const script = `const server = http.createServer((_, response) => response.end());
    server.listen(0, '127.0.0.1', () =>
      http.get('http://127.0.0.1:' + server.address().port, { agent: false }, (answer) =>
        answer.resume().on('end', () => server.close())));
    console.log(Object.keys(require.cache).find((file) => file.endsWith('register.js')));`;
  const options = { cwd: scratchDir() };
  const loaded = outputOf(
    traced,
    ['record', '-o', 'out.pftrace', '--', 'node', '-e', script],
    options,
  );
  assert.match(loaded, /\/traced-node-\w+\/node_modules\/traced-client\/register\.js\n$/);
  assert.match(outputOf(traced, ['find', 'out.pftrace'], options), / GET \/ /);
});

test("npm installs the package's Node client into a project", onDebian, () => {
  const client = path.join(unpacked(), 'usr/share/nodejs/traced-client');
  const options = { cwd: scratchDir(), env: { ...process.env, npm_config_cache: scratchDir() } };
  const npm = (...args) => outputOf('npm', ['--offline', '--no-update-notifier', ...args], options);
  fs.writeFileSync(path.join(options.cwd, 'package.json'), '{}');
  npm('install', '--no-audit', npm('pack', client).trim());
  fs.rmSync(client, { recursive: true });
  const script = `require('traced-client').span('sum', () => 1 + 2)`;
  assert.equal(outputOf('node', ['-r', 'traced-client/register', '-p', script], options), '3\n');
});

test('cmake --install stays under its prefix, and keeps an edited configuration', async (t) => {
  const destdir = scratchDir();
  cmakeInstall('/opt/traced', { destdir });
  assert.deepEqual(fs.readdirSync(destdir), ['opt']);

  const prefix = path.join(destdir, 'opt/traced');
  const unit = fs.readFileSync(path.join(prefix, 'lib/systemd/system/traced.service'), 'utf8');
  const [, program, config] = /^ExecStart=(\S+) run -c (\S+)$/m.exec(unit);
  outputOf(destdir + program, ['check', destdir + config]);

  fs.writeFileSync(destdir + config, '{}');
  cmakeInstall('/opt/traced', { destdir });
  assert.equal(fs.readFileSync(destdir + config, 'utf8'), '{}');
  await assertCollects(t, prefix);
});

test('the man page has every command and option', { skip: unlessInstalled('groff') }, () => {
  const file = path.join(installed(), 'share/man/man1/traced.1.gz');
  const page = outputOf('sh', ['-c', 'zcat "$0" | groff -man -ww -Tascii -P-cbou 2>&1', file]);
  assert.doesNotMatch(page, /troff:|@[A-Z]+@/);
  const sections = page.split(/^ {3}traced /m);
  for (const [command, options] of commandsInHelp()) {
    const section = sections.find((text) => text.startsWith(`${command} `));
    assert.ok(section, command);
    for (const option of options.filter((name) => name !== '--help')) {
      assert.match(section, new RegExp(`^ {7}(-\\w, )?${option}\\b`, 'm'));
    }
  }
});

// Each script prints the choices for the command line that follows the completion file.
const SHELLS = {
  bash: {
    file: 'share/bash-completion/completions/traced',
    script: `source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
      $(complete -p traced | grep -o '_traced') "$1" "\${@: -1}"; printf '%s\\n' "\${COMPREPLY[@]}"`,
  },
  zsh: {
    file: 'share/zsh/vendor-completions/_traced',
    script: `words=("$@"); CURRENT=$#; PREFIX=$words[-1]
      _describe() { print -l -- \${\${(P)2}%%:*} }; _files() { :; }; source $0`,
  },
};

for (const [shell, { file, script }] of Object.entries(SHELLS)) {
  test(`${shell} completes every command and option`, { skip: unlessInstalled(shell) }, () => {
    const completion = path.join(installed(), file);
    const choices = (...words) =>
      linesOf(outputOf(shell, ['-c', script, completion, TRACED, ...words]));
    const commands = new Map(commandsInHelp());
    assert.deepEqual(choices(''), [...commands.keys()]);
    for (const [command, options] of commands) assert.deepEqual(choices(command, '--'), options);
    assert.deepEqual(choices('convert', ''), [], 'file names are left to the shell');
  });
}

const slow = !process.env.TRACED_TEST_CLONE && 'a whole build: set TRACED_TEST_CLONE=1';

test('a fresh clone builds, installs and collects traces', { skip: slow }, async (t) => {
  const clone = scratchDir();
  outputOf('git', ['clone', `file://${ROOT}`, clone]);
  assert.match(outputOf(path.join(clone, 'dev'), ['package']), /build\/traced_.*\.deb\n$/);
  const prefix = installed({ build: path.join(clone, 'build') });
  fs.rmSync(clone, { recursive: true });
  await assertCollects(t, prefix);
});
