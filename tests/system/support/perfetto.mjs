// What Perfetto shows for a file. Times are BigInt nanoseconds.

import assert from 'node:assert/strict';
import { load, missing } from './trace-processor.mjs';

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

const SAMPLES = `with recursive path(id, stack) as (
    select c.id, f.name from stack_profile_callsite c
      join stack_profile_frame f on f.id = c.frame_id where c.parent_id is null
    union all
    select c.id, stack || ';' || f.name from path
      join stack_profile_callsite c on c.parent_id = path.id
      join stack_profile_frame f on f.id = c.frame_id)
  select tid, ts, stack from perf_sample s join thread using (utid)
    left join path on path.id = s.callsite_id order by ts`;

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

/** Loads a file, which must be Perfetto's own format and draw no complaint. */
async function readPerfetto(file) {
  const query = await load(file);
  assert.deepEqual(query("select str_value type from metadata where name = 'trace_type'"), [
    { type: 'proto' },
  ]);
  assert.deepEqual(query(COMPLAINTS), []);

  // Read on demand: a test of millions of slices only counts them.
  let cache;
  const all = () => (cache ??= readSlices(query));
  const isLoss = (slice) => slice.track === 'Lost events';
  return {
    query,
    /** Slices and instants in time order. Args have flat keys, such as `a.list[0]`. */
    get slices() {
      return all().filter((slice) => !isLoss(slice));
    },
    get lossMarkers() {
      return all().filter(isLoss);
    },
    counters: () => query(COUNTERS),
    samples: () => query(SAMPLES),
    arrows() {
      const byId = new Map(all().map((slice) => [slice.id, slice]));
      return query('select slice_out, slice_in from flow').map((flow) => ({
        from: byId.get(flow.slice_out),
        to: byId.get(flow.slice_in),
      }));
    },
  };
}

/**
 * Calls `check` with the trace of each of `outputs` (one, or an array). It is a subtest, so that
 * without Perfetto the rest of test `t` still runs. In CI it is never skipped.
 */
export function inPerfetto(t, outputs, check) {
  return t.test('in Perfetto', { skip: process.env.CI !== 'true' && missing }, async () => {
    const traces = [];
    for (const { perfetto } of [outputs].flat()) traces.push(await readPerfetto(perfetto));
    await check(...traces);
  });
}
