#include "lib/model/track_table.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/heap.h"
#include "lib/base/map.h"
#include "lib/base/units.h"

/* Made-up ids lie above any that Linux gives out. */
#define FIRST_SPARE_ID 5000000
#define SPARE_ID_SPREAD 1000000
/* Processes this far apart are on different clocks, and one axis would show neither. */
#define AXIS_MAX_GAP_NS (30 * NS_PER_DAY)

void track_table_grow(struct track_table *track_table)
{
	uint32_t count = catalog_count(track_table->catalog, TABLE_THREADS);

	ARRAY_RESERVE(track_table->threads, track_table->thread_capacity, count);
	ARRAY_RESERVE(track_table->processes, track_table->process_capacity,
		      catalog_count(track_table->catalog, TABLE_PROCESSES));
	for (; track_table->thread_count < count; track_table->thread_count++) {
		struct process_info *process =
			process_info_of(track_table, track_table->thread_count);

		if (!process->first_thread)
			process->first_thread = track_table->thread_count;
	}
}

static int32_t to_sort_index(int64_t number)
{
	return (int32_t)MAX(INT32_MIN, MIN(number, INT32_MAX));
}

void track_table_set_property(struct track_table *track_table, const struct event *property)
{
	struct process_info *process = process_info_of(track_table, property->thread);
	struct thread_info *thread = &track_table->threads[property->thread];

	switch ((enum property)property->property) {
	case PROPERTY_PROCESS_NAME:
		process->name = property->name;
		break;
	case PROPERTY_PROGRAM:
		process->program = property->name;
		break;
	case PROPERTY_PROCESS_LABELS:
		process->labels = property->name;
		break;
	case PROPERTY_PROCESS_SORT_INDEX:
		process->sort_index = to_sort_index(property->number);
		break;
	case PROPERTY_CLOCK_SHIFT_NS:
		process->clock_shift_ns = property->number;
		break;
	case PROPERTY_LATEST_NS:
		process->has_earlier = property->number != INT64_MIN;
		process->earlier_ns = property->number;
		break;
	case PROPERTY_THREAD_NAME:
		thread->name = property->name;
		break;
	case PROPERTY_THREAD_SORT_INDEX:
		thread->sort_index = to_sort_index(property->number);
		break;
	case PROPERTY_SAMPLE_UNIT:
		thread->unit = (enum sample_unit)property->number;
		break;
	case PROPERTY_HOST:
		process->host = property->name;
		break;
	case PROPERTY_SCRIPT_USER:
		process->script_user = property->number;
		break;
	case PROPERTY_SCRIPTS_NS: /* its log and its socket may each give one */
		if (!process->scripts_ns || property->number < process->scripts_ns)
			process->scripts_ns = property->number;
		break;
	case PROPERTY_MONOTONIC_SHIFT_NS: /* these four are the timeline's own */
	case PROPERTY_ENDPOINT_SHIFT_NS:
	case PROPERTY_RUNS_AHEAD:
	case PROPERTY_HEARTBEAT:
	case PROPERTY_COUNT:
		break;
	}
}

bool track_table_get_property(const struct track_table *track_table, struct event *event)
{
	const struct process_info *process = process_info_of(track_table, event->thread);
	const struct thread_info *thread = &track_table->threads[event->thread];
	const uint32_t texts[PROPERTY_COUNT] = {
		[PROPERTY_PROCESS_NAME] = process->name,
		[PROPERTY_PROGRAM] = process->program,
		[PROPERTY_PROCESS_LABELS] = process->labels,
		[PROPERTY_THREAD_NAME] = thread->name,
		[PROPERTY_HOST] = process->host,
	};
	const int64_t numbers[PROPERTY_COUNT] = {
		[PROPERTY_PROCESS_SORT_INDEX] = process->sort_index,
		[PROPERTY_CLOCK_SHIFT_NS] = process->clock_shift_ns,
		[PROPERTY_LATEST_NS] = MAX(process->has_earlier ? process->earlier_ns : INT64_MIN,
					   process->timed ? process->last_ns : INT64_MIN),
		[PROPERTY_THREAD_SORT_INDEX] = thread->sort_index,
		[PROPERTY_SAMPLE_UNIT] = thread->unit,
		[PROPERTY_SCRIPT_USER] = process->script_user,
		[PROPERTY_SCRIPTS_NS] = process->scripts_ns,
	};

	event->size = sizeof(*event);
	event->kind = EVENT_PROPERTY;
	event->name = texts[event->property];
	event->number = numbers[event->property];
	return event->name || event->number || event->property == PROPERTY_LATEST_NS;
}

static uint64_t stored_time(int64_t ns)
{
	return (uint64_t)ns + EVENT_MAX_NS + 1;
}

