// A program for `traced record`. Its argument names what it does.
'use strict';

const { execFileSync, execSync, fork } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const { isMainThread, Worker, workerData } = require('node:worker_threads');

const SPIN_MS = 120;

/** Uses that much CPU time in a function of this name, however busy the machine is. */
function spin(name, ms = SPIN_MS) {
  const used = 'process.cpuUsage().user';
  const body = `for (const end = ${used} + ${ms * 1000}; ${used} < end; ) for (let i = 0; i < 1e5; i++);`;
  new Function(`(function ${name}() { ${body} })()`)();
}

const say = (text) => fs.writeSync(1, `${text}\n`);
const client = () => require('../../../clients/node');

const acts = {
  spin,
  async family() {
    say(JSON.stringify(process.execArgv));
    spin('inMain');
    const options = { workerData: ['spin', 'inWorker'], execArgv: process.execArgv };
    await once(new Worker(__filename, options), 'exit');
    await once(fork(__filename, ['spin', 'inFork']), 'exit');
    execFileSync(process.execPath, [__filename, 'spin', 'inExecFile']);
    execSync(`node '${__filename}' spin inShell`);
  },
  exit() {
    spin('last');
    process.exit(7);
  },
  throw() {
    spin('last');
    throw new Error('on purpose');
  },
  hang() {
    spin('last');
    say('ready');
    spin('forever', Infinity);
  },
  async spans(profiles) {
    const { profile, span } = client();
    if (profiles) profile.start();
    span('first', () => spin('inFirst'));
    // Long enough for the inspector's profiles to take turns.
    await new Promise((resolve) => setTimeout(resolve, 550));
    span('second', () => spin('inSecond'));
  },
  /** Counts a signal until SIGTERM or a line of input, and exits with the count. */
  count(signal) {
    let count = 0;
    const end = () => setTimeout(() => process.exit(count), 100);
    process.on(signal, () => say(`got ${++count}`)).on('SIGTERM', end);
    process.stdin.on('data', end);
    say('ready');
  },
};

const [act, argument] = isMainThread ? process.argv.slice(2) : workerData;
acts[act](argument);
