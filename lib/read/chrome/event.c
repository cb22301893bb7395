#include "lib/read/chrome/event.h"

#include "lib/read/chrome/builder.h"
#include "lib/read/chrome/stacks.h"

ALWAYS_INLINE uint32_t thread_of(struct builder builder)
{
	const struct chrome_scalar *pid = &builder.fields->scalars[FIELD_PID],
				   *tid = &builder.fields->scalars[FIELD_TID];

	if (likely(has(builder, FIELD_PID) && has(builder, FIELD_TID) && pid->is_integer &&
		   tid->is_integer))
		return origin_thread(builder.origin, identity_of_number(pid->integer),
				     identity_of_number(tid->integer));
	return thread_of_any(builder);
}

/* Only a form without leading zeros counts as a number, since ids are compared as text. */
ALWAYS_INLINE bool parse_hex_id(struct str text, uint64_t *id)
{
	return text.len > 2 && str_starts_with(text, "0x") &&
	       (text.data[2] != '0' || text.len == 3) &&
	       hex_take_digits(text.data + 2, id) == str_end(text);
}

/* Our writer prints a hashed id as a number of up to 64 bits, which must read back unchanged. */
static bool parse_decimal_id(struct str text, uint64_t *id)
{
	static const char largest[] = "18446744073709551615";

	if (!text.len || (text.data[0] == '0' && text.len > 1))
		return false;
	if (decimal_to_integer(text, (int64_t *)id))
		return true;
	return decimal_take_digits(text.data, id) == str_end(text) &&
	       (text.len < strlen(largest) ||
		(text.len == strlen(largest) && memcmp(text.data, largest, text.len) <= 0));
}

/* A flag of an id, never stored in an event: the number is a hash of what was sent. */
#define ID_HASHED (1u << 16)

/* Returns the id's flags. Numeric ids are not hashed, so they stay readable and sort near each
 * other. */
ALWAYS_INLINE unsigned take_id(struct builder builder, enum chrome_field field, uint64_t *id)
{
	const struct chrome_scalar *scalar = &builder.fields->scalars[field];
	unsigned flags = EVENT_HAS_ID;

	if (scalar->is_integer)
		*id = (uint64_t)scalar->integer;
	else if (parse_hex_id(scalar->text.raw, id))
		flags |= EVENT_ID_HEX;
	else if (!parse_decimal_id(scalar->text.raw, id))
		flags |= ID_HASHED;
	if (flags & ID_HASHED)
		*id = hash_str(text_of(builder, field), 0);
	if (field != FIELD_ID)
		return flags;
	if (unlikely(has(builder, FIELD_SCOPE))) {
		*id += hash_str(text_of(builder, FIELD_SCOPE), 0);
		flags |= ID_HASHED;
	}
	return flags | (builder.fields->id_scope & (EVENT_ID_LOCAL | EVENT_ID_GLOBAL));
}

/* Adds start and length before rounding: rounding them separately would create overlaps of 1 ns. */
ALWAYS_INLINE int64_t length_ns(struct fixed_point start, struct fixed_point length)
{
	if (likely(!(start.fraction | length.fraction)))
		return length.whole;
	return fixed_point_round(
		       (struct fixed_point){ length.whole, start.fraction + length.fraction }) -
	       fixed_point_round((struct fixed_point){ 0, start.fraction });
}

/* Returns EVENT_UNFINISHED or 0. */
ALWAYS_INLINE unsigned set_duration(struct builder builder, struct event *slice)
{
	struct fixed_point start = likely(has(builder, FIELD_TS)) ? time_of(builder, FIELD_TS)
								  : (struct fixed_point){ 0 };

	if (likely(has(builder, FIELD_DUR))) {
		if (unlikely(time_of(builder, FIELD_DUR).whole < 0))
			return EVENT_UNFINISHED;
		slice->dur_ns = length_ns(start, time_of(builder, FIELD_DUR));
		return 0;
	}
	/* A slice with CPU time has ended, and lasted at least that long. */
	if (!has(builder, FIELD_TDUR) || time_of(builder, FIELD_TDUR).whole <= 0)
		return EVENT_UNFINISHED;
	slice->dur_ns = length_ns(start, time_of(builder, FIELD_TDUR));
	return 0;
}

