/* Track events and samples become the model's events. A begin waits on its track for its end. */
#include "lib/base/alloc.h"
#include "lib/model/args.h"
#include "lib/read/perfetto/trace.h"

static uint32_t category_of(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	struct catalog *catalog = origin_catalog(trace->origin);
	struct buffer *list = &trace->json;

	if (event->n_category_iids == 1 && !event->n_categories)
		return perfetto_interned(trace, INTERNED_CATEGORY, event->category_iids[0]);
	list->len = 0;
	for (size_t i = 0; i < event->n_category_iids + event->n_categories && list->len < MiB;
	     i++) {
		buffer_append_str(list, i ? STR(",") : STR(""));
		buffer_append_str(
			list,
			i < event->n_categories
				? str_of_bytes(event->categories[i])
				: catalog_text(
					  catalog,
					  perfetto_interned(
						  trace, INTERNED_CATEGORY,
						  event->category_iids[i - event->n_categories])));
	}
	return perfetto_add_text(trace, (ProtobufCBinaryData){ list->len, (uint8_t *)list->data });
}

/* A counter that goes in steps starts from 0 again when its sequence is cleared. */
static double value_on(const struct perfetto_trace *trace, struct track *track, double reading)
{
	bool adds = track->is_incremental && track->clearings == trace->sequence->clearings;

	track->clearings = trace->sequence->clearings;
	track->latest = reading * track->unit + (adds ? track->latest : 0);
	return track->latest;
}

/* Negative if the event does not tell. */
static int64_t cpu_ns_of(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	const uint64_t *uuids = event->extra_counter_track_uuids;
	size_t count = event->n_extra_counter_track_uuids;

	if (!count) {
		uuids = (const uint64_t *)trace->sequence->counter_uuids.data;
		count = trace->sequence->counter_uuids.len / sizeof(*uuids);
	}
	for (size_t i = 0; i < MIN(event->n_extra_counter_values, count); i++) {
		size_t index = map_get(&trace->track_of_uuid, uuids[i]);

		if (index && trace->tracks[index - 1].kind == TRACK_OF_CPU) {
			double ns = value_on(trace, &trace->tracks[index - 1],
					     (double)event->extra_counter_values[i]);

			return ns >= 0 && ns < 0x1p61 ? (int64_t)ns : -1;
		}
	}
	return -1;
}

static void emit_flows(struct perfetto_trace *trace, const struct event *owner, const uint64_t *ids,
		       size_t count, bool are_heads)
{
	/* Ours are the two ends of one arrow; another writer's are steps along a chain. */
	struct event point = { .kind = are_heads        ? EVENT_FLOW_FINISH
				       : trace->is_ours ? EVENT_FLOW_START
							: EVENT_FLOW_STEP,
			       .flags = EVENT_HAS_ID | EVENT_ID_GLOBAL | EVENT_BINDS_OWN,
			       .thread = owner->thread,
			       .name = owner->name,
			       .ts_ns = owner->ts_ns };

	if (trace->is_ours)
		point.flags |= are_heads ? EVENT_ARROW_IN : EVENT_ARROW_OUT;
	for (size_t i = 0; i < count && !event_is_async(owner); i++)
		origin_emit(
			trace->origin, point, STR(""),
			&(struct event_extras){
				.id = ids[i] + (trace->origin->context->document_count << 48) });
}

static bool has_flows(const Pf__TrackEvent *event)
{
	return event->n_flow_ids || event->n_old_flow_ids || event->n_terminating_flow_ids ||
	       event->n_old_terminating_flow_ids;
}

static void read_flows(struct perfetto_trace *trace, const struct event *owner,
		       const Pf__TrackEvent *event)
{
	if (!has_flows(event))
		return;
	emit_flows(trace, owner, event->flow_ids, event->n_flow_ids, false);
	emit_flows(trace, owner, event->old_flow_ids, event->n_old_flow_ids, false);
	emit_flows(trace, owner, event->terminating_flow_ids, event->n_terminating_flow_ids, true);
	emit_flows(trace, owner, event->old_terminating_flow_ids, event->n_old_terminating_flow_ids,
		   true);
}

/* A stack holds events, each followed by its size. */
static void push(struct buffer *stack, const struct event *event, struct str args,
		 const struct event_extras *extras)
{
	uint32_t size = event_append(stack, event, args, extras)->size;

	buffer_append(stack, &size, sizeof(size));
}

/* It lasts until the next push. */
static const struct event *pop(struct buffer *stack)
{
	stack->len -= sizeof(uint32_t);
	stack->len -= load_u32(stack->data + stack->len);
	return (const struct event *)(stack->data + stack->len);
}