void track_table_note_piece(struct track_table *track_table, const struct event *piece)
{
	uint64_t key = nesting_key_of(track_table, piece);
	uint64_t start = stored_time(piece->ts_ns), end = stored_time(event_end_ns(piece));

	if (piece->flags & EVENT_CONTINUED) {
		map_set(&track_table->resumed_at, key,
			MAX(map_get(&track_table->resumed_at, key), start));
		track_table->last_resumed = MAX(track_table->last_resumed, start);
	}
	if (piece->flags & EVENT_CONTINUES) {
		map_set(&track_table->cut_at, key, end);
		if (!track_table->first_cut || end < track_table->first_cut)
			track_table->first_cut = end;
	}
}

bool track_table_may_enclose(const struct track_table *track_table, const struct event *slice)
{
	uint64_t start = stored_time(slice->ts_ns);

	if (start > track_table->last_resumed &&
	    (!track_table->first_cut || start < track_table->first_cut))
		return false;

	uint64_t key = nesting_key_of(track_table, slice);
	uint64_t resumed = map_get(&track_table->resumed_at, key),
		 cut = map_get(&track_table->cut_at, key);

	return start < resumed ||
	       (start == resumed && (!slice->dur_ns || !(slice->flags & EVENT_CONTINUED))) ||
	       (cut && start >= cut && !(slice->flags & EVENT_CONTINUES));
}

static bool fits_viewers(struct identity id)
{
	return !id.text && id.number >= 0 && id.number <= INT32_MAX;
}

static bool claim(struct map *taken, uint64_t scope, int64_t id)
{
	uint64_t key = scope << 32 | (uint64_t)id;

	if (map_get(taken, key))
		return false;
	map_set(taken, key, 1);
	return true;
}

/* Chosen by hash, so that it is the same from one file to the next. */
static int32_t claim_spare(const struct track_table *track_table, struct map *taken, uint64_t scope,
			   uint32_t sender, struct identity id)
{
	uint64_t hash = hash_str(catalog_text(track_table->catalog, sender), (uint64_t)id.number);
	uint64_t spread = SPARE_ID_SPREAD + (taken->count & ~(size_t)0xffff) * 4;
	int32_t spare;

	hash = hash_str(catalog_text(track_table->catalog, id.text), hash);
	do {
		spare = (int32_t)(FIRST_SPARE_ID + hash % spread);
		hash = hash_pair(hash, 0);
	} while (!claim(taken, scope, spare));
	return spare;
}

/* For both processes and threads, real ids are given out first, so that a made-up one never takes
 * their place. */
static void number_processes(struct track_table *track_table)
{
	uint32_t count = catalog_count(track_table->catalog, TABLE_PROCESSES);
	struct map taken = { 0 };

	for (uint32_t i = 1; i < count; i++) {
		struct identity id = catalog_process(track_table->catalog, i);

		if (track_table->processes[i].present && fits_viewers(id) &&
		    claim(&taken, 0, id.number))
			track_table->processes[i].pid = (int32_t)id.number;
	}
	for (uint32_t i = 1; i < count; i++) {
		struct identity id = catalog_process(track_table->catalog, i);

		if (!track_table->processes[i].pid)
			track_table->processes[i].pid =
				claim_spare(track_table, &taken, 0, id.owner, id);
	}
	map_free(&taken);
}

static void number_threads(struct track_table *track_table)
{
	struct map taken = { 0 };

	for (uint32_t i = 1; i < track_table->thread_count; i++) {
		struct identity id = catalog_thread(track_table->catalog, i);

		if (fits_viewers(id) && claim(&taken, id.owner, id.number))
			track_table->threads[i].tid = (int32_t)id.number;
	}
	for (uint32_t i = 1; i < track_table->thread_count; i++) {
		struct identity id = catalog_thread(track_table->catalog, i);
		int32_t pid = track_table->processes[id.owner].pid;

		if (id.number == ID_ABSENT && !id.text && claim(&taken, id.owner, pid))
			track_table->threads[i].tid = pid;
		else if (!fits_viewers(id))
			track_table->threads[i].tid =
				claim_spare(track_table, &taken, id.owner, 0, id);
	}
	map_free(&taken);
}

static void find_axes(struct track_table *track_table)
{
	uint32_t count = catalog_count(track_table->catalog, TABLE_PROCESSES);
	uint32_t *members = must_alloc(count * sizeof(*members));
	struct heap by_start = { 0 };

	for (uint32_t i = 0; i < count; i++)
		if (track_table->processes[i].timed)
			heap_push(&by_start, track_table->processes[i].first_ns, i);
	while (by_start.count) {
		int64_t start_ns = by_start.items[0].key, end_ns = start_ns;
		uint32_t member_count = 0;

		while (by_start.count && by_start.items[0].key - AXIS_MAX_GAP_NS <= end_ns) {
			members[member_count] = heap_pop(&by_start);
			end_ns = MAX(end_ns, track_table->processes[members[member_count]].last_ns);
			member_count++;
		}
		while (member_count--) {
			track_table->processes[members[member_count]].axis_start_ns = start_ns;
			track_table->processes[members[member_count]].axis_end_ns = end_ns;
		}
	}
	heap_free(&by_start);
	free(members);
}