/* Returns an error message, or NULL. The event's duration must already be set. */
ALWAYS_INLINE const char *set_time(struct builder builder, struct event *event, int64_t base_ns)
{
	const struct read_context *context = builder.origin->context;
	int64_t ts_ns, dur_ns = event->kind == EVENT_SLICE ? event->dur_ns : 0;

	if (likely(has(builder, FIELD_TS)))
		ts_ns = origin_slice_time(builder.origin,
					  base_ns + fixed_point_round(time_of(builder, FIELD_TS)),
					  dur_ns);
	else if (context->live)
		ts_ns = context->now_ns - dur_ns;
	else
		return "an event in a file needs \"ts\", its time in microseconds";
	if (unlikely(ts_ns >= EVENT_MAX_NS - dur_ns))
		return "\"ts\" and \"dur\" count microseconds, and this event ends after the year 2116";
	event->ts_ns = ts_ns;
	return NULL;
}

static struct chrome_verdict emit_sample(struct builder builder, struct event header,
					 struct chrome_tables *tables)
{
	struct buffer *stack = &builder.origin->context->args;

	extract_args(builder);
	if (tables->stack_frames_may_follow)
		return (struct chrome_verdict){ .outcome = CHROME_EARLY_SAMPLE };
	if (!has(builder, FIELD_SF) ||
	    call_tree_stack(&tables->stack_frames,
			    chrome_frame_id(builder.fields->scalars[FIELD_SF].text),
			    stack) == CALL_UNDEFINED)
		return bad_field(
			"a sample's \"sf\" must be a key of the document's \"stackFrames\"");
	origin_emit(builder.origin, header, buffer_str(stack), NULL);
	return done;
}

static COLD struct chrome_verdict describe_profile_event(struct builder builder,
							 struct profile_event *event)
{
	const struct chrome_fields *fields = builder.fields;
	struct str name = text_of(builder, FIELD_NAME);

	*event = (struct profile_event){ .pid = pid_of(builder),
					 .tid = identity_of(builder, FIELD_TID, pid_of(builder)),
					 .args = fields->args_json,
					 .part = str_is(name, "Profile")       ? PROFILE_START
						 : str_is(name, "CpuProfile")  ? PROFILE_WHOLE
						 : str_is(name, "HeapProfile") ? PROFILE_OF_HEAP
									       : PROFILE_CHUNK };
	if (!has(builder, FIELD_ARGS) ||
	    (event->part == PROFILE_CHUNK && !str_is(name, "ProfileChunk")))
		return skipped(builder);
	if (has(builder, FIELD_ID))
		take_id(builder, FIELD_ID, &event->id);
	event->ts_ns = has(builder, FIELD_TS) ? time_of(builder, FIELD_TS).whole : 0;
	return (struct chrome_verdict){ .outcome = CHROME_PROFILE };
}

/* Emits the flow point given by a slice's own "bind_id", "flow_in" and "flow_out". */
static void emit_own_flow(struct builder builder, struct event header)
{
	bool in = has(builder, FIELD_FLOW_IN), out = has(builder, FIELD_FLOW_OUT);
	struct event_extras extras = { 0 };

	if (!in && !out)
		return;
	header.kind = in && out ? EVENT_FLOW_STEP : in ? EVENT_FLOW_FINISH : EVENT_FLOW_START;
	header.count = 0;
	header.flags = (uint16_t)(EVENT_BINDS_OWN | take_id(builder, FIELD_BIND_ID, &extras.id));
	header.flow_link = 0;
	origin_emit(builder.origin, header, STR(""), &extras);
}

