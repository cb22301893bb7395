// Follows a start-to-finish page of docs/ in a booted system, as its reader would.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { eventually } from './eventually.mjs';
import { ROOT } from './paths.mjs';

/** The packages that the pages expect the reader to have, besides Node. */
export const READER_PACKAGES = ['sudo', 'curl'];

function codeBlocks(page) {
  const text = fs.readFileSync(path.join(ROOT, 'docs', page), 'utf8');
  return Array.from(text.matchAll(/^```(\w+)\n(.*?)^```$/gms), ([, kind, code]) => ({
    kind,
    code,
  }));
}

/** The system has no network, so `npm install` links the checkout's copies of those versions. */
const NPM = `#!/bin/sh -e
test "$1" = install; shift
for spec; do grep -q '"version": "'"\${spec##*@}"'"' "/srv/node_modules/\${spec%@*}/package.json"; done
ln -s /srv/node_modules
`;

/** Fetches the trace as Perfetto's page would, and leaves it in `opened.pftrace.gz`. */
const BROWSER = `#!/bin/sh -e
url=$(node -p 'new URLSearchParams(process.argv[1].split("?")[1]).get("url")' "$1")
curl -sSf -H 'Origin: https://ui.perfetto.dev' -o fetched "$url"
gzip <fetched >fetched.gz; mv fetched.gz opened.pftrace.gz
`;

/**
 * Makes `user`, who has sudo and nothing else, and runs every code block of `page` as that user.
 * `answers` has a pattern for each command whose output the page shows. Both the output on the
 * page and the real one must match it.
 */
export async function followPage(system, page, user, answers) {
  await system.run(`useradd -m ${user}; echo '${user} ALL=NOPASSWD: ALL' >/etc/sudoers.d/${user}`);
  for (const [name, input] of Object.entries({ npm: NPM, 'xdg-open': BROWSER })) {
    await system.run(`cat >/usr/local/bin/${name}; chmod 755 /usr/local/bin/${name}`, { input });
  }
  // Each block gets a new login, with the groups that the user has by then.
  const login = `runuser --login ${user} --command 'bash -e'`;
  const type = (input) => system.run(login, { input });
  const asked = [];

  for (const { kind, code } of codeBlocks(page)) {
    if (kind === 'js') {
      await system.run(`cat >/home/${user}/shop.js`, { user, input: code });
    } else if (kind === 'console') {
      const [, command, shown] = /^\$ (.*?)\n(.*)/s.exec(code);
      assert.match(shown.trim(), answers[command], `what ${page} shows`);
      await eventually(async () => assert.match(await type(command), answers[command]));
      asked.push(command);
    } else if (/^node .*shop\.js$/m.test(code)) {
      // The first terminal, which the service keeps until Ctrl-C.
      await system.run('cat >/root/terminal', { input: code });
      await system.run(`systemd-run --unit=${user} -p StandardInput=file:/root/terminal -p KillSignal=INT \\
        setpriv --reuid=${user} --regid=${user} --init-groups --reset-env bash -ec 'cd; exec bash -e'`);
      await eventually(async () =>
        assert.match(await system.run(`journalctl --unit=${user}`), /listening on port/),
      );
    } else {
      await type(code);
    }
  }
  await system.run(`systemctl stop ${user}`);
  assert.deepEqual(asked, Object.keys(answers));
}
