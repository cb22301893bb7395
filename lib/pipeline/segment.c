#include "lib/pipeline/segment.h"

#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/pipeline/spool_past.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static void carry_out(struct event_consumer *consumer, const struct event *event)
{
	struct segment *segment = CONTAINER_OF(consumer, struct segment, carry_out);

	translate_event(&segment->to_carry, event, &segment->carried);
}

static int close_file(struct block_file *file, char *path)
{
	free(path);
	return block_file_close(file);
}

static void start_timeline(struct segment *segment)
{
	segment->timeline = timeline_new(&(struct timeline_options){
		.catalog = &segment->catalog,
		.tally = &segment->tally,
		.memory_bytes = segment->memory_bytes,
		.scratch_dir = segment->state_dir,
		.carry_out = &segment->carry_out,
		.carry_halvings = segment->carry_halvings,
		.now_ns = segment->started_ns,
	});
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
		timeline_add(segment->timeline, block.events);
		if (segment->count_received)
			EACH_EVENT(event, block.events)
				tally_of(&segment->tally, event->source)->received += event->count;
	}
	if (file.damaged)
		store_set_aside(path);
	segment->damaged |= file.damaged;
	/* Someone has removed it; waiting for it would stop all that follow. */
	if (file.error == -ENOENT)
		file.error = 0;
	return close_file(&file, path);
}

static int load_carry(struct segment *segment, uint64_t number)
{
	char *path = store_path(segment->state_dir, number, STORE_CARRY);
	struct catalog catalog;
	struct translator translator = { .from = &catalog, .to = &segment->catalog };
	struct buffer copy = { 0 };
	struct block_file file;
	struct block block;

	catalog_init(&catalog);
	block_file_open(&file, path, &catalog);
	while (block_file_next(&file, &block)) {
		buffer_append_str(&segment->carried_marks, block.marks);
		EACH_EVENT(event, block.events) {
			copy.len = 0;
			timeline_add_carried(segment->timeline,
					     translate_event(&translator, event, &copy));
		}
	}
	segment->damaged |= block_file_set_aside_unless_whole(&file, path);
	buffer_free(&copy);
	translator_free(&translator);
	catalog_free(&catalog);
	return close_file(&file, path);
}

int segment_load(struct segment *segment)
{
	catalog_init(&segment->catalog);
	catalog_init(&segment->carry_catalog);
	segment->carry_out.put = carry_out;
	segment->to_carry =
		(struct translator){ .from = &segment->catalog, .to = &segment->carry_catalog };

	int err = load_events(segment);

	if (err || !segment->timeline)
		return err;

	uint64_t carry = store_carry_for(segment->state_dir, segment->number);

	err = carry ? load_carry(segment, carry) : 0;
	return err ? err : timeline_close(segment->timeline);
}

static int save_carry(struct segment *segment, struct str marks)
{
	char *path = store_path(segment->state_dir, segment->number + 1, STORE_CARRY);
	struct block block = { .arrival_ns = segment->started_ns,
			       .marks = marks,
			       .events = buffer_str(&segment->carried) };
	struct block_chain chain = { 0 };
	struct buffer content = { 0 };

	block_make_head(&content, &chain, &segment->carry_catalog, block);
	buffer_append_str(&content, block.events);

	int err = file_replace(path, buffer_str(&content));

	buffer_free(&content);
	free(path);
	return err;
}

static struct str key_of(const struct export_route *route)
{
	return (struct str){ (const char *)&route->key, sizeof(route->key) };
}

static struct str saved_by(const struct segment *segment, const struct export_route *route)
{
	for (struct str marks = buffer_str(&segment->carried_marks), key, value;
	     mark_take(&marks, &key, &value);)
		if (str_equal(key, key_of(route)))
			return value;
	return STR("");
}

int segment_export(struct segment *segment, struct export_route *routes, size_t route_count,
		   struct export_options options)
{
	struct spool_past past = spool_past(segment->state_dir, segment->number, &segment->catalog);
	struct buffer marks = { 0 };

	if (!segment->timeline)
		return 0;
	options.catalog = &segment->catalog;
	options.tally = &segment->tally;
	options.past = &past.past;
	options.memory_bytes = segment->memory_bytes / 2;
	options.scratch_dir = segment->state_dir;
	options.durable = true;
	for (size_t i = 0; i < route_count; i++)
		routes[i].saved = saved_by(segment, &routes[i]);

	int err = export_timeline(segment->timeline, routes, route_count, &options);

	timeline_free(segment->timeline);
	segment->timeline = NULL;
	for (size_t i = 0; i < route_count; i++) {
		mark_append(&marks, key_of(&routes[i]), buffer_str(&routes[i].to_save));
		buffer_free(&routes[i].to_save);
	}
	if (!err)
		err = save_carry(segment, buffer_str(&marks));
	buffer_free(&marks);
	return err;
}

void segment_free(struct segment *segment)
{
	if (segment->timeline)
		timeline_free(segment->timeline);
	translator_free(&segment->to_carry);
	buffer_free(&segment->carried);
	buffer_free(&segment->carried_marks);
	catalog_free(&segment->carry_catalog);
	catalog_free(&segment->catalog);
	tally_free(&segment->tally);
}
