#include "lib/timeline/mapped_frames.h"

#include "lib/base/alloc.h"
#include "lib/model/stack.h"

#define RECENT_SLOTS 4096
#define WORD_BITS 64

static COLD bool make_room(struct mapped_frames *frames, struct process_frames *own, uint32_t frame)
{
	size_t before = own->seen_capacity;

	if (frames->bytes > frames->max_bytes / 2)
		return false;
	ARRAY_RESERVE(own->seen, own->seen_capacity, frame / WORD_BITS + 1ul);
	frames->bytes += (own->seen_capacity - before) * sizeof(*own->seen);
	return true;
}

void mapped_frames_note(struct mapped_frames *frames, uint32_t process, struct str stack)
{
	ARRAY_RESERVE(frames->processes, frames->process_capacity, process + 1ul);

	struct process_frames *own = &frames->processes[process];
	uint32_t frame;

	EACH_FRAME(frame, stack)
		if (likely(frame / WORD_BITS < own->seen_capacity) || make_room(frames, own, frame))
			own->seen[frame / WORD_BITS] |= UINT64_C(1) << frame % WORD_BITS;
}

static int by_frame(const void *a, const void *b)
{
	return ASCENDING(((const struct frame_change *)a)->from,
			 ((const struct frame_change *)b)->from);
}

static void list_seen(const struct process_frames *own, struct buffer *list)
{
	list->len = 0;
	for (size_t word = 0; word < own->seen_capacity; word++)
		for (uint64_t bits = own->seen[word]; bits; bits &= bits - 1)
			buffer_append(
				list,
				&(struct frame_change){ .from = (uint32_t)(word * WORD_BITS) +
								(uint32_t)__builtin_ctzll(bits) },
				sizeof(struct frame_change));
}

static void keep_changes(struct mapped_frames *frames, struct process_frames *own,
			 struct frame_change *list, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (list[i].to)
			list[kept++] = list[i];
	if (!kept || frames->bytes + kept * sizeof(*list) > frames->max_bytes)
		return;
	qsort(list, kept, sizeof(*list), by_frame);
	own->changes = memcpy(must_alloc(kept * sizeof(*list)), list, kept * sizeof(*list));
	own->change_count = kept;
	frames->bytes += kept * sizeof(*list);
	frames->has_changes = true;
}

void mapped_frames_look_up(struct mapped_frames *frames, struct frame_mapper *mapper,
			   struct catalog *catalog, const struct track_table *track_table)
{
	struct buffer list = { 0 };

	frames->catalog = catalog;
	for (uint32_t process = 1; process < frames->process_capacity; process++) {
		struct process_frames *own = &frames->processes[process];

		if (!own->seen)
			continue;
		list_seen(own, &list);
		frames->bytes -= own->seen_capacity * sizeof(*own->seen);
		free(own->seen);
		*own = (struct process_frames){ 0 };

		const struct process_info *info = &track_table->processes[process];
		struct frame_change *changes = (struct frame_change *)list.data;
		size_t count = list.len / sizeof(*changes);

		if (!info->scripts_ns)
			continue;
		mapper->map(mapper, catalog, process,
			    script_access_of(info->host ? 0 : info->script_user, info->scripts_ns),
			    changes, count);
		keep_changes(frames, own, changes, count);
	}
	if (list.data)
		mapper->finish(mapper);
	buffer_free(&list);
}

static uint32_t original_of(struct mapped_frames *frames, uint32_t process, uint32_t frame)
{
	struct recent_change *recent = &frames->recent[frame % RECENT_SLOTS];

	if (unlikely(recent->change.from != frame || recent->process != process)) {
		const struct process_frames *own = &frames->processes[process];
		struct frame_change same = { frame, frame };
		const struct frame_change *found =
			bsearch(&same, own->changes, own->change_count, sizeof(same), by_frame);

		*recent = (struct recent_change){ process, found ? *found : same };
	}
	return recent->change.to;
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct mapped_frames *frames = CONTAINER_OF(consumer, struct mapped_frames, consumer);
	uint32_t process = catalog_process_of(frames->catalog, event->thread), frame;

	if (event->kind == EVENT_SAMPLE && process < frames->process_capacity &&
	    frames->processes[process].change_count) {
		struct event_extras extras = event_extras(event);
		struct str stack = event_stack(event);

		frames->stack.len = frames->sample.len = 0;

		char *at = buffer_room(&frames->stack, 5 * stack.len);

		EACH_FRAME(frame, stack)
			at = put_varint(at, original_of(frames, process, frame));
		buffer_commit(&frames->stack, at);
		event = event_append(&frames->sample, event, buffer_str(&frames->stack), &extras);
	}
	frames->next->put(frames->next, event);
}

struct event_consumer *mapped_frames_before(struct mapped_frames *frames,
					    struct event_consumer *next)
{
	if (!frames->has_changes)
		return next;
	if (!frames->recent)
		frames->recent = must_alloc(RECENT_SLOTS * sizeof(*frames->recent));
	frames->consumer.put = put;
	frames->next = next;
	return &frames->consumer;
}

void mapped_frames_free(struct mapped_frames *frames)
{
	for (size_t i = 0; i < frames->process_capacity; i++) {
		free(frames->processes[i].seen);
		free(frames->processes[i].changes);
	}
	free(frames->processes);
	free(frames->recent);
	buffer_free(&frames->sample);
	buffer_free(&frames->stack);
}
