#include "lib/pipeline/segment.h"

#include "lib/base/alloc.h"
#include "lib/base/atomic_file.h"
#include "lib/pipeline/segment_reader.h"
#include "lib/pipeline/spool_past.h"
#include "lib/spool/store.h"

static void checkpoint_out(struct event_consumer *consumer, const struct event *event)
{
	struct segment *segment = CONTAINER_OF(consumer, struct segment, checkpoint_out);

	translate_event(&segment->to_checkpoint, event, &segment->carried);
}

struct loading {
	struct segment_reader reader;
	struct segment *segment;
	struct trace_prefilter *prefilter; /* may be NULL */
};

static void note_arrival(struct segment *segment, const struct timeline *timeline, int64_t ns)
{
	size_t count = segment->bucket_count;

	if (!count || ns - segment->buckets[count - 1].first_ns >= segment->bucket_ns) {
		ARRAY_RESERVE(segment->buckets, segment->bucket_capacity, count + 1);
		segment->buckets[segment->bucket_count++] =
			(struct arrival_bucket){ timeline_next_place(timeline), ns, ns };
	}
	segment->buckets[segment->bucket_count - 1].last_ns = ns;
}

static struct str select_events(struct segment_reader *reader, const struct scan_batch *batch)
{
	struct loading *loading = CONTAINER_OF(reader, struct loading, reader);
	struct segment *segment = loading->segment;

	if (segment->bucket_ns)
		note_arrival(segment, reader->timeline, batch->arrival_ns);
	if (segment->count_received)
		EACH_EVENT(event, batch->events)
			counts_of_source(&segment->source_counts, event->source)->received +=
				event->count;
	return loading->prefilter ? trace_prefilter_apply(loading->prefilter, batch->events,
							  &segment->source_counts)
				  : batch->events;
}

/* Returns NULL unless spans can be dropped before they are sorted. */
static struct trace_prefilter *start_keeping_traces(struct segment *segment)
{
	struct kept_files *files = &segment->kept_files;
	size_t count = 0;

	for (size_t i = 0; i < segment->route_count; i++)
		count += rules_count_keep_traces(segment->rules.rules, segment->routes[i].rules);
	if (!count)
		return NULL;
	kept_files_init(files, segment->state_dir, segment->number);
	files->history.memory_bytes = segment->decision_bytes;
	files->history.span_history = &segment->span_files.of_look_back;
	present_traces_init(
		&files->history.present,
		(uint64_t)store_status(segment->state_dir, segment->number, STORE_SEGMENT).st_size,
		segment->state_dir);
	if (segment->needs_all_spans)
		return NULL;
	return trace_prefilter_new(files, segment->routes, segment->route_count, &segment->rules);
}

int segment_load(struct segment *segment)
{
	catalog_init(&segment->catalog);
	catalog_init(&segment->checkpoint_catalog);
	span_files_init(&segment->span_files, segment->state_dir, segment->number);
	segment->checkpoint_out.put = checkpoint_out;
	segment->to_checkpoint = (struct translator){ .from = &segment->catalog,
						      .to = &segment->checkpoint_catalog };

	struct loading loading = {
		{ .spool = { .dir = segment->state_dir, .sets_damaged_aside = true },
		  .number = segment->number,
		  .options = { .catalog = &segment->catalog,
			       .source_counts = &segment->source_counts,
			       .memory_bytes = segment->memory_bytes,
			       .scratch_dir = segment->state_dir,
			       .checkpoint_out = &segment->checkpoint_out,
			       .checkpoint_halvings = segment->checkpoint_halvings,
			       .span_history = &segment->span_files.history,
			       .frame_mapper = segment->frame_mapper },
		  .splits_by_arrival = segment->bucket_ns,
		  .select = select_events },
		segment,
		start_keeping_traces(segment)
	};
	int err = segment_read(&loading.reader),
	    prefilter_err = trace_prefilter_free(loading.prefilter);

	segment->timeline = loading.reader.timeline;
	segment->carried_metadata = loading.reader.carried_metadata;
	segment->started_ns = loading.reader.options.now_ns;
	segment->damaged = loading.reader.spool.first_damaged;
	return err ? err : prefilter_err;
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

	int err = atomic_file_replace(path, buffer_str(&content), true);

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
	if (segment->kept_files.state_dir)
		options.trace_history = &segment->kept_files.history;
	segment->kept_files.now_ns = segment->started_ns;
	/* For the buffers of the files, and for sorting further lanes. */
	options.memory_bytes =
		segment->memory_bytes / (timeline_is_short_of_memory(segment->timeline) ? 16 : 4);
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
		err = metadata_file_commit(&segment->span_files.file);
	if (!err && options.trace_history)
		err = kept_files_commit(&segment->kept_files);
	if (!err)
		err = save_checkpoint(segment, buffer_str(&metadata));
	buffer_free(&metadata);
	return err;
}

void segment_free(struct segment *segment)
{
	if (segment->timeline)
		timeline_free(segment->timeline);
	metadata_file_free(&segment->span_files.file);
	kept_files_free(&segment->kept_files);
	translator_free(&segment->to_checkpoint);
	buffer_free(&segment->carried);
	buffer_free(&segment->carried_metadata);
	catalog_free(&segment->checkpoint_catalog);
	catalog_free(&segment->catalog);
	source_counts_free(&segment->source_counts);
	free(segment->buckets);
}
