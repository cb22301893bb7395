/* Writes a pprof profile: the samples, or the self times of slices and spans if there are none. */
#include "lib/write/heap_sums.h"
#include "lib/write/pprof/encoder.h"
#include "lib/write/self_times.h"

struct pprof {
	struct writer writer;
	struct pprof_profile profile;
	struct pprof_type type; /* of the lane, without a text */

	struct self_times self_times;
};

static struct pprof *pprof_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct pprof, writer);
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct pprof *pprof = pprof_of(writer);

	if (!pprof->profile.has_samples)
		self_times_begin_lane(&pprof->self_times, lane);
	if (lane->kind != LANE_SAMPLES)
		return;

	const struct track_table *track_table = pprof->profile.context.track_table;

	pprof->type.heap = heap_thread_of(track_table, lane->thread).kind;
	pprof->type.unit = pprof->type.heap
				   ? UNIT_BYTES
				   : MAX(track_table->threads[lane->thread].unit, UNIT_TIME);
}

static void add_self_time(struct self_times *times, uint32_t thread, struct str stack, int64_t ns)
{
	struct pprof_profile *profile = &CONTAINER_OF(times, struct pprof, self_times)->profile;
	struct pprof_row row = { .thread = thread,
				 .type = pprof_profile_type(
					 profile, (struct pprof_type){ .unit = UNIT_TIME }) };

	pprof_profile_add(profile, &row, STR(""), stack, (struct pprof_sum){ 1, ns });
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	self_times_open(&pprof_of(writer)->self_times, slice);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	(void)end_ns;
	self_times_close(&pprof_of(writer)->self_times);
}

/* A row that came from pprof keeps its own labels, and gets none for its thread. */
static void add_sample(struct writer *writer, const struct event *event)
{
	struct pprof_profile *profile = &pprof_of(writer)->profile;

	if (event->kind != EVENT_SAMPLE)
		return;

	const struct span_context *span = span_context_of(event);
	struct pprof_type type = pprof_of(writer)->type;

	type.text = type.heap ? 0 : event->name;

	struct pprof_row row = {
		.labels = event->category,
		.thread = event->category ? 0 : event->thread,
		.type = pprof_profile_type(profile, type),
	};
	char digits[TRACE_ID_DIGITS];
	struct str trace = span ? trace_id_text(event, digits) : STR("");

	row.span_id = span ? span->span_id : 0;
	pprof_profile_add(profile, &row, trace, event_stack(event),
			  (struct pprof_sum){ 1, sample_amount(event) });
}

static void add_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct pprof *pprof = pprof_of(writer);

	(void)rank;
	if (!pprof->profile.has_samples)
		self_times_add_trace(&pprof->self_times, &pprof->profile.services, tree);
}

static void finish(struct writer *writer)
{
	struct pprof *pprof = pprof_of(writer);

	pprof_encode(&pprof->profile);
	pprof_profile_free(&pprof->profile);
	buffer_free(&pprof->self_times.stack);
	free(pprof);
}

struct writer *pprof_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = add_sample,
		.end_lane = writer_ignore_end,
		.trace = add_trace,
		.finish = finish,
	};
	struct pprof *pprof = must_alloc(sizeof(*pprof));
	struct page_writer file = context.out_stream->file;

	/* The format is gzipped whatever the file's name. Nothing has been written yet. */
	if (!context.out_stream->gzip)
		out_stream_open(context.out_stream, file.fd, file.pages, file.capacity,
				OUT_STREAM_GZIP | (file.direct ? OUT_STREAM_DIRECT : 0));
	pprof->writer.ops = &ops;
	pprof->self_times.add = add_self_time;
	pprof->profile = (struct pprof_profile){
		.context = context,
		.has_samples = track_table_threads_with(context.track_table, 1 << EVENT_SAMPLE),
		.services.track_table = context.track_table,
		.rows.scratch_dir = context.scratch_dir,
	};
	return heap_sums_wrap(&pprof->writer, context, HEAP_BESIDE_OTHERS);
}
