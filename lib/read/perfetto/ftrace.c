/* Reads the ftrace markers that programs write in Android's atrace form, such as "B|PID|name".
 *
 * Each CPU has its own bundles, so a thread's markers are out of order, and the timeline pairs
 * them. An end may omit its pid, so the first pass learns it from the other markers. */
#include "lib/base/decimal.h"
#include "lib/read/perfetto/trace.h"

#define ATRACE_STACK_SLOT 1

struct marker {
	char phase;
	int64_t pid;
	struct str rest;
};

/* The phase is NUL if the text is not a marker. */
static struct marker parse_marker(struct str text)
{
	struct marker marker = { 0 };

	while (text.len && (text.data[text.len - 1] == '\n' || !text.data[text.len - 1]))
		text.len--;

	struct str phase = str_take_until(&text, '|');

	if (!decimal_to_integer(str_take_until(&text, '|'), &marker.pid) || marker.pid < 0)
		marker.pid = 0;
	if (phase.len == 1 && (marker.pid || *phase.data == 'E'))
		marker.phase = *phase.data;
	marker.rest = text;
	return marker;
}

/* Takes the last field, since the name before it may contain '|'. */
static struct str take_last(struct str *rest)
{
	const char *bar = memrchr(rest->data, '|', rest->len);
	struct str last = bar ? str_between(bar + 1, str_end(*rest)) : STR("");

	*rest = bar ? str_between(rest->data, bar) : *rest;
	return last;
}

/* An async slice is identified by its cookie, plus its track if it names one and otherwise its
 * name. */
static uint64_t take_async_id(struct marker *marker)
{
	bool names_track = marker->phase == 'G' || marker->phase == 'H';
	uint64_t cookie = hash_str(take_last(&marker->rest), names_track);

	return hash_str(names_track ? str_take_until(&marker->rest, '|') : marker->rest, cookie);
}

/* False for an unknown kind of marker. */
static bool emit_marker(struct perfetto_trace *trace, struct marker marker, struct event event)
{
	struct event_extras extras = { 0 };
	double value;

	switch (marker.phase) {
	case 'B':
	case 'E':
		event.kind = marker.phase == 'B' ? EVENT_BEGIN : EVENT_END;
		event.stack_slot = ATRACE_STACK_SLOT;
		break;
	case 'S':
	case 'G':
	case 'F':
	case 'H':
		event.kind = marker.phase == 'S' || marker.phase == 'G' ? EVENT_BEGIN : EVENT_END;
		event.flags = EVENT_HAS_ID | EVENT_ID_LOCAL;
		extras.id = take_async_id(&marker);
		break;
	case 'N':
		event.flags = EVENT_PROCESS_WIDE;
		event.category = perfetto_add_text(trace, str_take_until(&marker.rest, '|'));
		/* fall through */
	case 'I':
		event.kind = EVENT_INSTANT;
		break;
	case 'C': {
		struct str name = str_take_until(&marker.rest, '|');

		if (!name.len || !decimal_to_double(str_take_until(&marker.rest, '|'), &value) ||
		    !__builtin_isfinite(value))
			return false;
		event.kind = EVENT_COUNTER;
		event.value = value;
		marker.rest = name;
		break;
	}
	default:
		return false;
	}
	if (event.kind != EVENT_END)
		event.name = perfetto_add_text(trace, marker.rest);
	origin_accept(trace->origin, event, STR(""), &extras);
	return true;
}

static bool read_print(struct perfetto_trace *trace, const Pf__FtraceEvent *print)
{
	struct marker marker = parse_marker(str_of_bytes(print->print->text));
	/* Counters and async slices may be written on behalf of another process. */
	bool is_of_thread = marker.phase == 'B' || marker.phase == 'E' || marker.phase == 'I';

	if (!marker.phase || print->timestamp >= EVENT_MAX_BASE_NS)
		return false;
	if (trace->is_first_pass) {
		if (is_of_thread && marker.pid && !map_get(&trace->pid_of_tid, print->tid))
			map_set(&trace->pid_of_tid, print->tid, (uint64_t)marker.pid);
		return true;
	}

	struct event event = { .ts_ns = (int64_t)print->timestamp +
					trace->shared_clocks[PERFETTO_CLOCK_OF_BOOT].shift_ns };

	event.thread = is_of_thread ? perfetto_system_thread(trace, 0, print->tid)
				    : perfetto_system_thread(trace, marker.pid, marker.pid);
	return emit_marker(trace, marker, event);
}

/* Scheduler events are often the only source of a thread's name. */
static void note_thread_names(struct perfetto_trace *trace, const Pf__FtraceBundle *bundle)
{
	const Pf__CompactSched *compact = bundle->compact_sched;

	for (size_t i = 0; i < bundle->n_events; i++) {
		const Pf__SchedSwitch *change = bundle->events[i]->sched_switch;

		if (!change)
			continue;
		perfetto_note_thread_name(trace, change->previous_tid,
					  str_of_bytes(change->previous_name));
		perfetto_note_thread_name(trace, change->next_tid, str_of_bytes(change->next_name));
	}
	for (size_t i = 0; compact && i < MIN(compact->n_next_tids, compact->n_next_name_indexes);
	     i++)
		if (compact->next_name_indexes[i] < compact->n_names)
			perfetto_note_thread_name(
				trace, compact->next_tids[i],
				str_of_bytes(compact->names[compact->next_name_indexes[i]]));
}

void perfetto_read_ftrace(struct perfetto_trace *trace, const Pf__FtraceBundle *bundle)
{
	const Pf__CompactSched *compact = bundle->compact_sched;
	size_t others = compact ? compact->n_next_tids + compact->n_woken_tids : !bundle->n_events;

	for (size_t i = 0; i < bundle->n_events; i++)
		others += !bundle->events[i]->print || !read_print(trace, bundle->events[i]);
	if (trace->is_first_pass)
		note_thread_names(trace, bundle);
	else
		perfetto_leave_out(trace, LEFT_OUT_FTRACE, others);
}
