/* Writes a speedscope profile for each lane, for each slow trace, and for the spans of each
 * service. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/model/heap_profile.h"
#include "lib/write/call_sums.h"
#include "lib/write/heap_sums.h"
#include "lib/write/speedscope/frames.h"
#include "lib/write/speedscope/profile.h"
#include "lib/write/speedscope/service_sums.h"
#include "lib/write/speedscope/waterfall.h"

/* A sampled profile repeats every frame of every sample. An evented one has only the frames that
 * change, but each takes this many times the room. */
#define EVENT_TO_SAMPLE_COST 15
/* Async lanes past this many in a process, or in the file, are shown only in their service's sum.
 */
#define MAX_ASYNC_LANES_OF_PROCESS 8
#define MAX_ASYNC_LANES 16
/* For the only trace of a file. */
#define MAX_PROFILES_OF_TRACE 16

/* The file opens on a profile of the highest interest, and of those on the busiest. */
enum interest {
	INTEREST_ASYNC,
	INTEREST_HEAP,
	INTEREST_USUAL,
	INTEREST_TRACE,
};

struct open_frame {
	uint32_t frame, path;
	uint32_t stack_bytes; /* in a lane of samples: where it ends in `stack` */
};

struct speedscope {
	struct writer writer;
	struct out_stream *out_stream;
	const struct track_table *track_table;
	struct speedscope_frames frames;
	struct call_sums slice_sums, sample_sums;
	struct service_sums span_sums, async_sums;
	unsigned async_lane_count;
	struct trace_id drawn_trace; /* the latest with a profile of its own */
	bool merges_slices, merges_samples;
	enum sample_unit summed_unit; /* of the first lane of samples */
	enum heap_kind summed_heap;
	struct speedscope_profile profile;
	struct buffer name, stack;
	uint64_t lost_count;

	unsigned active_profile;
	int64_t active_busy_ns;
	enum interest active_interest;

	struct lane lane;
	struct call_sums *sums; /* if this lane is merged */
	bool in_profile, is_only_summed;
	unsigned empty_depth;
	int64_t origin_ns, latest_ns, busy_ns;
	unsigned depth;
	struct open_frame open[STACK_MAX_DEPTH + 1]; /* open[0] is the root */
};

static struct speedscope *speedscope_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct speedscope, writer);
}

static void offer_to_open(struct speedscope *speedscope, unsigned profile, enum interest interest,
			  int64_t busy_ns)
{
	if (busy_ns &&
	    (interest == speedscope->active_interest ? busy_ns > speedscope->active_busy_ns
						     : interest > speedscope->active_interest)) {
		speedscope->active_profile = profile;
		speedscope->active_busy_ns = busy_ns;
		speedscope->active_interest = interest;
	}
}

static enum sample_unit unit_of_lane(const struct speedscope *speedscope)
{
	return speedscope->lane.kind == LANE_SAMPLES
		       ? MAX(speedscope->track_table->threads[speedscope->lane.thread].unit,
			     UNIT_TIME)
		       : UNIT_TIME;
}

static enum heap_kind heap_of_lane(const struct speedscope *speedscope)
{
	return heap_thread_of(speedscope->track_table, speedscope->lane.thread).kind;
}

static COLD void begin_lane_profile(struct speedscope *speedscope)
{
	const struct track_table *track_table = speedscope->track_table;
	uint32_t thread = speedscope->lane.thread;
	struct buffer *name = &speedscope->name;

	name->len = 0;
	if (speedscope->lane.kind == LANE_ASYNC || heap_of_lane(speedscope))
		track_table_append_process_title(
			track_table, catalog_process_of(track_table->catalog, thread), name);
	else
		track_table_append_thread_title(track_table, thread, name);
	/* Its tid is made up. */
	if (heap_of_lane(speedscope)) {
		buffer_append_str(name, STR(" / "));
		track_table_append_thread_name(track_table, thread, name);
	}
	buffer_append_str(name, speedscope->lane.kind == LANE_THREAD ? STR("") : STR(" "));
	lane_append_label(name, &speedscope->lane);
	speedscope_profile_begin(&speedscope->profile, buffer_str(name), unit_of_lane(speedscope),
				 speedscope->lane.kind == LANE_SAMPLES &&
					 track_table->threads[thread].changed_stack_bytes *
							 EVENT_TO_SAMPLE_COST >
						 track_table->threads[thread].stack_bytes);
	speedscope->in_profile = true;
}