/* Keeps an id as an arg, where it is meaningful to the user and would otherwise be lost. */
static void append_id_arg(struct builder builder, struct str key)
{
	struct catalog *catalog = builder.event_buffer->catalog;
	struct arg arg = { .type = ARG_STRING, .key = catalog_add_own_text(catalog, key) };

	arg.text = catalog_redact_key(catalog, ARG_PATH_TOP, arg.key) == ARG_PATH_SECRET
			   ? STR(REDACTED_TEXT)
			   : catalog_redact_text(catalog, text_of(builder, FIELD_ID));
	arg_append(&builder.event_buffer->events, arg);
}

static uint16_t instant_scope(char scope)
{
	return scope == 'p' ? EVENT_PROCESS_WIDE : scope == 'g' ? EVENT_TRACE_WIDE : 0;
}

/* Starts the header, which precedes the args already in the buffer. */
ALWAYS_INLINE struct event *begin_event(struct builder builder, enum event_kind kind)
{
	struct buffer *events = &builder.event_buffer->events;
	char *end = buffer_room(events, EVENT_MAX_EXTRAS_BYTES);
	struct event *event = (struct event *)(events->data + builder.fields->event_offset);

	event->kind = (uint8_t)kind;
	event->count = 1;
	event->args_bytes = (uint32_t)(end - (char *)(event + 1));
	event->dur_ns = 0;
	return event;
}

ALWAYS_INLINE struct event *seal(struct event *event, unsigned flags, struct event_extras extras)
{
	event->flags = (uint16_t)flags;
	event_seal(event, &extras);
	return event;
}

ALWAYS_INLINE struct event *begin_without_extras(struct builder builder, enum event_kind kind,
						 unsigned flags)
{
	return seal(begin_event(builder, kind), flags, (struct event_extras){ 0 });
}

/* A slice, begin or end on a thread. */
ALWAYS_INLINE struct event *begin_on_thread(struct builder builder, enum event_kind kind)
{
	struct event *event = begin_event(builder, kind);
	unsigned flags = kind == EVENT_SLICE ? set_duration(builder, event) : 0;
	struct event_extras extras = { .cpu_dur_ns = -1 };

	if (!has(builder, FIELD_TTS))
		return seal(event, flags, extras);
	extras.cpu_ts_ns = fixed_point_round(time_of(builder, FIELD_TTS));
	if (kind == EVENT_SLICE && has(builder, FIELD_TDUR))
		extras.cpu_dur_ns =
			length_ns(time_of(builder, FIELD_TTS), time_of(builder, FIELD_TDUR));
	return seal(event, flags | EVENT_HAS_CPU, extras);
}

/* An id that equals the name is already visible and searchable. */
static bool is_named_by_id(struct builder builder)
{
	const struct chrome_scalar *scalars = builder.fields->scalars;

	return has(builder, FIELD_NAME) &&
	       str_equal(scalars[FIELD_ID].text.raw, scalars[FIELD_NAME].text.raw);
}

/* An async event or a flow point. NULL if it has no id. */
ALWAYS_INLINE struct event *begin_with_id(struct builder builder, enum event_kind kind,
					  uint64_t file_id)
{
	struct event_extras extras = { 0 };

	if (unlikely(!has(builder, FIELD_ID)))
		return NULL;

	unsigned flags = take_id(builder, FIELD_ID, &extras.id);

	if (unlikely(flags & ID_HASHED) && kind <= EVENT_BEGIN && !is_named_by_id(builder))
		append_id_arg(builder, STR("async_id"));
	/* In files that the daemon wrote, these are the two ends of a numbered flow link: see
	 * FLOW_LINK_SHARED. */
	if (unlikely(file_id) && (kind == EVENT_FLOW_START || kind == EVENT_FLOW_FINISH)) {
		extras.id += file_id * 2 * FLOW_LINK_SHARED;
		flags |= EVENT_ID_GLOBAL;
		/* In a running daemon, only its own timeline sets these flags. */
		if (!builder.origin->context->live)
			flags |= kind == EVENT_FLOW_START ? EVENT_FLOW_OUT : EVENT_FLOW_IN;
	}
	if (kind == EVENT_FLOW_FINISH && letter_of(builder, FIELD_BP) != 'e')
		flags |= EVENT_BINDS_NEXT;

	struct event *event = begin_event(builder, kind);

	return seal(event, flags | (kind == EVENT_SLICE ? set_duration(builder, event) : 0),
		    extras);
}

