// A log of which span the thread ran when, from which each CPU sample gets its span.
'use strict';

/** @typedef {import('./span.js').Span | undefined} Owner */

/** A run that is shorter goes to the next one. That keeps the log to 50,000 entries a second. */
const MIN_RUN_MS = 0.02;
/** Past it, samples have no span until the log is next read. */
const MAX_ENTRIES = 2 ** 18;

/** @type {number[]} */
const times = [];
/** @type {Owner[]} */
const owners = [];
let isOn = false;

/** @type {(time: number, owner: Owner) => void} */
function record(time, owner) {
  if (!isOn) return;
  const last = times.length - 1;
  if (last >= MAX_ENTRIES) {
    owners[last] = undefined;
  } else if (time - times[last] < MIN_RUN_MS) {
    owners[last] = owner;
  } else if (owners[last] !== owner) {
    times.push(time);
    owners.push(owner);
  }
}

/** Empties the log. `owner` is running now. */
function restart(/** @type {Owner} */ owner) {
  times.length = owners.length = 0;
  times.push(-Infinity);
  owners.push(owner);
  isOn = true;
}

function stop() {
  times.length = owners.length = 0;
  isOn = false;
}

/** Returns the owner at each of the `sorted` times, and forgets the past. */
function take(/** @type {number[]} */ sorted) {
  let at = 0;
  const found = sorted.map((time) => {
    while (times[at + 1] <= time) at++;
    return owners[at];
  });
  restart(owners.at(-1));
  return found;
}

module.exports = { record, restart, stop, take };