/* Gives the time since the last event to the frame on top. */
ALWAYS_INLINE void advance(struct speedscope *speedscope, int64_t ts_ns)
{
	if (speedscope->depth) {
		speedscope->busy_ns += ts_ns - speedscope->latest_ns;
		if (speedscope->sums)
			call_sums_add(speedscope->sums, speedscope->open[speedscope->depth].path,
				      ts_ns - speedscope->latest_ns);
	}
	speedscope->latest_ns = ts_ns;
}

/* Both happen at `latest_ns`. */
ALWAYS_INLINE struct open_frame *push(struct speedscope *speedscope, uint32_t frame)
{
	struct open_frame *top = &speedscope->open[++speedscope->depth];

	top->frame = frame;
	if (speedscope->sums)
		top->path = call_sums_path(speedscope->sums, top[-1].path, frame);
	if (unlikely(!speedscope->in_profile)) {
		if (speedscope->is_only_summed)
			return top;
		begin_lane_profile(speedscope);
	}
	speedscope_profile_put(&speedscope->profile, true, frame, speedscope->depth,
			       speedscope->latest_ns - speedscope->origin_ns);
	return top;
}

ALWAYS_INLINE void pop(struct speedscope *speedscope)
{
	if (likely(speedscope->in_profile))
		speedscope_profile_put(&speedscope->profile, false,
				       speedscope->open[speedscope->depth].frame, speedscope->depth,
				       speedscope->latest_ns - speedscope->origin_ns);
	speedscope->depth--;
}

/* speedscope shows nothing of a slice without length, and its children have none either. */
static void open_slice(struct writer *writer, const struct event *slice)
{
	struct speedscope *speedscope = speedscope_of(writer);

	if (!slice->dur_ns) {
		speedscope->empty_depth++;
		return;
	}
	advance(speedscope, slice->ts_ns);
	push(speedscope,
	     speedscope_frame_of_slice(&speedscope->frames, slice->name, slice->category));
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct speedscope *speedscope = speedscope_of(writer);

	if (speedscope->empty_depth) {
		speedscope->empty_depth--;
		return;
	}
	advance(speedscope, end_ns);
	pop(speedscope);
}

/* Both make `stack` the current one at `ts_ns`. It starts with `shared` bytes of the last. */
static void change_stack(struct speedscope *speedscope, struct str stack, size_t shared,
			 int64_t ts_ns)
{
	if (ts_ns != speedscope->latest_ns)
		shared = 0;
	while (speedscope->open[speedscope->depth].stack_bytes > shared)
		pop(speedscope);
	advance(speedscope, ts_ns);
	for (const char *at = stack.data + shared; at < str_end(stack);) {
		struct open_frame *top =
			push(speedscope, speedscope_frame_of_function(&speedscope->frames,
								      stack_take_frame(&at)));

		top->stack_bytes = (uint32_t)(at - stack.data);
	}
}

/* A sampled profile closes no frames, so their text can stay in place, even through a gap. */
static void change_sampled_stack(struct speedscope *speedscope, struct str stack, size_t shared,
				 int64_t ts_ns)
{
	struct speedscope_profile *profile = &speedscope->profile;
	struct call_sums *sums = speedscope->sums;
	size_t depth = speedscope->depth;

	if (ts_ns == speedscope->latest_ns && shared == MAX(stack.len, speedscope->stack.len))
		return;
	if (depth && speedscope->latest_ns - speedscope->origin_ns > profile->sampled_until_ns)
		speedscope_profile_sample(profile, speedscope->depth,
					  speedscope->latest_ns - speedscope->origin_ns);
	if (stack.len && ts_ns - speedscope->origin_ns > profile->sampled_until_ns)
		speedscope_profile_sample(profile, 0, ts_ns - speedscope->origin_ns);
	speedscope->latest_ns = ts_ns;

	/* A frame takes at least a byte. */
	for (depth = MIN(depth, shared); speedscope->open[depth].stack_bytes > shared;)
		depth--;
	profile->stack.len = profile->stack_ends[depth];

	char *text = buffer_room(&profile->stack, (stack.len - shared) * DECIMAL_MAX_BYTES);
	const char *text_start = profile->stack.data;

	for (const char *at = stack.data + shared; at < str_end(stack);) {
		struct open_frame *top = &speedscope->open[++depth];
		uint32_t frame =
			speedscope_frame_of_function(&speedscope->frames, stack_take_frame(&at));

		top->stack_bytes = (uint32_t)(at - stack.data);
		if (sums)
			top->path = call_sums_path(sums, top[-1].path, frame);
		text = put_unsigned(put_byte(text, ','), frame);
		profile->stack_ends[depth] = (uint32_t)(text - text_start);
	}
	speedscope->depth = (unsigned)depth;
}

