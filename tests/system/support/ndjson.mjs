// Turns a Chrome trace into NDJSON without parsing it, since JSON.parse would round 64-bit ids.

const [QUOTE, BACKSLASH, SPACE, NEWLINE, OPEN, CLOSE, END] = Buffer.from('"\\ \n{}]');

/** The bytes of each event in `input`, less white space, one event a line. */
export function asNdjson(input) {
  const lines = Buffer.alloc(input.length);
  const eventsKey = input[0] === OPEN ? input.indexOf('"traceEvents"') : 0;
  let [used, depth, inString] = [0, 0, false];
  for (let at = input.indexOf('[', eventsKey) + 1; depth > 0 || input[at] !== END; at++) {
    if (at >= input.length) throw new Error('the trace is cut short');
    const byte = input[at];
    if (!inString && byte === OPEN) depth++;
    if (!inString && (depth === 0 || byte <= SPACE)) continue;
    lines[used++] = byte;
    if (byte === BACKSLASH) lines[used++] = input[++at];
    else if (byte === QUOTE) inString = !inString;
    else if (!inString && byte === CLOSE && --depth === 0) lines[used++] = NEWLINE;
  }
  return lines.subarray(0, used);
}
