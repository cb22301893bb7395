// Runs first in every thread of every Node that `traced record` starts: see launch.h. It passes
// --prof on to children, and starts the client's preload.
'use strict';

const childProcess = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const threads = require('node:worker_threads');
const workspace = require('./workspace.json');

const LOG_FLAG = `--logfile=${path.join(workspace, 'logs', '%t-v8.log')}`;
const FLAGS = ['--prof', LOG_FLAG, '--no-log-source-code'];
const PRELOAD_FLAG = `--require=${__filename}`;
const SEPARATOR = /[\s"'=;]/;
/** In a flag or a program's path: what compiles scripts as they are loaded. */
const COMPILER =
  /(^|[=/"])(tsx|ts-node|esbuild-register|@swc-node\/register|@babel\/register)($|[/"])|^--experimental-transform-types$/;
/** Of nested recordings, the innermost comes first and has the process. */
const CLAIMED = Symbol.for('traced.record');
/** A script may end within a few of the 10 ms that suit a service. */
const SAMPLE_INTERVAL_US = 1000;
/** A script that never lets its event loop turn sends all of its samples as it ends. */
const BUFFER_BYTES = 256 * 2 ** 20;

/** False for another user, and where Node's permission model hides the workspace. */
function mayWriteLogs() {
  try {
    // The first goes by the real user, and the second by the effective one.
    fs.accessSync(workspace, fs.constants.W_OK);
    fs.statSync(path.join(workspace, 'logs'));
    return true;
  } catch {
    return false;
  }
}

/**
 * --cpu-prof silences the log. So do the client's samples, which are taken instead where code is
 * compiled in memory: only the process itself then has the source maps.
 */
function samplesToLog() {
  const flags = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? '').split(' ')];
  const isCompiled = [...flags, process.argv[1] ?? ''].some((flag) => COMPILER.test(flag));
  return flags.includes('--prof') && !flags.includes('--cpu-prof') && !isCompiled;
}

/** Programs give their execArgv to `new Worker`, which refuses V8's flags. */
function hideFlags() {
  const { execArgv } = process;
  for (let at; (at = execArgv.indexOf(LOG_FLAG)) > 0;) execArgv.splice(at - 1, FLAGS.length);
}

/** Calls `change` with the file, arguments and options of each child, to change them in place. */
function interceptChildren(change) {
  const { prototype } = childProcess.ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    if (!Array.isArray(options?.args) || !options.envPairs) return spawn.call(this, options);
    const split = (pair) => [pair.split('=', 1)[0], pair.slice(pair.indexOf('=') + 1)];
    const given = { uid: options.uid, env: Object.fromEntries(options.envPairs.map(split)) };
    const args = options.args.slice(1);
    change(options.file, args, given);
    return spawn.call(this, {
      ...options,
      args: [options.args[0], ...args],
      envPairs: Object.entries(given.env).map((pair) => pair.join('=')),
    });
  };
  for (const name of ['spawnSync', 'execFileSync', 'execSync']) {
    const original = childProcess[name];
    childProcess[name] = function (file, ...rest) {
      const takesArgs = name !== 'execSync';
      const args = takesArgs && (Array.isArray(rest[0]) || rest[0] == null) ? rest.shift() : [];
      if (typeof (rest[0] ?? {}) !== 'object')
        return original(file, ...(takesArgs ? [args] : []), ...rest);
      const [words, options] = [[...(args ?? [])], { ...rest[0] }];
      change(file, words, options);
      return takesArgs ? original(file, words, options) : original(file, options);
    };
  }
}

/** See permission_model.h. */
function spareChildWithPermissions(file, args, options) {
  const env = options.env ?? process.env;
  const nodeOptions = String(env.NODE_OPTIONS ?? '');
  const words = [file, ...args, nodeOptions].map(String).join(' ').split(SEPARATOR);
  const isFlag = (word) => word === '--permission' || word === '--experimental-permission';
  if (nodeOptions.includes(PRELOAD_FLAG) && words.some(isFlag)) {
    options.env = { ...env, NODE_OPTIONS: nodeOptions.replace(PRELOAD_FLAG, '') };
  }
}

/** fork(), cluster and test runners start Node by its path, which passes by the one in PATH. */
function addFlagsToChild(file, args, { uid, shell }) {
  const isSameUser = (uid ?? process.geteuid()) === process.geteuid();
  if (file === process.execPath && !shell && isSameUser && mayWriteLogs()) args.unshift(...FLAGS);
}

/**
 * Each worker opens a log of its own, which a process that has changed its user may not. V8 takes
 * only a regular file, and + gives it one with no name.
 */
function followChangeOfUser() {
  for (const name of ['setuid', 'seteuid']) {
    const original = process[name];
    process[name] = function (id) {
      original(id);
      const flags = mayWriteLogs()
        ? ['--logfile-per-isolate', LOG_FLAG]
        : ['--no-logfile-per-isolate', '--logfile=+'];
      flags.forEach(require('node:v8').setFlagsFromString);
    };
  }
}

/** The client reads its settings from the environment, where the program should not see them. */
function withEnvironment(variables, work) {
  const { env } = process;
  const before = Object.keys(variables).map((name) => [name, env[name]]);
  Object.assign(env, variables);
  try {
    work();
  } finally {
    for (const [name, value] of before) {
      if (value === undefined) delete env[name];
      else env[name] = value;
    }
  }
}

function startClient(isLogged) {
  const { env, argv } = process;
  const address = path.join(workspace, 'events.sock');
  // A program that was given another daemon sends its own events there, and none of ours.
  if (env.TRACED_SOCKET && env.TRACED_SOCKET !== address) return;
  // The client would give one name to all the scripts of a package.
  const name = env.OTEL_SERVICE_NAME || path.parse(argv[1] ?? 'node').name;
  require('traced-client').configure({ address, name, bufferBytes: BUFFER_BYTES });
  const settings = {
    // V8 writes no samples to its log while the inspector takes them.
    TRACED_SAMPLING: isLogged ? 'off' : 'on',
    TRACED_SAMPLE_INTERVAL_US: SAMPLE_INTERVAL_US,
  };
  withEnvironment(settings, () => require('traced-client/register'));
}

try {
  const isOurs = !process[CLAIMED] && mayWriteLogs();
  interceptChildren((file, args, options) => {
    spareChildWithPermissions(file, args, options);
    if (isOurs) addFlagsToChild(file, args, options);
  });
  // V8's flags are the whole process's, whatever execArgv a worker was given.
  const isLogged = threads.getEnvironmentData(workspace) ?? samplesToLog();
  threads.setEnvironmentData(workspace, isLogged);
  if (threads.isMainThread && isOurs && process.execArgv.includes(LOG_FLAG)) followChangeOfUser();
  hideFlags();
  if (isOurs) {
    Object.defineProperty(process, CLAIMED, { value: true });
    startClient(isLogged);
  }
} catch {
  // The program runs, whatever keeps it from being recorded.
}
