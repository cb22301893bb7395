#include "lib/pipeline/open_segment.h"

#include "lib/base/alloc.h"
#include "lib/spool/store.h"

void open_segment_init(struct open_segment *segment, const char *state_dir, uint64_t number)
{
	*segment = (struct open_segment){ state_dir, number,
					  .track_table.catalog = &segment->catalog };
	catalog_init(&segment->catalog);
}

void open_segment_blocks(const struct open_segment *segment, struct block_file *file,
			 struct catalog *catalog, uint64_t offset, uint64_t end_offset)
{
	block_file_adopt(file, store_open(segment->state_dir, segment->number, STORE_SEGMENT),
			 catalog);
	block_file_seek(file, offset, MIN(file->size, end_offset));
}

void open_segment_free(struct open_segment *segment)
{
	track_table_free(&segment->track_table);
	catalog_free(&segment->catalog);
}

struct event_copier event_copier_of(struct open_segment *segment, struct catalog *catalog,
				    struct timeline *timeline)
{
	return (struct event_copier){ segment, timeline,
				      .translator = { .from = &segment->catalog, .to = catalog } };
}

static bool *is_described(struct event_copier *copier, uint32_t thread)
{
	ARRAY_RESERVE(copier->is_described, copier->described_capacity, thread + 1ul);
	return &copier->is_described[thread];
}

void event_copier_set_property(struct event_copier *copier, const struct event *property)
{
	track_table_set_property(&copier->segment->track_table, property);
	*is_described(copier, property->thread) = false;
}

void event_copier_describe(struct event_copier *copier, struct timeline *timeline, uint32_t thread)
{
	struct track_table *table = timeline_track_table(timeline);

	for (enum property property = 0; property < PROPERTY_COUNT; property++) {
		struct event value = { .thread = thread, .property = property };

		if (property == PROPERTY_LATEST_NS ||
		    !track_table_get_property(&copier->segment->track_table, &value))
			continue;

		const struct event *copy =
			translate_event(&copier->translator, &value, &copier->copies);

		track_table_grow(table);
		track_table_set_property(table, copy);
		copier->copies.len -= copy->size;
	}
}

void event_copier_append(struct event_copier *copier, const struct event *event)
{
	if (!*is_described(copier, event->thread))
		event_copier_describe(copier, copier->timeline, event->thread);
	*is_described(copier, event->thread) = true;
	translate_event(&copier->translator, event, &copier->copies);
}

void event_copier_free(struct event_copier *copier)
{
	translator_free(&copier->translator);
	buffer_free(&copier->copies);
	free(copier->is_described);
}