static void write_sample(struct speedscope *speedscope, const struct event *sample)
{
	struct str stack = event_stack(sample);
	/* The axis is in the weights' unit, so one that is longer than its place moves later ones.
	 */
	int64_t ts_ns =
		speedscope->depth ? MAX(sample->ts_ns, speedscope->latest_ns) : sample->ts_ns;
	size_t shared = stack_shared_bytes(stack, buffer_str(&speedscope->stack));

	if (speedscope->in_profile && speedscope->profile.sampled)
		change_sampled_stack(speedscope, stack, shared, ts_ns);
	else
		change_stack(speedscope, stack, shared, ts_ns);
	advance(speedscope, ts_ns + MIN(sample_amount(sample), EVENT_MAX_NS - MAX(ts_ns, 0)));
	speedscope->stack.len = shared;
	buffer_append_str(&speedscope->stack, str_after(stack, shared));
}

static void write_point(struct writer *writer, const struct event *event)
{
	struct speedscope *speedscope = speedscope_of(writer);

	if (event->kind == EVENT_SAMPLE && event->dur_ns)
		write_sample(speedscope, event);
	else if (event->kind == EVENT_LOSS)
		speedscope->lost_count += (uint64_t)event->number;
}

static void begin_async_lane(struct speedscope *speedscope)
{
	uint32_t process =
		catalog_process_of(speedscope->track_table->catalog, speedscope->lane.thread);

	speedscope->is_only_summed = speedscope->lane.number > MAX_ASYNC_LANES_OF_PROCESS ||
				     ++speedscope->async_lane_count > MAX_ASYNC_LANES;
	speedscope->sums = &speedscope->async_sums.sums;
	speedscope->open[0].path = service_sums_root(
		&speedscope->async_sums, service_of_process(&speedscope->frames.services, process),
		speedscope->is_only_summed);
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct speedscope *speedscope = speedscope_of(writer);

	speedscope->lane = *lane;
	speedscope->origin_ns =
		process_info_of(speedscope->track_table, lane->thread)->axis_start_ns;
	speedscope->busy_ns = 0;
	speedscope->stack.len = 0;
	speedscope->is_only_summed = false;
	speedscope->open[0].path = 0;
	/* Async slices mostly wait, and a deeper lane's time is already in its parents'. */
	if (lane->kind == LANE_SAMPLES && !speedscope->summed_unit) {
		speedscope->summed_unit = unit_of_lane(speedscope);
		speedscope->summed_heap = heap_of_lane(speedscope);
	}
	if (lane->kind == LANE_ASYNC)
		begin_async_lane(speedscope);
	else if (lane->kind == LANE_SAMPLES)
		speedscope->sums =
			speedscope->merges_samples &&
					heap_of_lane(speedscope) == speedscope->summed_heap &&
					unit_of_lane(speedscope) == speedscope->summed_unit
				? &speedscope->sample_sums
				: NULL;
	else
		speedscope->sums = speedscope->merges_slices && (lane->kind == LANE_THREAD ||
								 lane->kind == LANE_OVERLAP)
					   ? &speedscope->slice_sums
					   : NULL;
}

static void end_lane(struct writer *writer)
{
	struct speedscope *speedscope = speedscope_of(writer);

	while (speedscope->depth)
		pop(speedscope);
	if (!speedscope->in_profile)
		return;
	speedscope->in_profile = false;

	bool is_heap = heap_of_lane(speedscope);

	speedscope_profile_end(
		&speedscope->profile,
		is_heap ? speedscope->busy_ns
			: MAX(process_info_of(speedscope->track_table, speedscope->lane.thread)
				      ->axis_end_ns,
			      speedscope->latest_ns) -
				  speedscope->origin_ns);
	offer_to_open(speedscope, speedscope->profile.count - 1,
		      speedscope->lane.kind == LANE_ASYNC ? INTEREST_ASYNC
		      : is_heap                           ? INTEREST_HEAP
							  : INTEREST_USUAL,
		      speedscope->busy_ns);
}

