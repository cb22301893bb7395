// A protobuf trace of Chromium's start, recorded on first use and then kept in the build directory.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { ROOT, scratchDir, scratchFile } from './paths.mjs';
import { Child, until } from './process.mjs';

const KEPT = path.join(ROOT, 'build/recordings/1/chromium.pftrace');
const PAGE = '<script>performance.mark("a"); performance.measure("é", "a")</script>text';

// The browser must reach nothing: it can resolve no host, and gets an empty network namespace
// where the system offers one.
const OFFLINE = ['unshare', '--map-current-user', '--net'];
const FLAGS = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-sync',
  '--disable-background-networking',
  '--disable-component-update',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND',
  '--remote-debugging-port=0',
  '--trace-startup=toplevel,blink.user_timing,loading,navigation',
  '--trace-startup-format=proto',
  '--trace-startup-duration=2',
];

export async function chromiumTrace() {
  if (fs.existsSync(KEPT)) return KEPT;
  const dir = scratchDir();
  const file = path.join(dir, 'trace');
  const canUnshare = spawnSync(OFFLINE[0], [...OFFLINE.slice(1), 'true']).status === 0;
  const [command, ...args] = [
    ...(canUnshare ? OFFLINE : []),
    'chromium',
    ...FLAGS,
    ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
    `--user-data-dir=${dir}/profile`,
    `--trace-startup-file=${file}`,
    `file://${scratchFile(PAGE, 'page.html')}`,
  ];
  const browser = new Child(command, args);
  try {
    // Chromium renames the trace into place when it is complete, and keeps running.
    await until(
      () => fs.statSync(file, { throwIfNoEntry: false })?.size > 0,
      () => `Chromium's trace:\n${browser.stderr}`,
    );
  } finally {
    browser.process.kill();
    await browser.ended;
  }
  fs.mkdirSync(path.dirname(KEPT), { recursive: true });
  fs.copyFileSync(file, `${KEPT}.part`);
  fs.renameSync(`${KEPT}.part`, KEPT);
  return KEPT;
}
