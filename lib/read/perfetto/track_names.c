/* Tracks from other writers form a tree, but the model has only processes, threads and counters.
 *
 * So a track is named by its path from its process or thread: "disk A / reads", or for a counter
 * "disk A queue". A named track of slices becomes a thread, to keep that name. So does one with
 * flows, which only a thread's slices can have. No two tracks of a process get the same name. */
#include <inttypes.h>

#include "lib/read/perfetto/trace.h"

/* Further ancestors are ignored. This also ends a cycle. */
#define MAX_TRACK_DEPTH 64
/* Ancestors' names are omitted once they exceed this size. */
#define MAX_PATH_BYTES 1024

struct ancestry {
	const struct track *owner;       /* a process or thread; may be NULL */
	uint32_t names[MAX_TRACK_DEPTH]; /* of the tracks between, nearest first */
	size_t count;
};

static bool is_process_or_thread(const struct track *track)
{
	return track->kind == TRACK_OF_PROCESS || track->kind == TRACK_OF_THREAD;
}

static struct ancestry ancestry_of(const struct perfetto_trace *trace, const struct track *track)
{
	struct ancestry ancestry = { 0 };
	const struct track *at = track;
	size_t bytes = 0;

	for (int depth = 0; depth < MAX_TRACK_DEPTH && !ancestry.owner; depth++) {
		at = at->parent_uuid ? perfetto_find_track(trace, at->parent_uuid) : NULL;
		if (!at || at == track)
			break;
		if (is_process_or_thread(at))
			ancestry.owner = at;
		else if (at->name &&
			 (bytes += perfetto_text(trace, at->name).len) <= MAX_PATH_BYTES)
			ancestry.names[ancestry.count++] = at->name;
	}
	return ancestry;
}

/* Writes the track's full name to `path`. */
static void format_path(const struct perfetto_trace *trace, const struct track *track,
			struct str name, bool with_thread, struct buffer *path)
{
	struct ancestry ancestry = ancestry_of(trace, track);
	const struct track *owner = ancestry.owner;
	const char *separator = track->kind == TRACK_OF_VALUES ? " " : " / ";

	path->len = 0;
	if (with_thread && owner && owner->kind == TRACK_OF_THREAD) {
		struct str thread = owner->name ? perfetto_text(trace, owner->name) : STR("thread");

		buffer_format(path, "%.*s %" PRId64 "%s", (int)MIN(thread.len, MAX_PATH_BYTES),
			      thread.data, owner->tid.number, separator);
	}
	while (ancestry.count--) {
		buffer_append_str(path, perfetto_text(trace, ancestry.names[ancestry.count]));
		buffer_append_str(path, str_of(separator));
	}
	buffer_append_str(path, name);
}

/* `uses_of_name` counts both how many tracks want a name, and how many have been given it. */
static uint64_t key_of_name(const struct track *track, const struct buffer *path, bool is_given)
{
	unsigned table = 2u * (track->kind == TRACK_OF_VALUES) + is_given;

	return hash_str(buffer_str(path), hash_pair((uint64_t)track->pid.number, table));
}

static uint64_t count_use(struct perfetto_trace *trace, uint64_t key)
{
	uint64_t count = map_get(&trace->uses_of_name, key) + 1;

	map_set(&trace->uses_of_name, key, count);
	return count;
}

static void place(struct perfetto_trace *trace, struct track *track)
{
	const struct track *owner = ancestry_of(trace, track).owner;

	if (owner && track->kind != TRACK_OF_PROCESS) {
		track->pid = owner->pid;
		track->tid = owner->tid;
	}
	track->has_own_thread =
		track->event_count && track->kind != TRACK_OF_VALUES &&
		track->kind != TRACK_OF_CPU &&
		(track->name || track->has_flows || perfetto_is_too_long_to_sort(track));
	track->needs_name = track->has_own_thread || track->kind == TRACK_OF_VALUES;
	if (track->needs_name) {
		format_path(trace, track, perfetto_text(trace, track->name), false, &trace->json);
		count_use(trace, key_of_name(track, &trace->json, false));
	}
}

void perfetto_place_tracks(struct perfetto_trace *trace)
{
	for (size_t i = 0; i < trace->track_count; i++)
		if (trace->tracks[i].kind != TRACK_OF_THREAD)
			place(trace, &trace->tracks[i]);
}

void perfetto_name_track(struct perfetto_trace *trace, struct track *track, uint32_t event_name)
{
	uint32_t own = track->name ? track->name : event_name;
	struct buffer path = { 0 };

	format_path(trace, track, perfetto_text(trace, track->name), false, &path);

	bool is_shared = map_get(&trace->uses_of_name, key_of_name(track, &path, false)) > 1;

	format_path(trace, track, own ? perfetto_text(trace, own) : STR("(unnamed)"), is_shared,
		    &path);
	for (uint64_t count; (count = count_use(trace, key_of_name(track, &path, true))) > 1;)
		buffer_format(&path, " (%" PRIu64 ")", count);

	struct identity named = { .text = perfetto_add_text(trace, buffer_str(&path)),
				  .number = ID_ABSENT };

	track->thread =
		perfetto_thread(trace, track->pid, track->has_own_thread ? named : track->tid);
	if (!track->has_own_thread)
		track->name = named.text;
	track->needs_name = false;
	buffer_free(&path);
}
