// Who is sending: the ids on each event, and the lines that open each connection.
'use strict';

const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { isMainThread, threadId } = require('node:worker_threads');

const { pid } = process;
/** A worker's is above any that Linux gives out. */
const tid = isMainThread ? pid : 2 ** 22 + threadId;

function listDescriptors() {
  try {
    return fs.readdirSync('/proc/self/fd').map(Number);
  } catch {
    // There is no /proc, or Node's permission model hides it.
    return [];
  }
}

/** The inode of the main isolate's v8.log, which V8 opens before that of any worker. */
function findV8Log() {
  const flags = process.execArgv;
  if (!flags.some((flag) => /^--(prof|log)/.test(flag))) return undefined;
  const logfile = flags.filter((flag) => flag.startsWith('--logfile=')).pop();
  const name = path.basename(logfile?.slice('--logfile='.length) ?? 'v8.log');
  const pattern = name.replace(/[^\w%]/g, '\\$&').replace(/%[pt]/g, '\\d+');
  const isLog = new RegExp(`/(isolate-0x[0-9a-f]+-\\d+-)?${pattern}$`);

  for (const fd of listDescriptors().sort((a, b) => a - b)) {
    const link = `/proc/self/fd/${fd}`;
    try {
      if (isLog.test(fs.readlinkSync(link))) return fs.statSync(link, { bigint: true }).ino;
    } catch {
      // Closed since it was listed, as the listing's own descriptor is.
    }
  }
  return undefined;
}

const v8Log = findV8Log();

/**
 * @param {string | undefined} name of the process
 * @param {boolean} isLocal whether the kernel tells the daemon which process this is
 */
function greeting(name, isLocal) {
  /** @type {(kind: string, value: string) => string} */
  const naming = (kind, value) =>
    `${JSON.stringify({ ph: 'M', name: kind, pid, tid, args: { name: value } })}\n`;
  const lines = [];
  if (!isLocal) lines.push(naming('sender', `${os.hostname()}:${pid}`));
  else if (v8Log) lines.push(`{"ph":"M","name":"v8_log","args":{"inode":${v8Log}}}\n`);
  if (isMainThread) {
    lines.push(naming('process_name', name ?? path.parse(process.argv[1] ?? 'node').name));
  } else {
    lines.push(naming('thread_name', `worker ${threadId}`));
  }
  return Buffer.from(lines.join(''));
}

module.exports = { pid, tid, greeting };
