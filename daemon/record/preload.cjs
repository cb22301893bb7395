// Runs first in every thread of every Node that `traced record` starts: see launch.h.
//
// launch.c includes this file, and embed() is a macro that makes a string of its argument. So it
// must split into C's tokens too: no regular expression, and no quote or comment mark in a template.

/* global embed */
embed(() => {
  'use strict';

  // Holds how to stop sampling, for a program that profiles itself with traced-client. Of nested
  // recordings, the innermost comes first and has the process.
  const STOP = Symbol.for('traced.record.stop');
  if (process[STOP]) return;
  let stopSampling = () => {};
  Object.defineProperty(process, STOP, { value: () => stopSampling() });

  const fs = require('node:fs');
  const path = require('node:path');
  const { performance } = require('node:perf_hooks');
  const threads = require('node:worker_threads');
  const { isMainThread, threadId } = threads;

  const PERIOD_MS = 500;
  /** Far below the daemon's limit for one event. */
  const MAX_PIECE_LENGTH = 1 << 20;
  const LOG_FLAG = `--logfile=${path.join(__dirname, 'logs', '%t-v8.log')}`;
  const FLAGS = ['--prof', LOG_FLAG, '--no-log-source-code'];
  /** As traced-client numbers them, so that a thread's samples and spans meet. */
  const ids = { pid: process.pid, tid: isMainThread ? process.pid : 2 ** 22 + threadId };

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

  /** fork(), cluster and test runners start Node by its path, which passes by the one in PATH. */
  function addFlagsToChildren() {
    const { prototype } = require('node:child_process').ChildProcess;
    const { spawn } = prototype;
    prototype.spawn = function (options) {
      if (options?.file === process.execPath) options.args?.splice(1, 0, ...FLAGS);
      return spawn.call(this, options);
    };
  }

  /** Its writes block, so they also work during `exit`. */
  function connect() {
    const socket = require('node:net').connect(path.join(__dirname, 'events.sock'));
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
    const title = (serial) => `${__dirname} ${serial}`;
    const wallUs = (performance.timeOrigin + performance.now()) * 1000;
    const shift = Math.round(wallUs - Number(process.hrtime.bigint()) / 1000);
    let reached = 0;
    let serial = 0;

    session.connect();
    session.on('Profiler.consoleProfileFinished', ({ params }) => {
      if (params.title?.startsWith(__dirname)) {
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
    // V8's flags are the whole process's, whatever execArgv a worker was given.
    const isLogged = threads.getEnvironmentData(__dirname) ?? writesLog();
    threads.setEnvironmentData(__dirname, isLogged);
    hideFlags();
    addFlagsToChildren();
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
