#include "lib/rules/trees.h"

#include "lib/base/alloc.h"
#include "lib/model/lane.h"

#define FIRST_PRUNE_COUNT 1024

static uint64_t async_key(const struct catalog *catalog, const struct event *event)
{
	return hash_pair(event_id(event) + (event->flags & EVENT_ID_HEX ? UINT64_C(1) << 63 : 0),
			 (uint64_t)catalog_process_of(catalog, event->thread) << 32 |
				 event->category);
}

/* Times are never near INT64_MIN, so the result is never 0. */
static uint64_t encode_time(int64_t ns)
{
	return (uint64_t)ns ^ UINT64_C(1) << 63;
}

static void prune(struct open_trees *trees, int64_t now_ns)
{
	struct map old = trees->async_until;

	trees->async_until = (struct map){ 0 };
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value >= encode_time(now_ns))
			map_set(&trees->async_until, old.slots[i].key, old.slots[i].value);
	trees->prune_at =
		MIN(2 * trees->async_until.count,
		    MAX(trees->async_until.count + FIRST_PRUNE_COUNT, TREES_MAX_WINDOWS - 2));
	map_free(&old);
}

bool open_trees_add(struct open_trees *trees, const struct catalog *catalog,
		    const struct event *root)
{
	int64_t end_ns = event_nesting_end_ns(root);

	if (!event_is_async(root)) {
		trees->until_ns = trees->any && trees->thread == root->thread
					  ? MAX(trees->until_ns, end_ns)
					  : end_ns;
		trees->any = true;
		trees->thread = root->thread;
		if (root->flags & EVENT_CONTINUES)
			trees->open_thread = root->thread;
		return true;
	}

	uint64_t key = async_key(catalog, root);

	if (trees->async_until.count > MAX(trees->prune_at, FIRST_PRUNE_COUNT))
		prune(trees, root->ts_ns);
	if (trees->async_until.count >= TREES_MAX_WINDOWS)
		return false;
	map_set(&trees->async_until, key,
		MAX(map_get(&trees->async_until, key), encode_time(end_ns)));
	if (root->flags & EVENT_CONTINUES)
		map_set(&trees->async_until, ~key, encode_time(end_ns));
	return true;
}

bool open_trees_contain(const struct open_trees *trees, const struct catalog *catalog,
			const struct event *event)
{
	enum lane_kind lane = lane_kind_of(event);

	if (lane == LANE_ASYNC)
		return trees->async_until.count &&
		       encode_time(event_nesting_end_ns(event)) <=
			       map_get(&trees->async_until, async_key(catalog, event));
	return lane == LANE_THREAD && trees->any && trees->thread == event->thread &&
	       event_nesting_end_ns(event) <= trees->until_ns;
}

bool open_trees_contain_open(const struct open_trees *trees, const struct catalog *catalog,
			     const struct event *piece)
{
	return event_is_async(piece) ? map_get(&trees->async_until, ~async_key(catalog, piece)) != 0
				     : trees->open_thread == piece->thread;
}

void open_trees_free(struct open_trees *trees)
{
	map_free(&trees->async_until);
}

static uint64_t process_key(struct track_keys *keys, uint32_t process)
{
	ARRAY_RESERVE(keys->of_process, keys->process_capacity, process + 1ul);
	if (!keys->of_process[process])
		keys->of_process[process] = catalog_process_key(keys->catalog, process);
	return keys->of_process[process];
}

static uint64_t thread_key(struct track_keys *keys, uint32_t thread)
{
	ARRAY_RESERVE(keys->of_thread, keys->thread_capacity, thread + 1ul);
	if (!keys->of_thread[thread]) {
		struct identity id = catalog_thread(keys->catalog, thread);

		keys->of_thread[thread] =
			catalog_identity_key(keys->catalog, id, process_key(keys, id.owner));
	}
	return keys->of_thread[thread];
}

struct window window_of(struct track_keys *keys, const struct event *event)
{
	enum lane_kind lane = lane_kind_of(event);
	struct window window = { 0, event_extras(event).began_ns,
				 lane == LANE_SAMPLES ? event->ts_ns : event_end_ns(event) };

	if (lane == LANE_ASYNC)
		window.key =
			hash_str(catalog_text(keys->catalog, event->category),
				 hash_pair(event_id(event),
					   process_key(keys, catalog_process_of(keys->catalog,
										event->thread)) +
						   (event->flags & EVENT_ID_HEX)));
	else
		window.key = thread_key(keys, event->thread) + lane;
	return window;
}

/* A sample taken at a slice's end time belongs to what follows, so the end is excluded. */
struct window sample_window_of(struct track_keys *keys, const struct event *event,
			       bool is_process_wide)
{
	uint64_t owner =
		is_process_wide
			? process_key(keys, catalog_process_of(keys->catalog, event->thread))
			: thread_key(keys, event->thread);

	return (struct window){ owner + LANE_SAMPLES, event_extras(event).began_ns,
				event->kind == EVENT_SAMPLE ? event->ts_ns
							    : event_end_ns(event) - 1 };
}

uint64_t slice_key(struct track_keys *keys, const struct event *piece)
{
	struct window window = window_of(keys, piece);

	return hash_str(catalog_text(keys->catalog, piece->name),
			hash_pair(window.key, (uint64_t)window.start_ns));
}

void track_keys_free(struct track_keys *keys)
{
	free(keys->of_thread);
	free(keys->of_process);
}
