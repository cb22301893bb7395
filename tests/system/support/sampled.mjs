// Traces that have stack samples among their events.

import { event } from './events.mjs';
import { stringify } from './json.mjs';

/** A sample, with a stack such as `main;f`. Only withSamples() can write it. */
export const sample = (stack, ts, more) => event('P', 'sample', ts, { sf: stack, ...more });

/** A Chrome document of the events, with the frames that their samples need. */
export function withSamples(traceEvents) {
  const stackFrames = {};
  for (const { sf } of traceEvents.filter((e) => e.sf)) {
    let parent;
    for (const name of sf.split(';')) {
      const id = parent ? `${parent};${name}` : name;
      stackFrames[id] = { name, parent };
      parent = id;
    }
  }
  return `${stringify({ stackFrames, traceEvents })}\n`;
}
