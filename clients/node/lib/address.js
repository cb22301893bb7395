// Finds the daemon.
'use strict';

const fs = require('node:fs');
const { variable } = require('./environment.js');

const SYSTEM_SOCKET = '/run/traced/events.sock';

function ownSocket() {
  const uid = process.geteuid?.();
  const runtimeDir = process.env.XDG_RUNTIME_DIR;
  const dir = runtimeDir?.startsWith('/') ? `${runtimeDir}/traced` : `/tmp/traced-${uid}`;
  const path = `${dir}/events.sock`;
  try {
    // Anyone can make a directory of that name in /tmp, and would then be sent our events.
    const status = fs.lstatSync(dir);
    return status.isDirectory() && status.uid === uid && fs.existsSync(path) ? path : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {string | undefined} configured
 * @returns {{ path: string } | { host: string, port: number }}
 */
function findEndpoint(configured) {
  const address = configured || variable('TRACED_SOCKET') || ownSocket() || SYSTEM_SOCKET;
  const tcp = /^tcp:\[?(.+?)\]?:(\d+)$/.exec(address);
  return tcp ? { host: tcp[1], port: Number(tcp[2]) } : { path: address.replace(/^unix:/, '') };
}

module.exports = { findEndpoint };
