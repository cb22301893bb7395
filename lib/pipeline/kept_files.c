/* A file's metadata has, in this order: an empty entry under the key of each route that had
 * keep_trace, followed by that route's decisions; and the hashes of all traces, under TRACES_KEY.
 */
#include "lib/pipeline/kept_files.h"

#include <errno.h>

#include "lib/base/units.h"
#include "lib/pipeline/announced_traces.h"
#include "lib/pipeline/trace_past.h"
#include "lib/spool/block_file.h"

#define TRACES_KEY "traces"
/* A trace that was in none of this many segments before counts as new. */
#define SEGMENTS_FOR_COUNT 8
/* The most that a trace is expected to have begun before its deciding span. */
#define EARLIER_SPANS_NS NS_PER_MINUTE
#define MAX_SPOOLED_FILTER_BYTES (2 * MiB)

/* One reading of one file. Either function may be NULL. */
struct reading {
	uint64_t key;
	spill_reader *take_decisions;
	void *context;
	void (*take_trace)(struct reading *reading, uint64_t hash);
	const struct present_traces *present; /* if set, only these are taken */
	struct decisions *decisions;
	struct bloom counted;
	uint64_t count;
	int64_t started_ns;
};

struct writing {
	struct metadata_file *file;
	struct str key;
};

static struct kept_files *files_of(struct trace_history *history)
{
	return CONTAINER_OF(history, struct kept_files, history);
}

static void take_traces(struct reading *reading, struct str hashes)
{
	for (size_t at = 0; at + sizeof(uint64_t) <= hashes.len; at += sizeof(uint64_t))
		if (!reading->present ||
		    unlikely(bloom_has(&reading->present->filter, load_u64(hashes.data + at))))
			reading->take_trace(reading, load_u64(hashes.data + at));
}

/* Returns whether the route had keep_trace in that segment. With no key, any route will do. */
static bool read_file(const struct kept_files *files, uint64_t segment, struct reading *reading)
{
	struct block_file file;
	struct block block;
	struct buffer copy = { 0 };
	bool has_route = !reading->key, is_over = false;

	block_file_adopt(&file, store_open(files->state_dir, segment, STORE_KEPT), NULL);
	while (!is_over && block_file_next(&file, &block)) {
		reading->started_ns = block.arrival_ns;
		for (struct str key, value;
		     !is_over && metadata_take(&block.metadata, &key, &value);) {
			if (str_is(key, TRACES_KEY)) {
				is_over = !has_route || !reading->take_trace;
				take_traces(reading, is_over ? STR("") : value);
			} else if (str_equal(key, STR_OF_VALUE(reading->key))) {
				has_route = true;
				copy.len = 0;
				buffer_append_str(&copy, value);
				if (reading->take_decisions && copy.len)
					reading->take_decisions(reading->context, &copy);
			}
		}
	}
	block_file_close(&file);
	buffer_free(&copy);
	return has_route;
}

void kept_files_read_decisions(struct kept_files *files, uint64_t key, spill_reader *reader,
			       void *context)
{
	struct reading reading = { .key = key, .take_decisions = reader, .context = context };

	for (size_t i = 0; i < files->earlier.count; i++) {
		if (read_file(files, files->earlier.numbers[i], &reading))
			map_set(&files->with_rule, hash_pair(key, files->earlier.numbers[i]), 1);
		files->oldest_ns = i ? files->oldest_ns : reading.started_ns;
	}
}

static void note_incomplete(struct reading *reading, uint64_t hash)
{
	if (decisions_of_hash(reading->decisions, hash).matched)
		decisions_add(reading->decisions, hash, 0,
			      (struct decision){ .is_incomplete = true });
}

void kept_files_find_incomplete(const struct kept_files *files, uint64_t key,
				const struct recalling *recalling, bool is_frugal)
{
	struct decisions *decisions = recalling->decisions;
	struct reading reading = { .key = key,
				   .take_trace = note_incomplete,
				   .present = recalling->present,
				   .decisions = decisions };

	decisions->started_ns = files->now_ns;
	if (files->are_older_forgotten)
		decisions->forgotten_ns = files->oldest_ns;
	if (!decisions->look_back_count ||
	    (is_frugal && files->now_ns - decisions->longest_ns - EARLIER_SPANS_NS >
				  store_opened_ns(files->state_dir, files->first_spooled)))
		return;
	for (size_t i = 0;
	     i < files->earlier.count && files->earlier.numbers[i] < files->first_spooled; i++)
		read_file(files, files->earlier.numbers[i], &reading);
}

