#include "lib/read/chrome/profiles.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/read/v8/heapprofile.h"

#define BYTES_PER_PROFILE (2 * KiB)
#define NO_ROOM SIZE_MAX

struct trace_profile {
	struct v8_profile profile;
	uint64_t key, thread_key;
	struct deferred_text early_chunks;
};

static struct lasting_identity lasting(const struct origin *origin, struct identity id)
{
	struct str text = catalog_text(origin_catalog(origin), id.text);

	return (struct lasting_identity){
		id.number, id.text ? must_format("%.*s", (int)MIN(text.len, 256), text.data) : NULL
	};
}

/* The event is counted with the first sample that it completes, or as written at once if it
 * completes none. */
static void read_args(void *context, struct str args, struct position position)
{
	struct v8_profile *profile = &((struct trace_profile *)context)->profile;
	struct origin *origin = profile->nodes.origin;
	struct json_scanner scanner = json_scan(args.data, str_end(args));

	profile->uncounted = 1;

	const char *problem = v8_profile_read(profile, &scanner, NULL);

	if (scanner.error)
		problem = "the \"args\" of this event are no V8 CPU profile";
	if (!problem || !profile->uncounted)
		origin_count_received(origin);
	if (problem)
		origin_reject(origin, REASON_BAD_FIELD, position, problem);
	else
		origin->counts->written += profile->uncounted;
	profile->uncounted = 0;
}

static void reject_chunk(void *origin, struct str args, struct position position)
{
	(void)args;
	origin_reject(origin, REASON_BAD_FIELD, position,
		      "no Profile event has the pid and id of this ProfileChunk");
}

static void end_profile(struct profiles *profiles, size_t i, bool flush)
{
	struct trace_profile *item = profiles->items[i];

	if (flush)
		v8_profile_flush(&item->profile);
	deferred_text_release(&item->early_chunks, flush ? reject_chunk : NULL, profiles->origin);
	v8_profile_free(&item->profile);
	free(item);
	origin_release(profiles->origin, BYTES_PER_PROFILE);
	memmove(profiles->items + i, profiles->items + i + 1,
		(--profiles->count - i) * sizeof(struct trace_profile *));
}

static size_t find_or_add(struct profiles *profiles, uint64_t key, bool starts)
{
	for (size_t i = 0; i < profiles->count; i++) {
		if (profiles->items[i]->key != key)
			continue;
		if (!starts || !profiles->items[i]->profile.started)
			return i;
		end_profile(profiles, i, true);
		break;
	}
	if (profiles->count == PROFILES_MAX)
		end_profile(profiles, 0, true);
	if (!origin_reserve(profiles->origin, BYTES_PER_PROFILE))
		return NO_ROOM;

	struct trace_profile *item = must_alloc(sizeof(*item));

	item->key = key;
	item->profile.nodes.origin = item->early_chunks.origin = profiles->origin;
	ARRAY_RESERVE(profiles->items, profiles->capacity, profiles->count + 1);
	profiles->items[profiles->count] = item;
	return profiles->count++;
}

/* Concurrent profiles of one thread cover the same time and must not be summed, so a later one gets
 * its own thread. */
static void set_thread(const struct profiles *profiles, struct trace_profile *item,
		       const struct profile_event *event)
{
	uint64_t thread_key = catalog_identity_key(
		origin_catalog(profiles->origin), event->tid,
		catalog_identity_key(origin_catalog(profiles->origin), event->pid, 0));
	bool taken = false;

	for (size_t i = 0; i < profiles->count; i++)
		taken |= profiles->items[i]->thread_key == thread_key;
	item->profile.pid = lasting(profiles->origin, event->pid);
	item->profile.clock_ns = event->ts_ns;
	if (taken) {
		item->profile.tid = (struct lasting_identity){
			ID_ABSENT, must_format("profile %" PRIu64 " of tid %" PRId64, event->id,
					       event->tid.number)
		};
	} else {
		item->profile.tid = lasting(profiles->origin, event->tid);
		item->thread_key = thread_key;
	}
}

static enum heap_kind heap_kind_in(struct str args)
{
	struct json_scanner scanner = json_scan(args.data, str_end(args));
	struct json_string key;

	JSON_EACH_MEMBER(&scanner, key) {
		if (!str_is(key.raw, "type")) {
			json_skip(&scanner);
			continue;
		}

		struct str type = json_peek(&scanner) == '"' ? json_string(&scanner).raw : STR("");

		return str_is(type, heap_kind_name(HEAP_LIVE))        ? HEAP_LIVE
		       : str_is(type, heap_kind_name(HEAP_ALLOCATED)) ? HEAP_ALLOCATED
								      : HEAP_NONE;
	}
	return HEAP_LIVE;
}

static void put_heap_profile(struct origin *origin, const struct profile_event *event)
{
	struct identity tid = event->tid;
	/* Any other id only has to stay apart from the rest. */
	bool is_number =
		!tid.text && (tid.number == ID_ABSENT || (uint64_t)tid.number <= HEAP_MAX_TID);
	struct heap_profile profile = {
		.origin = origin,
		.pid = event->pid,
		.heap = { heap_kind_in(event->args),
			  is_number
				  ? (uint32_t)tid.number
				  : (uint32_t)catalog_identity_key(origin_catalog(origin), tid, 0) &
					    HEAP_MAX_TID },
		.ts_ns = event->ts_ns
	};
	struct json_scanner scanner = json_scan(event->args.data, str_end(event->args));
	const char *problem =
		profile.heap.kind ? heap_profile_read(&profile, &scanner, NULL)
				  : "a HeapProfile's \"type\" must be \"live\" or \"allocated\"";

	if (scanner.error)
		problem = "the \"args\" of this event are no V8 heap profile";
	if (problem)
		origin_reject(origin, REASON_BAD_FIELD, event->position, problem);
}

void profiles_put(struct profiles *profiles, const struct profile_event *event)
{
	if (event->part == PROFILE_OF_HEAP) {
		put_heap_profile(profiles->origin, event);
		return;
	}

	uint64_t key = catalog_identity_key(
		origin_catalog(profiles->origin), event->pid,
		event->id + (event->part == PROFILE_WHOLE ? (uint64_t)event->tid.number << 32 : 0));
	size_t i = find_or_add(profiles, key, event->part != PROFILE_CHUNK);

	if (i == NO_ROOM) {
		origin_reject(profiles->origin, REASON_NO_MEMORY, event->position,
			      "there is no memory for another CPU profile");
		return;
	}

	struct trace_profile *item = profiles->items[i];

	if (event->part == PROFILE_CHUNK && !item->profile.started) {
		if (!deferred_text_add(&item->early_chunks, event->args, event->position))
			origin_reject(profiles->origin, REASON_NO_MEMORY, event->position,
				      "too many ProfileChunk events come before their Profile");
		return;
	}
	if (event->part != PROFILE_CHUNK)
		set_thread(profiles, item, event);
	read_args(item, event->args, event->position);
	item->profile.started = true;
	deferred_text_release(&item->early_chunks, read_args, item);
	if (item->profile.ended || event->part == PROFILE_WHOLE)
		end_profile(profiles, i, true);
}

void profiles_end(struct profiles *profiles, bool flush)
{
	while (profiles->count)
		end_profile(profiles, profiles->count - 1, flush);
	free(profiles->items);
	*profiles = (struct profiles){ .origin = profiles->origin };
}
