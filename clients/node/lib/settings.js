// The preload's settings. They start as the environment has them, and a file can change them while
// the service runs.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { isMainThread } = require('node:worker_threads');
const { findEndpoint } = require('./address.js');
const { variable } = require('./environment.js');
const { DEFAULT_INTERVAL_BYTES } = require('./heap.js');
const { options } = require('./outbox.js');

/**
 * @typedef {{ sampling: boolean, sample_interval_us: number,
 *   heap_sampling: import('./heap.js').Type, heap_interval_bytes: number }} Settings
 */

const FILE_NAME = 'node.json';
const MAX_FILE_BYTES = 64 * 1024;
const SWITCH = new Map(
  Object.entries({ on: true, true: true, 1: true, off: false, false: false, 0: false }),
);

/** Each is also the variable TRACED_NAME. `parse` gives undefined for a wrong value.
 * @type {Record<keyof Settings, { initial: unknown, expected: string, parse(text: string): unknown }>} */
const KNOWN = {
  sampling: { initial: true, expected: 'on or off', parse: (text) => SWITCH.get(text) },
  sample_interval_us: {
    initial: 10_000,
    expected: 'a whole number from 100 to 1000000',
    parse: (text) => (/^([1-9]\d{2,5}|1000000)$/.test(text) ? Number(text) : undefined),
  },
  heap_sampling: {
    initial: 'off',
    expected: 'on, off, live or allocated',
    parse(text) {
      if (SWITCH.has(text)) return SWITCH.get(text) ? 'live' : 'off';
      return text === 'live' || text === 'allocated' ? text : undefined;
    },
  },
  heap_interval_bytes: {
    initial: DEFAULT_INTERVAL_BYTES,
    expected: 'a whole number from 1000 to 99999999',
    parse: (text) => (/^[1-9]\d{3,7}$/.test(text) ? Number(text) : undefined),
  },
};

function warn(/** @type {string} */ source, /** @type {string} */ cause) {
  if (isMainThread) console.error(`traced-client: ${source}: ${cause}; ignored`);
}

/** @type {(source: string, name: string, value: unknown) => Partial<Settings>} */
function parseOne(source, name, value) {
  const known = Object.hasOwn(KNOWN, name)
    ? KNOWN[/** @type {keyof Settings} */ (name)]
    : undefined;
  const parsed = known?.parse(String(value));
  if (parsed !== undefined) return { [name]: parsed };
  warn(
    source,
    known ? `${name} must be ${known.expected}` : `no setting is named ${JSON.stringify(name)}`,
  );
  return {};
}

function readEnvironment() {
  const settings = {};
  for (const [name, { initial }] of Object.entries(KNOWN)) {
    const key = `TRACED_${name.toUpperCase()}`;
    const text = variable(key);
    Object.assign(settings, { [name]: initial }, text ? parseOne(key, name, text) : {});
  }
  return /** @type {Settings} */ (settings);
}

function findFile() {
  const given = variable('TRACED_SETTINGS');
  if (given) return given;
  const endpoint = findEndpoint(options.address);
  return 'path' in endpoint ? path.join(path.dirname(endpoint.path), FILE_NAME) : undefined;
}

/** @type {(file: string, status: fs.Stats) => Partial<Settings>} */
function readFile(file, status) {
  try {
    // The socket may lie in a directory that anyone can write to.
    if (status.uid !== 0 && status.uid !== process.geteuid?.())
      throw new Error('it belongs to another user');
    if (!status.isFile() || status.size > MAX_FILE_BYTES)
      throw new Error('not a file of 64 KiB or less');
    const { services, ...forAll } = JSON.parse(fs.readFileSync(file, 'utf8').trim() || '{}');
    const entries = Object.entries({ ...forAll, ...services?.[options.name ?? ''] });
    return Object.assign({}, ...entries.map(([name, value]) => parseOne(file, name, value)));
  } catch (error) {
    warn(file, /** @type {Error} */ (error).message);
    return {};
  }
}

function statusOf(/** @type {string | undefined} */ file) {
  try {
    return file ? fs.statSync(file, { throwIfNoEntry: false }) : undefined;
  } catch {
    return undefined;
  }
}

/** Returns a function that gives the settings: the same object, until the file changes. */
function watchSettings() {
  const initial = readEnvironment();
  let settings = initial;
  let version = '';
  return () => {
    const file = findFile();
    const status = statusOf(file);
    const found = status ? `${status.ino} ${status.size} ${status.ctimeMs}` : '';
    if (found !== version) settings = { ...initial, ...(file && status && readFile(file, status)) };
    version = found;
    return settings;
  };
}

module.exports = { watchSettings };