static void recall(struct trace_history *history, uint64_t route_key, struct decisions *decisions)
{
	struct recalling recalling = { decisions, &history->present, false };

	kept_files_read_decisions(files_of(history), route_key, decisions_recall, &recalling);
	kept_files_find_incomplete(files_of(history), route_key, &recalling, false);
}

static void write_entry(void *context, struct buffer *value)
{
	const struct writing *writing = context;

	metadata_file_append(writing->file, writing->key, buffer_str(value));
}

static void save(struct trace_history *history, uint64_t route_key, struct decisions *decisions)
{
	struct kept_files *files = files_of(history);
	struct writing writing = { &files->file, STR_OF_VALUE(route_key) };

	/* A segment without traces has nothing to look back for, and needs no file. */
	if (!history->present.count)
		return;
	files->file.arrival_ns = files->now_ns;
	write_entry(&writing, &(struct buffer){ 0 });
	decisions_save(decisions, write_entry, &writing);
}

/* In a segment where the route had no keep_trace, it has written every trace already. */
static int load(struct trace_history *history, uint64_t route_key, struct trace_query *query)
{
	const struct kept_files *files = files_of(history);
	int err = 0;

	for (size_t i = 0; i < files->earlier.count && (!err || err == -ENOENT); i++) {
		uint64_t segment = files->earlier.numbers[i];

		if (segment >= files->first_spooled &&
		    map_get(&files->with_rule, hash_pair(route_key, segment)))
			err = trace_past_load(files->state_dir, segment, query);
	}
	return err == -ENOENT ? 0 : err;
}

static void count_earlier(struct reading *reading, uint64_t hash)
{
	reading->count += bloom_add(&reading->counted, hash);
}

static uint64_t count_new(struct trace_history *history)
{
	struct kept_files *files = files_of(history);
	struct reading reading = { .take_trace = count_earlier, .present = &history->present };

	if (files->is_counted || !history->present.count)
		return files->new_count;
	bloom_init(&reading.counted, 128 * KiB);
	for (size_t i = files->earlier.count - MIN(files->earlier.count, SEGMENTS_FOR_COUNT);
	     i < files->earlier.count; i++)
		read_file(files, files->earlier.numbers[i], &reading);
	bloom_free(&reading.counted);
	files->is_counted = true;
	return files->new_count =
		       history->present.count - MIN(reading.count, history->present.count);
}

/* A list may miss a few of its segment's traces, so it serves only where nothing but counts depends
 * on it. */
static void add_announced(struct trace_history *history, struct decisions *decisions,
			  bool is_looked_back)
{
	const struct kept_files *files = files_of(history);
	struct reading reading = { .take_trace = count_earlier };
	struct announced_traces announced = { files->state_dir,
					      files->segment,
					      0,
					      UINT64_MAX,
					      decisions,
					      &history->present,
					      is_looked_back,
					      is_looked_back ? &reading.counted : NULL };
	uint64_t listed_bytes =
		store_bytes(files->state_dir, STORE_KEPT, files->first_spooled, files->segment);

	bloom_init(&reading.counted, MIN(16 * KiB + listed_bytes, MAX_SPOOLED_FILTER_BYTES));
	for (size_t i = 0; is_looked_back && i < files->earlier.count; i++)
		if (files->earlier.numbers[i] >= files->first_spooled)
			read_file(files, files->earlier.numbers[i], &reading);
	announced_traces_add_new(&announced);
	bloom_free(&reading.counted);
	announced_traces_recall(&announced);
}

void kept_files_init(struct kept_files *files, const char *state_dir, uint64_t segment)
{
	*files = (struct kept_files){
		.history = { .add_announced = add_announced,
			     .recall = recall,
			     .save = save,
			     .load = load,
			     .count_new = count_new },
		.state_dir = state_dir,
		.segment = segment,
		.first_spooled = store_first_within(state_dir, segment, UINT64_MAX, UINT64_MAX),
		.file = { .state_dir = state_dir, .number = segment, .kind = STORE_KEPT },
	};
	files->are_older_forgotten = store_list_recent(state_dir, STORE_KEPT, files->first_spooled,
						       segment, &files->earlier);
}

int kept_files_commit(struct kept_files *files)
{
	struct writing writing = { &files->file, STR(TRACES_KEY) };
	int err = spill_replay(&files->history.present.hashes, write_entry, &writing);

	return err ? err : metadata_file_commit(&files->file);
}

void kept_files_free(struct kept_files *files)
{
	metadata_file_free(&files->file);
	present_traces_free(&files->history.present);
	map_free(&files->with_rule);
	free(files->earlier.numbers);
}
