#include "lib/write/heap_sums.h"

#include "lib/base/alloc.h"
#include "lib/model/heap_profile.h"

struct heap_sums {
	struct writer writer, *next;
	struct writer_context context;
	enum heap_showing showing;
	bool has_other_samples;

	enum heap_kind kind; /* of the current lane */
	int64_t profile_ns;
	struct spill profile, held[HEAP_ALLOCATED + 1];

	uint32_t thread; /* whose lane is being passed on */
	int64_t end_ns;
};

static struct heap_sums *sums_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct heap_sums, writer);
}

static void replay(struct heap_sums *sums, struct spill *spill, spill_reader *reader)
{
	out_stream_fail(sums->context.out_stream, spill_replay(spill, reader, sums));
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct heap_sums *sums = sums_of(writer);

	sums->kind = lane->kind == LANE_SAMPLES
			     ? heap_thread_of(sums->context.track_table, lane->thread).kind
			     : HEAP_NONE;
	sums->has_other_samples |= lane->kind == LANE_SAMPLES && !sums->kind;
	if (!sums->kind)
		sums->next->ops->begin_lane(sums->next, lane);
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	sums_of(writer)->next->ops->open(sums_of(writer)->next, slice);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	sums_of(writer)->next->ops->close(sums_of(writer)->next, end_ns);
}

static void put_point(struct writer *writer, const struct event *event)
{
	struct heap_sums *sums = sums_of(writer);

	if (!sums->kind) {
		sums->next->ops->point(sums->next, event);
		return;
	}
	if (sums->kind == HEAP_LIVE && event->ts_ns != sums->profile_ns)
		replay(sums, &sums->profile, NULL);
	sums->profile_ns = event->ts_ns;
	buffer_append(&sums->profile.recent, event, event->size);
	spill_flush_if_full(&sums->profile);
}

static void hold(void *context, struct buffer *samples)
{
	struct heap_sums *sums = context;

	buffer_append_str(&sums->held[sums->kind].recent, buffer_str(samples));
	spill_flush_if_full(&sums->held[sums->kind]);
}

static void end_lane(struct writer *writer)
{
	struct heap_sums *sums = sums_of(writer);

	if (sums->kind)
		replay(sums, &sums->profile, hold);
	else
		sums->next->ops->end_lane(sums->next);
}

static void put_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	sums_of(writer)->next->ops->trace(sums_of(writer)->next, tree, rank);
}

static void pass_on(void *context, struct buffer *samples)
{
	struct heap_sums *sums = context;
	struct writer *next = sums->next;
	struct str all = buffer_str(samples);

	EACH_EVENT(held, all) {
		struct event *sample = (struct event *)held;

		if (sample->thread != sums->thread) {
			if (sums->thread)
				next->ops->end_lane(next);
			sums->thread = sample->thread;
			sums->end_ns = process_info_of(sums->context.track_table, sums->thread)
					       ->axis_start_ns;
			next->ops->begin_lane(next, &(struct lane){ .kind = LANE_SAMPLES,
								    .thread = sums->thread });
		}
		sample->ts_ns = sums->end_ns;
		sample->dur_ns =
			MIN(sample_amount(sample), EVENT_MAX_NS - 1 - MAX(sums->end_ns, 0));
		sums->end_ns += sample->dur_ns;
		next->ops->point(next, sample);
	}
}

static void finish(struct writer *writer)
{
	struct heap_sums *sums = sums_of(writer);

	for (enum heap_kind kind = HEAP_LIVE; kind <= HEAP_ALLOCATED; kind++) {
		bool is_shown = sums->showing == HEAP_BESIDE_OTHERS ||
				(!sums->has_other_samples && !sums->thread);

		replay(sums, &sums->held[kind], is_shown ? pass_on : NULL);
	}
	if (sums->thread)
		sums->next->ops->end_lane(sums->next);
	sums->next->ops->finish(sums->next);
	replay(sums, &sums->profile, NULL);
	free(sums);
}

static bool has_heap_thread(const struct track_table *track_table)
{
	for (uint32_t i = 1; i < track_table->thread_count; i++)
		if (heap_thread_of(track_table, i).kind)
			return true;
	return false;
}

struct writer *heap_sums_wrap(struct writer *next, struct writer_context context,
			      enum heap_showing showing)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = put_point,
		.end_lane = end_lane,
		.trace = put_trace,
		.finish = finish,
	};

	if (!has_heap_thread(context.track_table))
		return next;

	struct heap_sums *sums = must_alloc(sizeof(*sums));
	struct spill spill = { .scratch_dir = context.scratch_dir };

	*sums = (struct heap_sums){ .writer.ops = &ops,
				    .next = next,
				    .context = context,
				    .showing = showing,
				    .profile = spill,
				    .held = { [HEAP_LIVE] = spill, [HEAP_ALLOCATED] = spill } };
	return &sums->writer;
}

uint32_t heap_sums_threads_alone(const struct track_table *track_table)
{
	uint32_t counts[HEAP_ALLOCATED + 1] = { 0 };

	for (uint32_t i = 1; i < track_table->thread_count; i++)
		if (track_table->threads[i].kinds & 1 << EVENT_SAMPLE)
			counts[heap_thread_of(track_table, i).kind]++;
	return counts[HEAP_NONE]   ? counts[HEAP_NONE]
	       : counts[HEAP_LIVE] ? counts[HEAP_LIVE]
				   : counts[HEAP_ALLOCATED];
}
