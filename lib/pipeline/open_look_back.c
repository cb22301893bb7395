#include "lib/pipeline/open_look_back.h"

#include "lib/pipeline/trace_past.h"

/* Samples go through `mapped`, which applies source maps as a closed segment's timeline has. */
struct loading {
	struct event_consumer from_index, from_mapped;
	struct event_copier *copier;
	bool has_samples;
	struct timeline *mapped, *result;
};

struct open_look_back open_look_back_of(struct open_segment *segment, bool has_samples)
{
	return (struct open_look_back){ segment, has_samples,
					open_index_new(segment->state_dir, segment->number), 0 };
}

/* The index gets its blocks only when it is needed. */
static int update_index(struct open_look_back *look_back, uint64_t end_offset)
{
	struct block_file file;
	struct block block;

	open_segment_blocks(look_back->segment, &file, NULL, look_back->indexed_offset, end_offset);
	for (; block_file_next(&file, &block); look_back->indexed_offset = file.offset)
		open_index_add(look_back->index, &look_back->segment->catalog, &block,
			       look_back->indexed_offset);
	return block_file_close(&file);
}

static int drain_and_free(struct timeline *timeline, struct event_consumer *consumer, int err)
{
	if (!err)
		err = timeline_close(timeline);
	if (!err)
		err = timeline_drain(timeline, consumer);
	timeline_free(timeline);
	return err;
}

static void take_from_index(struct event_consumer *consumer, const struct event *event)
{
	struct loading *loading = CONTAINER_OF(consumer, struct loading, from_index);
	struct event_copier *copier = loading->copier;
	bool is_sample = event->kind == EVENT_SAMPLE;

	if (is_sample && !loading->has_samples)
		return;
	buffer_reset(&copier->copies, MiB);
	if (is_sample)
		event_copier_describe(copier, loading->mapped, event->thread);
	event_copier_append(copier, event);
	timeline_add(is_sample ? loading->mapped : loading->result, buffer_str(&copier->copies));
}

static void take_mapped(struct event_consumer *consumer, const struct event *event)
{
	timeline_add(CONTAINER_OF(consumer, struct loading, from_mapped)->result,
		     (struct str){ (const char *)event, event->size });
}

int open_look_back_load(struct open_look_back *look_back, uint64_t end_offset,
			struct event_copier *copier, struct trace_query *query)
{
	struct source_counts counted = { 0 };
	struct timeline_options options = { .catalog = &look_back->segment->catalog,
					    .source_counts = &counted,
					    .memory_bytes = query->memory_bytes / 4,
					    .scratch_dir = look_back->segment->state_dir };
	struct timeline *found = timeline_new(&options);
	struct trace_query asked = *query;
	int err = update_index(look_back, end_offset);

	/* The query is embedded in its caller's state, so it is changed in place. */
	query->catalog = options.catalog;
	query->timeline = found;
	if (!err)
		err = open_index_load(look_back->index, query);
	*query = asked;
	options.catalog = query->catalog;
	options.frame_mapper = query->frame_mapper;

	struct loading loading = {
		{ take_from_index },    { take_mapped },        copier,
		look_back->has_samples, timeline_new(&options), query->timeline
	};

	err = drain_and_free(found, &loading.from_index, err);
	err = drain_and_free(loading.mapped, &loading.from_mapped, err);
	source_counts_free(&counted);
	return err;
}

void open_look_back_free(struct open_look_back *look_back)
{
	open_index_free(look_back->index);
}