static void write_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct speedscope *speedscope = speedscope_of(writer);
	unsigned first = speedscope->profile.count;

	service_sums_add_trace(&speedscope->span_sums, tree);
	/* Of a trace that comes in parts, only the first is drawn. */
	if (likely(rank == TRACE_ORDINARY) ||
	    trace_id_equal(tree->trace_id, speedscope->drawn_trace))
		return;
	speedscope->drawn_trace = tree->trace_id;
	waterfall_write(tree, &speedscope->frames, &speedscope->profile,
			rank == TRACE_ALONE ? MAX_PROFILES_OF_TRACE : 1);
	if (rank == TRACE_ALONE && speedscope->profile.count > first)
		offer_to_open(speedscope, first, INTEREST_TRACE, 1);
}

static void write_services(struct speedscope *speedscope, struct service_sums *sums,
			   const char *label, enum interest interest)
{
	unsigned first = speedscope->profile.count;

	offer_to_open(speedscope, first, interest,
		      service_sums_finish(sums, &speedscope->profile, label));
}

static void write_merged(struct speedscope *speedscope, struct call_sums *sums, const char *name,
			 enum sample_unit unit)
{
	if (sums->paths.count > 1) {
		speedscope_profile_begin(&speedscope->profile, str_of(name), unit, false);
		call_sums_link(sums);
		speedscope_profile_end(
			&speedscope->profile,
			speedscope_profile_put_sums(&speedscope->profile, sums, 0, 0));
	}
	call_sums_free(sums);
}

static void finish(struct writer *writer)
{
	struct speedscope *speedscope = speedscope_of(writer);
	struct buffer *out = &speedscope->out_stream->buffer;

	write_services(speedscope, &speedscope->span_sums, "[spans, summed]", INTEREST_USUAL);
	write_services(speedscope, &speedscope->async_sums, "[all async lanes, summed]",
		       INTEREST_ASYNC);
	write_merged(speedscope, &speedscope->slice_sums, "All threads, summed", UNIT_TIME);
	write_merged(speedscope, &speedscope->sample_sums, "All threads, summed [samples]",
		     speedscope->summed_unit);
	/* speedscope refuses a file with no profile. */
	if (!speedscope->profile.count) {
		speedscope_profile_begin(&speedscope->profile, STR("No slices or samples"),
					 UNIT_TIME, false);
		speedscope_profile_end(&speedscope->profile, 0);
	}
	buffer_format(out, "],\n\"activeProfileIndex\":%u,", speedscope->active_profile);
	if (speedscope->lost_count)
		buffer_format(out, "\"name\":\"%llu event%s lost\",",
			      (unsigned long long)speedscope->lost_count,
			      plural_s(speedscope->lost_count));
	buffer_append_str(out, STR("\"shared\":{\"frames\":"));
	speedscope_frames_write(&speedscope->frames, speedscope->out_stream);
	buffer_append_str(out, STR("}}\n"));

	speedscope_frames_free(&speedscope->frames);
	speedscope_profile_free(&speedscope->profile);
	buffer_free(&speedscope->name);
	buffer_free(&speedscope->stack);
	free(speedscope);
}

struct writer *speedscope_open(struct writer_context context)
{
	const struct track_table *track_table = context.track_table;
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = write_point,
		.end_lane = end_lane,
		.trace = write_trace,
		.finish = finish,
	};
	struct speedscope *speedscope = must_alloc(sizeof(*speedscope));

	speedscope->writer.ops = &ops;
	speedscope->out_stream = speedscope->profile.out_stream = context.out_stream;
	speedscope->profile.weights.scratch_dir = context.scratch_dir;
	speedscope->track_table = track_table;
	speedscope->merges_slices =
		track_table_threads_with(track_table, 1 << EVENT_SLICE | 1 << EVENT_BEGIN) > 1;
	speedscope->merges_samples = heap_sums_threads_alone(track_table) > 1;
	speedscope_frames_init(&speedscope->frames, track_table);
	service_sums_init(&speedscope->span_sums, &speedscope->frames);
	service_sums_init(&speedscope->async_sums, &speedscope->frames);
	call_sums_init(&speedscope->slice_sums, SPEEDSCOPE_OTHER_FRAME);
	call_sums_init(&speedscope->sample_sums, SPEEDSCOPE_OTHER_FRAME);
	buffer_append_str(&context.out_stream->buffer,
			  STR("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
			      "\"exporter\":\"traced\",\"profiles\":["));
	return heap_sums_wrap(&speedscope->writer, context, HEAP_BESIDE_OTHERS);
}
