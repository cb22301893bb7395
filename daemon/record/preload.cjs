// Runs first in every thread of every Node that `traced record` starts: see launch.h.
//
// launch.c includes this file, and embed() is a macro that makes a string of its argument. So it
// must split into C's tokens too: no regular expression, and no quote or comment mark in a template.

/* global embed */
embed((workspace) => {
  'use strict';

  // Holds how to stop sampling, for a program that profiles itself with traced-client. Of nested
  // recordings, the innermost comes first and has the process.
  const STOP = Symbol.for('traced.record.stop');
  let stopSampling = () => {};

  const childProcess = require('node:child_process');
  const fs = require('node:fs');
  const path = require('node:path');
  const { performance } = require('node:perf_hooks');
  const threads = require('node:worker_threads');
  const { isMainThread, threadId } = threads;

  const PERIOD_MS = 500;
  /** Far below the daemon's limit for one event. */
  const MAX_PIECE_LENGTH = 1 << 20;
  const LOG_FLAG = `--logfile=${path.join(workspace, 'logs', '%t-v8.log')}`;
  const FLAGS = ['--prof', LOG_FLAG, '--no-log-source-code'];
  const PRELOAD_FLAG = `--require=${__filename}`;
  const SEPARATOR = new RegExp('[\\s\\x22\\x27=;]');
  /** As traced-client numbers them, so that a thread's samples and spans meet. */
  const ids = { pid: process.pid, tid: isMainThread ? process.pid : 2 ** 22 + threadId };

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

  /** --cpu-prof silences the log. */
  function writesLog() {
    const flags = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? '').split(' ')];
    return flags.includes('--prof') && !flags.includes('--cpu-prof');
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

  /** Its writes block, so they also work during `exit`. */
  function connect() {
    const socket = require('node:net').connect(path.join(workspace, 'events.sock'));
    socket.on('error', () => {}).unref();
    socket._handle?.setBlocking(true);
    return {
      send(event) {
        const line = Buffer.from(`${JSON.stringify({ ...ids, ...event })}\n`);
        try {
          for (let at = 0; at < line.length;) at += fs.writeSync(socket._handle.fd, line, at);
        } catch {
          // The recording is over, and the program goes on.
        }
      },
      close: () => socket.destroy(),
    };
  }

  /** Sends the samples taken from `since` on, and returns the time that they reach. */
  function sendProfile(link, { nodes, samples, timeDeltas, startTime, endTime }, since, shift) {
    const byId = new Map(nodes.map(({ id, callFrame }) => [id, { id, callFrame }]));
    for (const { id, children = [] } of nodes) {
      for (const child of children) byId.get(child).parent = id;
    }
    let clock = startTime;
    const ticks = samples
      .map((id, i) => ({ id, time: (clock += timeDeltas[i]) }))
      .filter(({ time }) => time >= since)
      .sort((a, b) => a.time - b.time);

    function sendPiece(piece, until) {
      const used = new Set();
      for (const { id } of piece) {
        for (let n = byId.get(id); n && !used.has(n); n = byId.get(n.parent)) used.add(n);
      }
      const cpuProfile = {
        nodes: [...used],
        startTime: piece[0].time + shift,
        endTime: until + shift,
        samples: piece.map(({ id }) => id),
        timeDeltas: piece.map(({ time }, i) => (i ? time - piece[i - 1].time : 0)),
      };
      const half = piece.length >> 1;
      if (half && JSON.stringify(cpuProfile).length > MAX_PIECE_LENGTH) {
        sendPiece(piece.slice(0, half), piece[half].time);
        sendPiece(piece.slice(half), until);
      } else {
        link.send({
          ph: 'i',
          name: 'CpuProfile',
          ts: until + shift,
          args: { data: { cpuProfile } },
        });
      }
    }

    if (!ticks.length) return since;
    const until = Math.max(endTime, ticks[ticks.length - 1].time);
    sendPiece(ticks, until);
    return until;
  }

  /** The inspector gives samples only when a profile ends, so overlapping ones take turns. */
  function sampleWithInspector(link) {
    const inspector = require('node:inspector');
    const session = new inspector.Session();
    const title = (serial) => `${workspace} ${serial}`;
    const wallUs = (performance.timeOrigin + performance.now()) * 1000;
    const shift = Math.round(wallUs - Number(process.hrtime.bigint()) / 1000);
    let reached = 0;
    let serial = 0;

    session.connect();
    session.on('Profiler.consoleProfileFinished', ({ params }) => {
      if (params.title?.startsWith(workspace)) {
        reached = sendProfile(link, params.profile, reached, shift);
      }
    });
    session.post('Profiler.enable');
    inspector.console.profile(title(serial));
    const timer = setInterval(() => {
      inspector.console.profile(title(++serial));
      inspector.console.profileEnd(title(serial - 1));
    }, PERIOD_MS).unref();

    stopSampling = () => {
      stopSampling = () => {};
      require('node:timers').clearInterval(timer);
      inspector.console.profileEnd(title(serial));
      session.disconnect();
    };
    process.on('exit', () => stopSampling());
  }

  try {
    const isOurs = !process[STOP] && mayWriteLogs();
    interceptChildren((file, args, options) => {
      spareChildWithPermissions(file, args, options);
      if (isOurs) addFlagsToChild(file, args, options);
    });
    // V8's flags are the whole process's, whatever execArgv a worker was given.
    const isLogged = threads.getEnvironmentData(workspace) ?? writesLog();
    threads.setEnvironmentData(workspace, isLogged);
    if (isMainThread && isOurs && process.execArgv.includes(LOG_FLAG)) followChangeOfUser();
    hideFlags();
    if (!isOurs) return;
    Object.defineProperty(process, STOP, { value: () => stopSampling() });
    if (isLogged && !isMainThread) return;

    const link = connect();
    const name = isMainThread ? path.parse(process.argv[1] ?? 'node').name : `worker ${threadId}`;
    link.send({ ph: 'M', name: isMainThread ? 'process_name' : 'thread_name', args: { name } });
    if (isLogged) link.close();
    else sampleWithInspector(link);
  } catch {
    // Without the inspector, or the permission to use it, the program runs unprofiled.
  }
});