/* The pieces of one slice, in whichever files they come, have one key. */
static uint64_t piece_key(const struct event *piece, uint64_t id)
{
	return hash_pair(hash_pair((uint64_t)piece->ts_ns, id),
			 hash_pair((uint64_t)piece->thread << 32 | piece->name, piece->category));
}

/* Nested slices may be alike in all of their key: there are as many as any one file has. */
static bool is_first_piece(struct perfetto_trace *trace, uint64_t key)
{
	struct map *begun = &trace->origin->context->begun_pieces;
	uint64_t count = map_get(&trace->pieces_of_key, key) + 1;

	map_set(&trace->pieces_of_key, key, count);
	if (count <= map_get(begun, key))
		return false;
	map_set(begun, key, count);
	return true;
}

static void begin(struct perfetto_trace *trace, struct track *track, struct event slice,
		  struct piece piece, int64_t cpu_ns)
{
	bool is_piece = piece.continues || piece.continued;

	slice.kind = is_piece ? EVENT_BEGIN : EVENT_SLICE;
	if (is_piece) {
		slice.ts_ns = piece.began_ns;
		slice.stack_slot = piece_key(&slice, piece.id);
	} else if (cpu_ns >= 0) {
		slice.flags |= EVENT_HAS_CPU;
	}
	if (!track->depth)
		track->tree_id = is_piece ? piece.id
					  : ++trace->tree_count +
						    (trace->origin->context->document_count << 48);

	struct event_extras extras = { .id = is_piece ? piece.id : track->tree_id,
				       .cpu_ts_ns = cpu_ns,
				       .cpu_dur_ns = -1 };

	if (is_piece && is_first_piece(trace, slice.stack_slot))
		origin_accept(trace->origin, slice, buffer_str(&trace->args), &extras);
	slice.flags |= piece.continues ? EVENT_CONTINUES : 0;
	track->leaf_begin_ns = trace->ts_ns;
	push(&track->open, &slice, buffer_str(&trace->args), &extras);
	track->depth++;
}

/* `event` is NULL if the file ends first. */
static void end(struct perfetto_trace *trace, struct track *track, const Pf__TrackEvent *event,
		int64_t cpu_ns)
{
	const struct event *open = pop(&track->open);
	struct event slice = *open;
	struct event_extras extras = event_extras(open);
	struct str args = event_args(open);
	bool is_empty = trace->ts_ns == track->leaf_begin_ns;

	track->leaf_begin_ns = INT64_MIN;
	track->depth--;
	if (event && trace->args.len) {
		trace->json.len = 0;
		args_merge(&trace->json, args, buffer_str(&trace->args));
		args = buffer_str(&trace->json);
	}
	if (event)
		read_flows(trace, &slice, event);
	if (slice.kind == EVENT_BEGIN) {
		if (!event || slice.flags & EVENT_CONTINUES)
			return;
		slice.kind = EVENT_END;
		slice.ts_ns = trace->ts_ns;
		/* Empty pieces lie side by side, the outermost first, but must end
		 * innermost first. */
		if (is_empty)
			push(&trace->late_ends, &slice, args, &extras);
		else
			origin_accept(trace->origin, slice, args, &extras);
		return;
	}
	if (cpu_ns >= extras.cpu_ts_ns)
		extras.cpu_dur_ns = cpu_ns - extras.cpu_ts_ns;
	slice.flags |= event ? 0 : EVENT_UNFINISHED;
	slice.dur_ns = event ? MAX(trace->ts_ns - slice.ts_ns, 0) : 0;
	origin_accept(trace->origin, slice, args, &extras);
}

static void read_loss(struct perfetto_trace *trace)
{
	struct catalog *catalog = origin_catalog(trace->origin);
	struct str args = buffer_str(&trace->args);
	struct arg count = args_find(catalog, args, catalog_add_own_text(catalog, STR("count")));
	struct arg cause = args_find(catalog, args, catalog_add_own_text(catalog, STR("cause")));
	struct event loss = { .kind = EVENT_LOSS,
			      .ts_ns = trace->ts_ns,
			      .number = MAX(1, MIN(count.integer, UINT32_MAX)) };

	loss.name = catalog_add_text(catalog, cause.type == ARG_STRING ? cause.text : STR(""));
	origin_accept(trace->origin, loss, STR(""), NULL);
}

