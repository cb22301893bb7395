/* Writes a pprof profile: the samples, or the self times of slices and spans if there are none. */
#include "lib/model/stack.h"
#include "lib/write/heap_sums.h"
#include "lib/write/pprof/encoder.h"

struct pprof {
	struct writer writer;
	struct pprof_profile profile;
	bool takes_lane;
	uint32_t thread;
	struct pprof_type type; /* of the lane, without a text */

	struct buffer open;
	size_t depth;
	struct {
		size_t stack_bytes;
		int64_t self_ns;
	} slices[LANE_MAX_DEPTH + 1];
};

static struct pprof *pprof_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct pprof, writer);
}

/* Skips async lanes, which are mostly waiting, and deeper lanes, whose time is already in their
 * parents. */
static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct pprof *pprof = pprof_of(writer);

	pprof->takes_lane = !pprof->profile.has_samples &&
			    (lane->kind == LANE_THREAD || lane->kind == LANE_OVERLAP);
	pprof->thread = lane->thread;
	if (lane->kind != LANE_SAMPLES)
		return;

	const struct track_table *track_table = pprof->profile.context.track_table;

	pprof->type.heap = heap_thread_of(track_table, lane->thread).kind;
	pprof->type.unit = pprof->type.heap
				   ? UNIT_BYTES
				   : MAX(track_table->threads[lane->thread].unit, UNIT_TIME);
}

static void add_self_time(struct pprof *pprof, uint32_t thread, int64_t self_ns)
{
	struct pprof_row row = { .thread = thread,
				 .type = pprof_profile_type(
					 &pprof->profile,
					 (struct pprof_type){ .unit = UNIT_TIME }) };

	if (self_ns > 0)
		pprof_profile_add(&pprof->profile, &row, STR(""), buffer_str(&pprof->open),
				  (struct pprof_sum){ 1, self_ns });
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	struct pprof *pprof = pprof_of(writer);

	if (!pprof->takes_lane)
		return;
	if (pprof->depth)
		pprof->slices[pprof->depth - 1].self_ns -= slice->dur_ns;
	pprof->slices[pprof->depth].stack_bytes = pprof->open.len;
	pprof->slices[pprof->depth++].self_ns = slice->dur_ns;
	stack_push(&pprof->open, pprof_frame_of_name(slice->name));
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct pprof *pprof = pprof_of(writer);

	(void)end_ns;
	if (!pprof->takes_lane)
		return;
	add_self_time(pprof, pprof->thread, pprof->slices[--pprof->depth].self_ns);
	pprof->open.len = pprof->slices[pprof->depth].stack_bytes;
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

/* A path starts with its service, and names the service again where a call enters another. A span
 * below LANE_MAX_DEPTH counts for its ancestor at that depth. */
static void add_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct pprof *pprof = pprof_of(writer);
	struct services *services = &pprof->profile.services;

	(void)rank;
	if (pprof->profile.has_samples)
		return;
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		if (node->is_instant)
			continue;
		if (node->depth < LANE_MAX_DEPTH) {
			uint32_t service = service_of_span(services, tree, node);

			pprof->open.len = node->depth ? pprof->slices[node->depth].stack_bytes : 0;
			if (!node->depth ||
			    service != service_of_span(services, tree, &tree->nodes[node->parent]))
				stack_push(&pprof->open, pprof_frame_of_service(service));
			stack_push(&pprof->open, pprof_frame_of_name(node->name));
			pprof->slices[node->depth + 1].stack_bytes = pprof->open.len;
		}
		add_self_time(pprof, 0, node->self_ns);
	}
	pprof->open.len = 0;
}

static void finish(struct writer *writer)
{
	struct pprof *pprof = pprof_of(writer);

	pprof_encode(&pprof->profile);
	pprof_profile_free(&pprof->profile);
	buffer_free(&pprof->open);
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
	pprof->profile = (struct pprof_profile){
		.context = context,
		.has_samples = track_table_threads_with(context.track_table, 1 << EVENT_SAMPLE),
		.services.track_table = context.track_table,
		.rows.scratch_dir = context.scratch_dir,
	};
	return heap_sums_wrap(&pprof->writer, context, HEAP_BESIDE_OTHERS);
}