/* Sets the fields common to all kinds, and commits the event. */
ALWAYS_INLINE struct chrome_verdict complete(struct builder builder, struct event *event,
					     struct chrome_tables *tables)
{
	const char *problem = event ? set_time(builder, event, tables->base_ns)
				    : "an async or flow event needs an \"id\"";
	struct chrome_verdict verdict = done;

	if (unlikely(problem))
		return bad_field(problem);
	event->source = builder.origin->source_text;
	event->thread = thread_of(builder);
	if ((event->kind == EVENT_BEGIN || event->kind == EVENT_END) && !event_is_async(event))
		event->stack_slot = origin_stack_slot(builder.origin);
	event->category = text_id_of(builder, FIELD_CAT);
	if (likely(event->kind < EVENT_COUNTER)) {
		event->name = text_id_of(builder, FIELD_NAME);
		builder.event_buffer->events.len = builder.fields->event_offset + event->size;
		if (unlikely(has(builder, FIELD_BIND_ID)))
			emit_own_flow(builder, *event);
		else if (unlikely(tables->pieces.file_id) && event->kind != EVENT_INSTANT &&
			 !event_is_flow(event))
			pieces_join(&tables->pieces, event);
	} else {
		event->name = 0;
		verdict = event->kind == EVENT_COUNTER ? chrome_emit_counters(builder, *event)
						       : emit_sample(builder, *event, tables);
	}
	if (likely(verdict.outcome == CHROME_DONE))
		origin_describe_process(builder.origin);
	return verdict;
}

/* By phase. */
static const uint8_t kinds_with_id[UINT8_MAX + 1] = {
	['b'] = EVENT_BEGIN,       ['S'] = EVENT_BEGIN,      ['e'] = EVENT_END,
	['F'] = EVENT_END,         ['n'] = EVENT_INSTANT,    ['T'] = EVENT_INSTANT,
	['p'] = EVENT_INSTANT,     ['s'] = EVENT_FLOW_START, ['t'] = EVENT_FLOW_STEP,
	['f'] = EVENT_FLOW_FINISH,
};

/* An event with the member of lib/model/saved_span.h. */
static NOINLINE struct chrome_verdict emit_saved_span(struct chrome_tables *tables,
						      const struct chrome_fields *fields,
						      char phase)
{
	struct origin *origin = tables->origin;
	struct builder builder = { origin, origin->context->event_buffer, fields, fields->present };
	struct saved_span span;
	struct event *event;

	if (!saved_span_parse(fields->span_json, &span))
		return bad_field(BAD_SAVED_SPAN);
	if (phase == 'M')
		return chrome_emit_definition(builder, tables, &span);
	if (span.as == 'E')
		return absorbed(builder);
	phase = span.as ? span.as : phase;
	if (!saved_span_has_ids(&span, phase == 'i' || phase == 'n'))
		return bad_field(BAD_SAVED_SPAN);
	saved_spans_restore_args(&tables->spans, &span, fields->event_offset + sizeof(*event));
	if (phase == 'X' || phase == 'B')
		event = begin_on_thread(builder, phase == 'X' ? EVENT_SLICE : EVENT_BEGIN);
	else if (phase == 'i')
		event = begin_without_extras(builder, EVENT_INSTANT,
					     instant_scope(letter_of(builder, FIELD_S)));
	else if (phase == 'b' || phase == 'n')
		event = begin_with_id(builder, phase == 'b' ? EVENT_BEGIN : EVENT_INSTANT, 0);
	else
		return bad_field(BAD_SAVED_SPAN);
	return complete(builder,
			event ? saved_spans_add_fields(&tables->spans, &span, event) : NULL,
			tables);
}

