#include "lib/pipeline/segment.h"

#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/pipeline/spool_past.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static void checkpoint_out(struct event_consumer *consumer, const struct event *event)
{
	struct segment *segment = CONTAINER_OF(consumer, struct segment, checkpoint_out);

	translate_event(&segment->to_checkpoint, event, &segment->carried);
}

static void start_timeline(struct segment *segment)
{
	segment->timeline = timeline_new(&(struct timeline_options){
		.catalog = &segment->catalog,
		.source_counts = &segment->source_counts,
		.memory_bytes = segment->memory_bytes,
		.scratch_dir = segment->state_dir,
		.checkpoint_out = &segment->checkpoint_out,
		.checkpoint_halvings = segment->checkpoint_halvings,
		.now_ns = segment->started_ns,
	});
}

static int64_t last_arrival_ns(const struct block *block)
{
	struct arrivals arrivals = block_arrivals(block);
	struct str events;
	int64_t last_ns = 0;

	for (int64_t ns; arrivals_take(&arrivals, &events, &ns);)
		last_ns = ns;
	return last_ns;
}

static void add_in_buckets(struct segment *segment, const struct block *block)
{
	struct arrivals arrivals = block_arrivals(block);
	struct str events;

	for (int64_t ns; arrivals_take(&arrivals, &events, &ns);) {
		size_t count = segment->bucket_count;

		if (!count || ns - segment->buckets[count - 1].first_ns >= segment->bucket_ns) {
			ARRAY_RESERVE(segment->buckets, segment->bucket_capacity, count + 1);
			segment->buckets[segment->bucket_count++] =
				(struct arrival_bucket){ timeline_next_place(segment->timeline), ns,
							 ns };
		}
		segment->buckets[segment->bucket_count - 1].last_ns = ns;
		timeline_add(segment->timeline, events);
	}
}

static int load_events(struct segment *segment)
{
	char *path = store_path(segment->state_dir, segment->number, STORE_SEGMENT);
	struct block_file file;
	struct block block;

	block_file_open(&file, path, &segment->catalog);
	while (block_file_next(&file, &block)) {
		if (!block.events.len)
			continue;
		if (!segment->timeline) {
			segment->started_ns = block.arrival_ns;
			start_timeline(segment);
		}
		timeline_set_arrival(segment->timeline, last_arrival_ns(&block));
		if (segment->bucket_ns)
			add_in_buckets(segment, &block);
		else
			timeline_add(segment->timeline, block.events);
		if (segment->count_received)
			EACH_EVENT(event, block.events)
				counts_of_source(&segment->source_counts, event->source)
					->received += event->count;
	}
	if (file.damaged)
		store_set_aside(path);
	segment->damaged |= file.damaged;
	/* Someone has removed it; waiting for it would stop all that follow. */
	if (file.error == -ENOENT)
		file.error = 0;
	free(path);
	return block_file_close(&file);
}

void segment_read_checkpoint(struct block_file *file, struct catalog *catalog,
			     struct timeline *timeline, struct buffer *metadata)
{
	struct translator translator = { .from = file->catalog, .to = catalog };
	struct buffer copy = { 0 };
	struct block block;

	while (block_file_next(file, &block)) {
		if (metadata)
			buffer_append_str(metadata, block.metadata);
		EACH_EVENT(event, block.events) {
			copy.len = 0;
			timeline_add_carried(timeline, translate_event(&translator, event, &copy));
		}
	}
	buffer_free(&copy);
	translator_free(&translator);
}

static int load_checkpoint(struct segment *segment, uint64_t number)
{
	char *path = store_path(segment->state_dir, number, STORE_CHECKPOINT);
	struct catalog catalog;
	struct block_file file;

	catalog_init(&catalog);
	block_file_open(&file, path, &catalog);
	segment_read_checkpoint(&file, &segment->catalog, segment->timeline,
				&segment->carried_metadata);
	segment->damaged |= block_file_set_aside_unless_whole(&file, path);
	catalog_free(&catalog);
	free(path);
	return block_file_close(&file);
}

int segment_load(struct segment *segment)
{
	catalog_init(&segment->catalog);
	catalog_init(&segment->checkpoint_catalog);
	segment->checkpoint_out.put = checkpoint_out;
	segment->to_checkpoint = (struct translator){ .from = &segment->catalog,
						      .to = &segment->checkpoint_catalog };

	int err = load_events(segment);

	if (err || !segment->timeline)
		return err;

	uint64_t checkpoint = store_checkpoint_for(segment->state_dir, segment->number);

	err = checkpoint ? load_checkpoint(segment, checkpoint) : 0;
	return err ? err : timeline_close(segment->timeline);
}

static int save_checkpoint(struct segment *segment, struct str metadata)
{
	char *path = store_path(segment->state_dir, segment->number + 1, STORE_CHECKPOINT);
	struct block block = { .arrival_ns = segment->started_ns,
			       .metadata = metadata,
			       .events = buffer_str(&segment->carried) };
	struct block_chain chain = { 0 };
	struct buffer content = { 0 };

	block_make_head(&content, &chain, &segment->checkpoint_catalog, block);
	buffer_append_str(&content, block.events);

	int err = file_replace(path, buffer_str(&content), true);

	buffer_free(&content);
	free(path);
	return err;
}

static struct str saved_by(const struct segment *segment, const struct export_route *route)
{
	return metadata_find(buffer_str(&segment->carried_metadata), STR_OF_VALUE(route->key));
}

int segment_export(struct segment *segment, struct export_route *routes, size_t route_count,
		   struct export_options options)
{
	struct spool_past past = spool_past(segment->state_dir, segment->number, &segment->catalog);
	struct buffer metadata = { 0 };

	if (!segment->timeline)
		return 0;
	options.catalog = &segment->catalog;
	options.source_counts = &segment->source_counts;
	options.past = &past.past;
	options.memory_bytes = segment->memory_bytes / 4;
	options.scratch_dir = segment->state_dir;
	options.durable = true;
	for (size_t i = 0; i < route_count; i++)
		routes[i].saved = saved_by(segment, &routes[i]);

	int err = export_timeline(segment->timeline, routes, route_count, &options);

	timeline_free(segment->timeline);
	segment->timeline = NULL;
	for (size_t i = 0; i < route_count; i++) {
		metadata_append(&metadata, STR_OF_VALUE(routes[i].key),
				buffer_str(&routes[i].to_save));
		buffer_free(&routes[i].to_save);
	}
	if (!err)
		err = save_checkpoint(segment, buffer_str(&metadata));
	buffer_free(&metadata);
	return err;
}

void segment_free(struct segment *segment)
{
	if (segment->timeline)
		timeline_free(segment->timeline);
	translator_free(&segment->to_checkpoint);
	buffer_free(&segment->carried);
	buffer_free(&segment->carried_metadata);
	catalog_free(&segment->checkpoint_catalog);
	catalog_free(&segment->catalog);
	source_counts_free(&segment->source_counts);
	free(segment->buckets);
}
