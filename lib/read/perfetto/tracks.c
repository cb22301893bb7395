/* Says which thread, and which kind of lane, each track stands for. */
#include "lib/base/alloc.h"
#include "lib/read/perfetto/trace.h"

/* In our own files a pid with one name is one process, so that rotated files merge. */
uint32_t perfetto_thread(struct perfetto_trace *trace, struct identity pid, struct identity tid)
{
	struct origin *origin = trace->origin;
	uint64_t key = hash_pair(hash_pair((uint64_t)pid.number, (uint64_t)tid.number), tid.text);
	uint32_t thread = (uint32_t)map_get(&trace->thread_of_ids, key);

	if (thread)
		return thread;
	if (trace->is_ours)
		origin_name_sender(origin, catalog_text(origin_catalog(origin),
							(uint32_t)map_get(&trace->name_of_pid,
									  (uint64_t)pid.number)));
	thread = origin_thread(origin, pid, tid);
	map_set(&trace->thread_of_ids, key, thread);
	return thread;
}

static struct track *find(struct perfetto_trace *trace, uint64_t uuid)
{
	size_t index = map_get(&trace->track_of_uuid, uuid);

	return index ? &trace->tracks[index - 1] : NULL;
}

static struct track *add(struct perfetto_trace *trace, uint64_t uuid)
{
	ARRAY_RESERVE(trace->tracks, trace->track_capacity, trace->track_count + 1);
	map_set(&trace->track_of_uuid, uuid, ++trace->track_count);
	trace->tracks[trace->track_count - 1] =
		(struct track){ .kind = TRACK_OF_IDS, .pid.number = ID_ABSENT, .unit = 1 };
	return &trace->tracks[trace->track_count - 1];
}

struct track *perfetto_track(struct perfetto_trace *trace, uint64_t uuid)
{
	struct track *track = find(trace, uuid);

	if (likely(track))
		return track;
	track = add(trace, uuid);
	track->kind = uuid ? TRACK_OF_IDS : TRACK_OF_TRACE;
	track->thread = perfetto_thread(trace, track->pid, track->pid);
	return track;
}

static void set_property(struct perfetto_trace *trace, uint32_t thread, enum property property,
			 uint32_t text, int64_t number)
{
	struct event event = { .kind = EVENT_PROPERTY,
			       .thread = thread,
			       .property = property,
			       .name = text,
			       .number = number };

	if (text || number)
		origin_emit(trace->origin, event, STR(""), NULL);
}

static void describe_process(struct perfetto_trace *trace, struct track *track,
			     const Pf__ProcessDescriptor *process)
{
	uint32_t name = perfetto_add_text(trace, process->name);

	if (name)
		map_set(&trace->name_of_pid, (uint64_t)process->pid, name);
	track->kind = TRACK_OF_PROCESS;
	track->pid = identity_of_number(process->pid);
	track->thread = perfetto_thread(trace, track->pid, track->pid);
	set_property(trace, track->thread, PROPERTY_PROCESS_NAME, name, 0);
	set_property(trace, track->thread, PROPERTY_PROCESS_SORT_INDEX, 0, process->sort_index);
	if (process->n_labels)
		set_property(trace, track->thread, PROPERTY_PROCESS_LABELS,
			     perfetto_add_text(trace, process->labels[0]), 0);
}

static void describe_thread(struct perfetto_trace *trace, struct track *track,
			    const Pf__ThreadDescriptor *thread)
{
	track->kind = TRACK_OF_THREAD;
	track->pid = identity_of_number(thread->pid);
	track->thread = perfetto_thread(trace, track->pid, identity_of_number(thread->tid));
	set_property(trace, track->thread, PROPERTY_THREAD_NAME,
		     perfetto_add_text(trace, thread->name), 0);
	set_property(trace, track->thread, PROPERTY_THREAD_SORT_INDEX, 0, thread->sort_index);
	if (trace->is_ours && thread->sample_unit <= UNIT_BYTES)
		set_property(trace, track->thread, PROPERTY_SAMPLE_UNIT, 0, thread->sample_unit);
}

/* Ours go back to what they were laid out from. Another writer's track is a thread, to keep its
 * name. */
static void describe_other(struct perfetto_trace *trace, struct track *track,
			   const Pf__TrackDescriptor *descriptor)
{
	const struct track *parent =
		descriptor->has_parent_uuid ? find(trace, descriptor->parent_uuid) : NULL;
	const Pf__CounterDescriptor *counter = descriptor->counter;

	track->name = perfetto_add_text(trace, descriptor->has_name ? descriptor->name
								    : descriptor->static_name);
	track->pid = parent ? parent->pid : track->pid;
	track->thread = parent && parent->thread ? parent->thread
						 : perfetto_thread(trace, track->pid, track->pid);
	if (counter) {
		track->kind = counter->type == PERFETTO_COUNTER_OF_CPU_TIME ? TRACK_OF_CPU
									    : TRACK_OF_VALUES;
		track->is_incremental = counter->is_incremental;
		track->unit = counter->unit_multiplier ? (double)counter->unit_multiplier : 1;
	} else if (trace->is_ours && parent) {
		track->kind = parent->kind == TRACK_OF_THREAD ? TRACK_OF_THREAD : TRACK_OF_IDS;
	} else if (trace->is_ours) {
		track->kind = str_is(str_of_bytes(descriptor->name), "Lost events")
				      ? TRACK_OF_LOSSES
				      : TRACK_OF_TRACE;
	} else if (track->name) {
		track->kind = TRACK_OF_THREAD;
		track->thread = perfetto_thread(
			trace, track->pid,
			(struct identity){ .text = track->name, .number = ID_ABSENT });
	}
}

void perfetto_describe_track(struct perfetto_trace *trace, const Pf__TrackDescriptor *descriptor)
{
	struct track *track = find(trace, descriptor->uuid);

	track = track ? track : add(trace, descriptor->uuid);
	if (descriptor->thread)
		describe_thread(trace, track, descriptor->thread);
	else if (descriptor->process)
		describe_process(trace, track, descriptor->process);
	else
		describe_other(trace, track, descriptor);
}