void track_table_finalize(struct track_table *track_table)
{
	number_processes(track_table);
	number_threads(track_table);
	find_axes(track_table);
}

void track_table_free(struct track_table *track_table)
{
	free(track_table->processes);
	free(track_table->threads);
	map_free(&track_table->trace_starts);
	map_free(&track_table->resumed_at);
	map_free(&track_table->cut_at);
}

static void append_id(const struct track_table *track_table, const char *kind, struct identity id,
		      struct buffer *out)
{
	buffer_format(out, "%s ", kind);
	if (id.text)
		buffer_append_str(out, catalog_text(track_table->catalog, id.text));
	else
		buffer_format(out, "%" PRId64, id.number);
}

static void append_name_and_id(const struct track_table *track_table, uint32_t name,
			       const char *kind, struct identity id, struct buffer *out)
{
	buffer_append_str(out, catalog_text(track_table->catalog, name));
	if (id.number == ID_ABSENT)
		return;
	buffer_append_str(out, name ? STR(" (") : STR(""));
	append_id(track_table, kind, id, out);
	buffer_append_str(out, name ? STR(")") : STR(""));
}

void track_table_append_process_name(const struct track_table *track_table, uint32_t process,
				     struct buffer *out)
{
	const struct process_info *entry = &track_table->processes[process];
	struct identity id = catalog_process(track_table->catalog, process);
	uint32_t name = entry->name ? entry->name : entry->program;

	if (entry->host && name)
		buffer_format(out,
			      "%.*s: ", STR_ARG(catalog_text(track_table->catalog, entry->host)));
	name = name ? name : entry->host;
	if (fits_viewers(id) && id.number == entry->pid)
		buffer_append_str(out, catalog_text(track_table->catalog, name));
	else
		append_name_and_id(track_table, name ? name : entry->source, "pid", id, out);
}

void track_table_append_thread_name(const struct track_table *track_table, uint32_t thread,
				    struct buffer *out)
{
	struct identity id = catalog_thread(track_table->catalog, thread);
	uint32_t name = track_table->threads[thread].name;

	if (fits_viewers(id))
		buffer_append_str(out, catalog_text(track_table->catalog, name));
	else
		append_name_and_id(track_table, name || id.number != ID_ABSENT ? name : id.text,
				   "tid", id, out);
}

/* If the id had to change, the name already includes the original. */
static void append_shown_id(struct buffer *out, size_t start, const char *kind, struct identity id,
			    int32_t shown_id)
{
	bool named = out->len > start;

	if (!named || (!id.text && id.number == shown_id))
		buffer_format(out, named ? " (%s %d)" : "%s %d", kind, shown_id);
}

void track_table_append_process_title(const struct track_table *track_table, uint32_t process,
				      struct buffer *out)
{
	size_t start = out->len;

	track_table_append_process_name(track_table, process, out);
	append_shown_id(out, start, "pid", catalog_process(track_table->catalog, process),
			track_table->processes[process].pid);
}

void track_table_append_thread_title(const struct track_table *track_table, uint32_t thread,
				     struct buffer *out)
{
	struct identity id = catalog_thread(track_table->catalog, thread);

	track_table_append_process_title(track_table, id.owner, out);
	/* A file without ids has one thread, so a made-up number would say nothing. */
	if (id.number == ID_ABSENT && !id.text && !track_table->threads[thread].name &&
	    catalog_process(track_table->catalog, id.owner).number == ID_ABSENT)
		return;
	buffer_append_str(out, STR(" / "));

	size_t start = out->len;

	track_table_append_thread_name(track_table, thread, out);
	append_shown_id(out, start, "tid", id, track_table->threads[thread].tid);
}

uint32_t track_table_threads_with(const struct track_table *track_table, unsigned kinds)
{
	uint32_t count = 0;

	for (uint32_t i = 1; i < track_table->thread_count; i++)
		count += (track_table->threads[i].kinds & kinds) != 0;
	return count;
}

uint32_t track_table_span(const struct track_table *track_table, int64_t *start_ns, int64_t *end_ns)
{
	uint32_t first = 0;

	*start_ns = *end_ns = 0;
	for (uint32_t i = 1; i < track_table->thread_count; i++) {
		const struct process_info *process = process_info_of(track_table, i);

		if (process->timed) {
			*start_ns = first ? MIN(*start_ns, process->first_ns) : process->first_ns;
			*end_ns = first ? MAX(*end_ns, process->last_ns) : process->last_ns;
			first = first ? first : i;
		}
	}
	return first;
}
