// What Perfetto shows for a file. Times are BigInt nanoseconds.

import assert from 'node:assert/strict';
import { decodePerfetto } from './perfetto-decoder.mjs';
import { load, missing, NEEDS_PERFETTO, NO_PERFETTO } from './trace-processor.mjs';

const COMPLAINTS = `select name, value from stats where value > 0
  and (severity != 'info' or name like 'flow%' or name like '%skipped%')`;

// Slices on a child track of a thread belong to that thread.
const SLICES = `select s.id, s.name, s.category cat, s.ts, s.dur, s.depth, s.thread_dur threadDur,
    s.arg_set_id argSet, s.track_id trackId, k.name track,
    p.pid, p.name process, t.tid, t.name thread
  from slice s join track k on k.id = s.track_id
  left join thread_track tk on tk.id = k.id left join thread t on t.utid = tk.utid
  left join process_track pk on pk.id = k.id
  left join process p on p.upid = coalesce(t.upid, pk.upid)
  order by s.ts, s.depth, s.id`;

const ARGS = `select arg_set_id argSet, substr(key, length('debug.') + 1) key, value_type type,
    coalesce(int_value, real_value, string_value) value
  from args where key like 'debug.%'`;

const COUNTERS = `select p.pid, k.name, ts, value from counter c
  join process_counter_track k on k.id = c.track_id join process p using (upid) order by k.name, ts`;

const LABELS = `select string_value label from process join args using (arg_set_id)
  where key like '%label%'`;

const SAMPLES = `select pid, p.name process, tid, t.name thread, ts, callsite_id callsite
  from perf_sample s join thread t using (utid) left join process p using (upid) order by ts, s.id`;

const CALLSITES = `select c.id, c.parent_id parent, f.name, m.name file
  from stack_profile_callsite c join stack_profile_frame f on f.id = c.frame_id
  join stack_profile_mapping m on m.id = f.mapping order by c.depth`;

function readSamples(query) {
  const stacks = new Map([[null, { frames: [], stack: null }]]);
  for (const { id, parent, name, file } of query(CALLSITES)) {
    const frames = [...stacks.get(parent).frames, name];
    stacks.set(id, { frames, stack: frames.join(';'), leaf: name, file });
  }
  return query(SAMPLES).map(({ pid, tid, callsite, ...rest }) => ({
    pid: Number(pid),
    tid: Number(tid),
    ...rest,
    ...stacks.get(callsite),
  }));
}

function readSlices(query) {
  const argSets = new Map();
  for (const { argSet, key, type, value } of query(ARGS)) {
    if (!argSets.has(argSet)) argSets.set(argSet, {});
    argSets.get(argSet)[key] = type === 'bool' ? value === 1n : value;
  }
  const slices = query(SLICES);
  for (const slice of slices) {
    slice.args = argSets.get(slice.argSet) ?? {};
    for (const key of ['depth', 'pid', 'tid']) {
      if (slice[key] !== null) slice[key] = Number(slice[key]);
    }
  }
  return slices;
}

/** Loads a file in Perfetto. It must be in Perfetto's own format, and draw no complaint. */
export async function importInPerfetto(file) {
  const query = await load(file);
  assert.deepEqual(query("select str_value type from metadata where name = 'trace_type'"), [
    { type: 'proto' },
  ]);
  assert.deepEqual(query(COMPLAINTS), []);

  // Read on demand: a test of millions of slices only counts them.
  let cache;
  const slices = () => (cache ??= readSlices(query));
  return {
    query,
    slices,
    counters: () => query(COUNTERS),
    samples: () => readSamples(query),
    labels: () => query(LABELS).map(({ label }) => label),
    arrows() {
      const byId = new Map(slices().map((slice) => [slice.id, slice]));
      return query('select slice_out, slice_in from flow').map((flow) => ({
        from: byId.get(flow.slice_out),
        to: byId.get(flow.slice_in),
      }));
    },
  };
}

function decodeInstead(file) {
  const query = () => {
    throw NO_PERFETTO;
  };
  return { ...decodePerfetto(file), query, isDecoded: true };
}

function traceOf(tables) {
  const isLoss = (slice) => slice.track === 'Lost events';
  return {
    // `samples()` are in time order. Their `frames` are names from the root, and `file` is the leaf's.
    ...tables,
    /** Slices and instants in time order. Args have flat keys, such as `a.list[0]`. */
    get slices() {
      return tables.slices().filter((slice) => !isLoss(slice));
    },
    get lossMarkers() {
      return tables.slices().filter(isLoss);
    },
    /** How many events the file says that it lacks. */
    get lost() {
      return this.lossMarkers.reduce((sum, { name }) => sum + parseInt(name, 10), 0);
    },
  };
}

/**
 * Calls `check` with the trace of each of `outputs` (one, or an array). Without Perfetto a decoder
 * stands in, and a check is skipped from where it runs SQL. In CI it is always Perfetto.
 */
export function inPerfetto(t, outputs, check) {
  const isReal = !NEEDS_PERFETTO.skip;
  return t.test(isReal ? 'in Perfetto' : 'in the decoded Perfetto file', {}, async (subtest) => {
    const traces = [];
    for (const { perfetto } of [outputs].flat()) {
      traces.push(traceOf(isReal ? await importInPerfetto(perfetto) : decodeInstead(perfetto)));
    }
    try {
      await check(...traces);
    } catch (error) {
      if (error !== NO_PERFETTO || !subtest) throw error;
      subtest.skip(missing);
    } finally {
      for (const { query } of traces) query.release?.();
    }
  });
}