ALWAYS_INLINE struct chrome_verdict emit(struct builder builder, struct chrome_tables *tables,
					 bool is_sample)
{
	char phase;
	enum event_kind kind;
	struct event *event;

	if (unlikely(builder.fields->problem))
		return bad_field(builder.fields->problem);
	if (unlikely(is_sample))
		phase = 'P';
	else if (likely(has(builder, FIELD_PH)))
		phase = letter_of(builder, FIELD_PH);
	else if (has(builder, FIELD_NAME))
		phase = has(builder, FIELD_DUR) ? 'X' : 'i';
	else
		return (struct chrome_verdict){ CHROME_REJECTED, REASON_NOT_AN_EVENT,
						"an event needs a \"name\" or a \"ph\"" };

	if (unlikely(tables->defers_all))
		return (struct chrome_verdict){ .outcome = is_sample ? CHROME_EARLY_SAMPLE
								     : CHROME_EARLY_EVENT };
	if (unlikely(builder.present & (CHROME_STACK_FIELDS | 1u << FIELD_SPAN))) {
		if (has(builder, FIELD_SPAN))
			return emit_saved_span(tables, builder.fields, phase);
		if (!strchr("PCM", phase) && !chrome_append_stacks(tables, builder.fields, phase))
			return (struct chrome_verdict){ .outcome = CHROME_EARLY_EVENT };
	}

	switch (phase) {
	case 'X':
		event = begin_on_thread(builder, EVENT_SLICE);
		break;
	case 'x':
		event = begin_with_id(builder, EVENT_SLICE, 0);
		break;
	case 'B':
	case 'E':
		event = begin_on_thread(builder, phase == 'B' ? EVENT_BEGIN : EVENT_END);
		break;
	case 'N':
	case 'O':
	case 'D':
		if (has(builder, FIELD_ID))
			append_id_arg(builder, STR("id"));
		/* fall through */
	case 'i':
	case 'I':
	case 'R':
	case 'c':
	case 'v':
	case 'V':
		if ((phase | 0x20) == 'i' && (str_is(text_of(builder, FIELD_NAME), "CpuProfile") ||
					      str_is(text_of(builder, FIELD_NAME), "HeapProfile")))
			return describe_profile_event(builder, &tables->profile_event);
		event = begin_without_extras(builder, EVENT_INSTANT,
					     instant_scope(letter_of(builder, FIELD_S)));
		break;
	case 'C':
		event = begin_without_extras(builder, EVENT_COUNTER, 0);
		break;
	case 'P':
		if (!is_sample && !has(builder, FIELD_SF))
			return describe_profile_event(builder, &tables->profile_event);
		event = begin_without_extras(builder, EVENT_SAMPLE, EVENT_UNFINISHED);
		break;
	case 'M':
		return chrome_emit_metadata(builder, tables);
	case '(':
	case ')':
		return skipped(builder);
	default:
		if (!(kind = kinds_with_id[(unsigned char)phase]))
			return bad_field(
				"\"ph\" is not a known phase; the usual ones are X, B, E, i, C, b, e and M");
		event = begin_with_id(builder, kind, tables->pieces.file_id);
	}
	return complete(builder, event, tables);
}

struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample)
{
	struct origin *origin = tables->origin;
	struct builder builder = { origin, origin->context->event_buffer, fields, fields->present };
	struct chrome_verdict verdict = emit(builder, tables, is_sample);

	if (likely(verdict.outcome == CHROME_DONE))
		origin_count_received(origin);
	else
		builder.event_buffer->events.len = fields->event_offset;
	return verdict;
}
