// One small recording, spelled as each version of Firefox's Gecko format would have saved it.

export const START_MS = 1_700_000_000_000;
/** How much later the second process started. Its own times count from then. */
export const CHILD_DELAY_MS = 100;

/** Rows are given as objects. Like Firefox's, they stop at their last cell that has a value. */
function table(columns, rows) {
  const cells = (row) => {
    const all = columns.map((column) => row[column] ?? null);
    return all.slice(0, all.findLastIndex((cell) => cell !== null) + 1);
  };
  return {
    schema: Object.fromEntries(columns.map((column, i) => [column, i])),
    data: rows.map(cells),
  };
}

/** The names whose condition holds, in order. */
const present = (conditions) => Object.keys(conditions).filter((name) => conditions[name]);

const CATEGORIES = ['Other', 'DOM'].map((name) => ({
  name,
  color: 'grey',
  subcategories: ['Other'],
}));

function markerSchema(version) {
  const schema = (name, key, format) => ({
    name,
    display: ['marker-chart'],
    data: [{ key, format }],
  });
  return [
    schema('Text', 'name', version >= 36 ? 'unique-string' : 'string'),
    schema('Fetch', 'url', version >= 28 ? 'unique-string' : 'string'),
    schema('Task', 'flow', version >= 31 ? 'flow-id' : 'string'),
    schema('TaskEnd', 'flow', version >= 31 ? 'terminating-flow-id' : 'string'),
  ];
}

function markers(version, intern) {
  const indexFrom = (first, text) => (version >= first ? intern(text) : text);
  const row = (name, cells) => ({ name: intern(name), category: 1, ...cells });
  // Firefox writes 0 for the time that a phase does not use.
  const instant = (name, time, data) =>
    row(name, { time, startTime: time, endTime: 0, phase: 0, data });
  const interval = (name, startTime, endTime, data) =>
    version >= 20
      ? row(name, { startTime, endTime, phase: 1, data })
      : row(name, { time: endTime, data: { ...data, startTime, endTime } });
  const pair = (name, startTime, endTime, data) =>
    version >= 20
      ? [
          row(name, { startTime, endTime: 0, phase: 2, data }),
          row(name, { startTime: 0, endTime, phase: 3, data }),
        ]
      : [
          row(name, { time: startTime, data: { ...data, interval: 'start' } }),
          row(name, { time: endTime, data: { ...data, interval: 'end' } }),
        ];
  const click =
    version < 7
      ? [interval('DOMEvent', 5, 6, { type: 'click' })]
      : version < 10 || version >= 21
        ? [interval('DOMEvent', 5, 6, { type: 'DOMEvent', eventType: 'click' })]
        : pair('DOMEvent', 5, 6, { type: 'tracing', eventType: 'click' });

  return table(
    present({
      name: true,
      time: version < 20,
      startTime: version >= 20,
      endTime: version >= 20,
      phase: version >= 20,
      category: version >= 16,
      data: true,
    }),
    [
      ...click,
      ...pair('Reflow', 1, 4, { type: 'tracing' }),
      interval('Fetch', 2, 3.5, { type: 'Fetch', url: indexFrom(28, '/cart'), status: 2 }),
      instant('Vsync', 0.25, { ...(version >= 13 && { type: 'Vsync' }), vsync: 3 }),
      instant('Note', 7, { type: 'Text', name: indexFrom(36, 'hello') }),
      instant('Post', 8, { type: 'Task', flow: indexFrom(31, 'ab12') }),
      instant('Run', 9, { type: 'TaskEnd', flow: indexFrom(31, 'ab12') }),
    ],
  );
}

function thread(version, pid) {
  const stringTable = [];
  const intern = (text) =>
    stringTable.includes(text) ? stringTable.indexOf(text) : stringTable.push(text) - 1;
  const source = version >= 32 ? '[0]' : '';
  const locations = [
    'main (in firefox) + 12',
    '0x1234',
    `${version < 14 ? 'AutoEntryScript ' : ''}setTimeout handler`,
    `http://a.test/app.js:1:1${source}`,
    `work (loader.js -> http://a.test/app.js:3:9)${source}`,
  ];
  return {
    name: 'GeckoMain',
    // Before 11 a thread may lack its pid.
    ...(version >= 11 && { pid }),
    tid: pid,
    ...(version >= 8 && { registerTime: 0, unregisterTime: null }),
    processType: 'default',
    samples: table(
      present({
        stack: true,
        time: true,
        responsiveness: version < 20,
        eventDelay: version >= 20,
        frameNumber: version < 6,
      }),
      [4, 4, 1, 0].map((stack, time) => ({ stack, time, frameNumber: 7 })),
    ),
    markers: markers(version, intern),
    stackTable: table(
      ['prefix', 'frame'],
      locations.map((_, frame) => ({ frame, prefix: frame ? frame - 1 : null })),
    ),
    frameTable: table(
      present({
        location: true,
        relevantForJS: version >= 14,
        innerWindowID: version >= 19,
        implementation: true,
        optimizations: version < 27,
        line: true,
        column: version >= 12,
        category: true,
        subcategory: version >= 16,
      }),
      locations.map((text) => ({
        location: intern(text),
        relevantForJS: false,
        category: version >= 11 ? 0 : 16,
      })),
    ),
    stringTable,
  };
}

/** Each row holds the change since the one before. */
function counter(version) {
  const samples = table(
    ['time', 'number', 'count'],
    [100, 50, -30].map((count, time) => ({ time, number: 1, count })),
  );
  const group = { id: 0, samples };
  return {
    name: 'malloc',
    category: 'Memory',
    description: 'Allocated memory',
    ...(version >= 29 ? { samples } : { sample_groups: version >= 18 ? [group] : group }),
  };
}