static void read_value(struct perfetto_trace *trace, struct track *track,
		       const Pf__TrackEvent *event)
{
	struct event counter = { .kind = EVENT_COUNTER,
				 .thread = track->thread,
				 .name = track->name,
				 .ts_ns = trace->ts_ns };

	counter.value = value_on(trace, track,
				 event->has_double_counter_value ? event->double_counter_value
								 : (double)event->counter_value);
	if (counter.name && __builtin_isfinite(counter.value))
		origin_accept(trace->origin, counter, STR(""), NULL);
	else
		origin_skip(trace->origin);
}

static void read_instant(struct perfetto_trace *trace, const struct track *track,
			 const Pf__TrackEvent *event, struct event instant)
{
	/* An arrow would pass over an instant, and bind to the slice around it. */
	instant.kind = has_flows(event) && !trace->is_ours && track->kind == TRACK_OF_THREAD
			       ? EVENT_SLICE
			       : EVENT_INSTANT;
	if (!track->depth && (track->kind == TRACK_OF_PROCESS || track->kind == TRACK_OF_TRACE))
		instant.flags =
			track->kind == TRACK_OF_PROCESS ? EVENT_PROCESS_WIDE : EVENT_TRACE_WIDE;
	origin_accept(trace->origin, instant, buffer_str(&trace->args),
		      &(struct event_extras){ .id = track->tree_id });
}

void perfetto_read_event(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	struct track *track = perfetto_track(
		trace, event->has_track_uuid ? event->track_uuid : trace->sequence->track_uuid);
	struct event header = { .thread = track->thread,
				.ts_ns = trace->ts_ns,
				.flags = track->kind == TRACK_OF_THREAD
						 ? 0
						 : EVENT_HAS_ID | EVENT_ID_LOCAL };
	int64_t cpu_ns = cpu_ns_of(trace, event);

	if (event->type == PERFETTO_BEGIN || event->type == PERFETTO_INSTANT) {
		header.name = event->has_name
				      ? perfetto_add_text(trace, event->name)
				      : perfetto_interned(trace, INTERNED_NAME, event->name_iid);
		header.category = category_of(trace, event);
		read_flows(trace, &header, event);
	}

	struct piece piece = perfetto_read_annotations(trace, event);

	if (track->kind == TRACK_OF_LOSSES) {
		read_loss(trace);
	} else if (event->type == PERFETTO_BEGIN) {
		begin(trace, track, header, piece, cpu_ns);
	} else if (event->type == PERFETTO_END && track->depth) {
		end(trace, track, event, cpu_ns);
	} else if (event->type == PERFETTO_END) {
		origin_count_received(trace->origin);
		trace->origin->counts->reasons[REASON_STRAY_END]++;
	} else if (event->type == PERFETTO_INSTANT) {
		read_instant(trace, track, event, header);
	} else if (event->type == PERFETTO_COUNTER) {
		read_value(trace, track, event);
	} else {
		origin_skip(trace->origin);
	}
}

void perfetto_read_sample(struct perfetto_trace *trace, const Pf__PerfSample *sample)
{
	size_t place = map_get(&trace->sequence->interned[INTERNED_STACK], sample->callstack_iid);
	struct event event = { .kind = EVENT_SAMPLE, .ts_ns = trace->ts_ns };

	if (!place) {
		origin_skip(trace->origin);
		return;
	}
	if (!trace->is_ours)
		event.flags = EVENT_UNFINISHED;
	else if (sample->has_length_ns)
		event.dur_ns = (int64_t)MIN(sample->length_ns,
					    (uint64_t)(EVENT_MAX_NS - 1 - MAX(trace->ts_ns, 0)));
	else
		return; /* a repeat of the one before, for its weight */

	const char *stack = trace->sequence->stacks.data + place - 1;
	size_t len = take_varint(&stack);

	event.thread = perfetto_thread(trace, identity_of_number(sample->pid),
				       identity_of_number(sample->tid));
	origin_accept(trace->origin, event, (struct str){ stack, len }, NULL);
}

void perfetto_end_tracks(struct perfetto_trace *trace)
{
	for (size_t i = 0; i < trace->track_count; i++) {
		while (trace->tracks[i].depth)
			end(trace, &trace->tracks[i], NULL, -1);
		buffer_free(&trace->tracks[i].open);
	}
	while (trace->late_ends.len) {
		const struct event *late = pop(&trace->late_ends);
		struct event_extras extras = event_extras(late);

		origin_accept(trace->origin, *late, event_args(late), &extras);
	}
	buffer_free(&trace->late_ends);
	free(trace->tracks);
	map_free(&trace->track_of_uuid);
	map_free(&trace->thread_of_ids);
	map_free(&trace->name_of_pid);
	map_free(&trace->pieces_of_key);
}
