// What the Firefox Profiler shows for a file, by its own command line. Times are milliseconds.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { needsConda } from './conda.mjs';
import { NODES } from './node.mjs';
import { ROOT, scratchDir } from './paths.mjs';
import { Child, run, until } from './process.mjs';

const CLI = path.join(ROOT, 'node_modules/@firefox-devtools/profiler-cli/dist/profiler-cli.js');
const SESSION = 't';

const node = NODES.find(({ version }) => parseInt(version.slice(1), 10) >= 24);
const missing = !node && needsConda('Node 24 or later');

function viewerOf(ask) {
  return {
    /** Each has `threadHandle`, `name`, `processName`, `pid`, `tid` and `markerCount`. */
    threads: async () => (await ask('thread', 'list', '--limit', '0')).threads,
    /** In time order. `fields` are the labels and values that the viewer lists. */
    async markers({ threadHandle }) {
      const shown = await ask(
        'thread',
        'markers',
        '--thread',
        threadHandle,
        '--list',
        '--limit',
        '0',
      );
      return shown.flatMarkers.map(({ name, category, start, duration, fields = [] }) => ({
        name,
        category,
        start,
        duration,
        fields: Object.fromEntries(fields.map((field) => [field.label, field.formattedValue])),
      }));
    },
    /** A Map from each function's name to its self and total count of samples. */
    async weights({ threadHandle }) {
      const shown = await ask(
        'thread',
        'functions',
        '--thread',
        threadHandle,
        '--include-idle',
        '--limit',
        '0',
      );
      const weights = new Map();
      for (const { name, selfSamples, totalSamples } of shown.functions) {
        const { self, total } = weights.get(name) ?? { self: 0, total: 0 };
        weights.set(name, { self: self + selfSamples, total: total + totalSamples });
      }
      return weights;
    },
    counters: async () => (await ask('counter', 'list')).counters,
    /** The answer to any other command. */
    ask,
  };
}

// Its `load` command gives the daemon half a second to start, too little on a busy machine. So
// the daemon is started here, and asked until it has the file.
async function withViewer(file, check) {
  assert.ok(node, missing);
  const dir = scratchDir();
  // Without the first, it would ask a symbol server.
  const env = { PROFILER_CLI_NO_SYMBOLICATE: '1', PROFILER_CLI_SESSION_DIR: dir };
  const inSession = (args) => [CLI, ...args, '--session', SESSION];
  const daemon = new Child(node.file, inSession(['--daemon', file]), { env });
  async function ask(...args) {
    const { status, stdout, stderr } = await run(node.file, inSession([...args, '--json']), {
      env,
    });
    if (status !== 0 && /still loading/.test(stdout + stderr)) return ask(...args);
    assert.equal(status, 0, `profiler-cli ${args.join(' ')}: ${stdout}${stderr}`);
    return JSON.parse(stdout);
  }

  try {
    await until(
      () => fs.existsSync(path.join(dir, `${SESSION}.json`)),
      () => `profiler-cli to start: ${daemon.stderr}`,
    );
    await check(viewerOf(ask));
  } finally {
    await daemon.kill();
  }
}

/**
 * Calls `check` with the viewer that has `file` loaded. It is a subtest, so that without a new
 * enough Node the rest of test `t` still runs. In CI it is never skipped.
 */
export function inFirefoxProfiler(t, file, check) {
  const skip = process.env.CI !== 'true' && missing;
  return t.test('in the Firefox Profiler', { skip }, () => withViewer(file, check));
}