function processOf(version, pid, startTime, children) {
  const library = {
    start: 0x1000,
    end: 0x2000,
    offset: 0x10,
    arch: 'x86_64',
    breakpadId: 'A'.repeat(33),
  };
  const path = '/usr/lib/libxul.so';
  return {
    meta: {
      version,
      startTime,
      interval: 1,
      product: 'Firefox',
      stackwalk: 1,
      processType: 0,
      ...(version >= 8 && { shutdownTime: null }),
      ...(version >= 11 && { categories: CATEGORIES }),
      ...(version >= 22 && { markerSchema: markerSchema(version) }),
    },
    libs:
      version < 4
        ? JSON.stringify([{ ...library, name: path }])
        : [{ ...library, name: 'libxul.so', path, debugName: 'libxul.so', debugPath: path }],
    threads: [
      thread(version, pid),
      ...(version < 5 ? children.map((child) => JSON.stringify(child)) : []),
    ],
    ...(version >= 5 && { processes: children }),
    ...(version >= 8 && { pausedRanges: [] }),
    ...(version >= 32 && {
      sources: table(
        [version >= 34 ? 'id' : 'uuid', 'filename'],
        [{ id: 's', uuid: 's', filename: 'http://a.test/app.js' }],
      ),
    }),
  };
}

/** A process of tid 10 with a counter, and its child of tid 20. Both threads do the same. */
export function geckoProfile(version) {
  const child = processOf(version, 20, START_MS + CHILD_DELAY_MS, []);
  return { ...processOf(version, 10, START_MS, [child]), counters: [counter(version)] };
}

/** The processed format's table, from a list for each column. */
const columns = (lists) => ({ ...lists, length: Object.values(lists)[0].length });

/**
 * A processed profile whose five functions have 1 to 5 samples: a label, a script's function, a
 * symbol of libb.so, and one address in both libb.so and liba.so.
 */
export function processedProfile(version) {
  const all = (value) => Array(5).fill(value);
  // Where there are flags, a cell that does not hold is 0.
  const from = (first, list) => list.map((cell) => (version >= first && !(cell > 0) ? 0 : cell));
  const ofScript = (value) => from(75, [null, value, null, null, null]);
  const libraries = [-1, -1, 1, 1, 0];
  const libs = ['liba.so', 'libb.so'].map((name) => ({ name, debugName: name, path: `/${name}` }));
  const strings = {
    stringArray: ['main', 'work', 'parse', '0x1000', 'liba.so', 'libb.so', 'app.js'],
  };
  const tables = {
    stackTable: columns({
      frame: [0, 1, 2, 3, 4],
      ...(version >= 66 ? { prefixOffset: [0, 1, 2, 3, 4] } : { prefix: [null, 0, 0, 0, 0] }),
    }),
    frameTable: columns({
      func: [0, 1, 2, 3, 4],
      address: from(71, [-1, -1, 16, 4096, 4096]),
      ...(version >= 70 && { lib: from(71, libraries) }),
      ...(version >= 71 ? { flags: [4, 4, 6, 6, 6] } : { inlineDepth: all(0) }),
      category: all(0),
      subcategory: all(0),
      innerWindowID: all(0),
      ...Object.fromEntries(
        ['nativeSymbol', 'line', 'column', 'originalLocation'].map((key) => [
          key,
          from(71, all(null)),
        ]),
      ),
    }),
    funcTable: columns({
      name: [0, 1, 2, 3, 3],
      resource: from(75, libraries),
      ...(version >= 58 ? { source: ofScript(0) } : { fileName: ofScript(6) }),
      lineNumber: ofScript(3),
      columnNumber: ofScript(9),
      originalLocation: from(75, all(null)),
      ...(version >= 75
        ? { flags: [0, 57, 4, 4, 4] }
        : { isJS: all(false), relevantForJS: all(false) }),
    }),
    resourceTable: columns({
      name: [4, 5],
      type: [1, 1],
      host: [null, null],
      ...(version < 70 && { lib: [0, 1] }),
    }),
    nativeSymbols: columns({ libIndex: [], address: [], name: [], functionSize: [] }),
  };
  const stack = [0, 1, 2, 3, 4].flatMap((row) => Array(row + 1).fill(row));
  const thread = {
    name: 'main',
    isMainThread: true,
    processType: 'default',
    processStartupTime: 0,
    processShutdownTime: null,
    registerTime: 0,
    unregisterTime: null,
    pausedRanges: [],
    pid: '1',
    tid: 1,
    samples: {
      ...columns({ stack, time: stack.map((_, i) => i) }),
      weight: null,
      weightType: 'samples',
    },
    markers: columns({ name: [], data: [], startTime: [], endTime: [], phase: [], category: [] }),
    ...(version < 41 && { libs }),
    ...(version < 56 && strings),
    ...(version < 60 && tables),
  };
  const sources = columns({
    filename: [6],
    id: [null],
    startLine: [1],
    startColumn: [1],
    sourceMapURL: [null],
    content: [null],
  });
  return {
    meta: {
      version: 36,
      preprocessedProfileVersion: version,
      startTime: 0,
      interval: 1,
      product: 'demo',
      symbolicated: true,
      categories: CATEGORIES,
      markerSchema: [],
    },
    ...(version >= 41 && { libs }),
    shared: {
      ...(version >= 56 && strings),
      ...(version >= 58 && { sources }),
      ...(version >= 60 && tables),
      sourceLocationTable: columns({ source: [], line: [], column: [] }),
    },
    threads: [thread],
  };
}
