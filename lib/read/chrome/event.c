#include "lib/read/chrome/event.h"

#include "lib/model/args.h"
#include "lib/read/json_args.h"

#define COUNTER_MAX_SERIES 1024

/* The event being made. */
struct making {
	struct origin *origin;
	struct batch *batch;
	const struct chrome_fields *fields;
	struct identity pid, tid;
	struct event header;
	struct event_extras extras;
};

static const struct chrome_verdict done = { .outcome = CHROME_DONE };

static struct chrome_verdict bad_field(const char *cause)
{
	return (struct chrome_verdict){ CHROME_REJECTED, REASON_BAD_FIELD, cause };
}

ALWAYS_INLINE struct str text_of(struct making *making, enum chrome_field field)
{
	if (!chrome_has(making->fields, field))
		return STR("");
	return json_text(making->fields->scalars[field].text, &making->batch->scratch);
}

ALWAYS_INLINE uint32_t text_id_of(struct making *making, enum chrome_field field)
{
	return chrome_has(making->fields, field)
		       ? json_text_id(making->batch, making->fields->scalars[field].text)
		       : 0;
}

/* The field's one character, or NUL. */
ALWAYS_INLINE char letter_of(struct making *making, enum chrome_field field)
{
	struct str text = text_of(making, field);

	return text.len == 1 ? *text.data : '\0';
}

ALWAYS_INLINE struct identity identity_of(struct making *making, enum chrome_field field,
					  struct identity absent)
{
	const struct chrome_scalar *scalar = &making->fields->scalars[field];
	int64_t number;

	if (!chrome_has(making->fields, field))
		return absent;
	if (likely(scalar->is_integer))
		return identity_of_number(scalar->integer);
	if (decimal_to_integer(scalar->text.raw, &number))
		return identity_of_number(number);
	/* Some JSON libraries write every number as 1.0. */
	if (str_ends_with(scalar->text.raw, ".0") &&
	    decimal_to_integer((struct str){ scalar->text.raw.data, scalar->text.raw.len - 2 },
			       &number))
		return identity_of_number(number);
	return scalar->text.raw.len ? (struct identity){ .text = text_id_of(making, field) }
				    : absent;
}

/* Only the shortest spelling counts as a number, since ids are compared as text. */
static bool parse_hex_id(struct str text, uint64_t *id)
{
	if (text.len < 3 || text.len > 18 || !str_starts_with(text, "0x") ||
	    (text.data[2] == '0' && text.len > 3))
		return false;
	uint64_t value = 0;
	int invalid = 0;

	for (size_t i = 2; i < text.len; i++) {
		int digit = hex_digit(text.data[i]);

		invalid |= digit;
		value = value << 4 | (uint64_t)digit;
	}
	*id = value;
	return invalid >= 0;
}

/* Numbers stay numbers: that keeps them readable, and near each other when sorted. */
static void set_id(struct making *making, enum chrome_field field)
{
	const struct chrome_scalar *scalar = &making->fields->scalars[field];
	uint64_t *id = &making->extras.id;
	int64_t number;

	making->header.flags |= EVENT_HAS_ID;
	if (scalar->is_integer)
		*id = (uint64_t)scalar->integer;
	else if (parse_hex_id(scalar->text.raw, id))
		making->header.flags |= EVENT_ID_HEX;
	else if (decimal_to_integer(scalar->text.raw, &number) &&
		 (scalar->text.raw.data[0] != '0' || scalar->text.raw.len == 1))
		*id = (uint64_t)number;
	else
		*id = hash_str(text_of(making, field), 0);
	if (field != FIELD_ID)
		return;
	making->header.flags |= (uint16_t)making->fields->id_scope;
	if (chrome_has(making->fields, FIELD_SCOPE))
		*id += hash_str(text_of(making, FIELD_SCOPE), 0);
}

/* Start and length are added before rounding: apart, they would invent overlaps of 1 ns. */
ALWAYS_INLINE int64_t length_ns(struct fixed_point start, struct fixed_point length)
{
	if (likely(!(start.fraction | length.fraction)))
		return length.whole;
	return fixed_point_round(
		       (struct fixed_point){ length.whole, start.fraction + length.fraction }) -
	       fixed_point_round((struct fixed_point){ 0, start.fraction });
}

ALWAYS_INLINE void set_duration(struct making *making)
{
	const struct chrome_fields *fields = making->fields;
	/* A slice that has used CPU time did end, and took at least that long. */
	enum chrome_field field = chrome_has(fields, FIELD_DUR) ? FIELD_DUR : FIELD_TDUR;
	struct fixed_point start = chrome_has(fields, FIELD_TS) ? chrome_time(fields, FIELD_TS)
								: (struct fixed_point){ 0 };

	if (likely(chrome_has(fields, field) &&
		   chrome_time(fields, field).whole >= (field == FIELD_TDUR)))
		making->header.dur_ns = length_ns(start, chrome_time(fields, field));
	else
		making->header.flags |= EVENT_UNFINISHED;
}

ALWAYS_INLINE void set_cpu_time(struct making *making)
{
	const struct chrome_fields *fields = making->fields;

	if (!chrome_has(fields, FIELD_TTS))
		return;
	making->header.flags |= EVENT_HAS_CPU;
	making->extras.cpu_ts_ns = fixed_point_round(chrome_time(fields, FIELD_TTS));
	making->extras.cpu_dur_ns =
		making->header.kind == EVENT_SLICE && chrome_has(fields, FIELD_TDUR)
			? length_ns(chrome_time(fields, FIELD_TTS), chrome_time(fields, FIELD_TDUR))
			: -1;
}

/* Returns what is wrong, or NULL. Any duration is set first. */
ALWAYS_INLINE const char *set_time(struct making *making)
{
	struct event *header = &making->header;
	const struct read_context *context = making->origin->context;

	if (likely(chrome_has(making->fields, FIELD_TS)))
		header->ts_ns = origin_time(
			making->origin, fixed_point_round(chrome_time(making->fields, FIELD_TS)));
	else if (context->live)
		header->ts_ns =
			context->now_ns - (header->kind == EVENT_SLICE ? header->dur_ns : 0);
	else
		return "an event in a file needs \"ts\", its time in microseconds";
	if (unlikely(header->ts_ns >= EVENT_MAX_NS || event_end_ns(header) >= EVENT_MAX_NS))
		return "\"ts\" and \"dur\" count microseconds, and this event ends after the year 2116";
	return NULL;
}

ALWAYS_INLINE void set_thread(struct making *making)
{
	making->header.thread = origin_thread(making->origin, making->pid, making->tid);
}

/* Takes the args out of the batch, for an event that becomes something else. */
static struct str lift_args(struct making *making)
{
	struct buffer *events = &making->batch->events, *args = &making->origin->context->args;

	buffer_reset(args, BATCH_FULL_BYTES);
	buffer_append_str(args, str_after(buffer_str(events),
					  making->fields->event_offset + sizeof(struct event)));
	events->len = making->fields->event_offset;
	return buffer_str(args);
}

static struct arg find_arg(struct making *making, struct str args, const char *key)
{
	return args_find(making->batch->catalog, args,
			 catalog_add_own_text(making->batch->catalog, str_of(key)));
}

static struct chrome_verdict skipped(struct making *making)
{
	making->batch->events.len = making->fields->event_offset;
	making->origin->counts->reasons[REASON_UNSUPPORTED]++;
	return done;
}

/* A sender says how many events it had to drop, so that the file can show it. */
static struct chrome_verdict emit_senders_loss(struct making *making, struct arg count)
{
	if (count.type != ARG_INTEGER || count.integer <= 0 || count.integer > UINT32_MAX)
		return bad_field("\"dropped_events\" needs a positive \"count\" in \"args\"");
	making->header.kind = EVENT_LOSS;
	making->header.name =
		catalog_add_text(making->batch->catalog, STR("dropped by the sender"));
	making->header.ts_ns = making->origin->context->now_ns;
	making->header.number = count.integer;
	origin_emit(making->origin, making->header, STR(""), NULL);
	return done;
}

static struct chrome_verdict emit_metadata(struct making *making)
{
	static const struct {
		const char *name, *key;
		enum property property; /* PROPERTY_COUNT says who the sender is */
		enum arg_type type;
	} known[] = {
		{ "thread_name", "name", PROPERTY_THREAD_NAME, ARG_STRING },
		{ "process_name", "name", PROPERTY_PROCESS_NAME, ARG_STRING },
		{ "process_labels", "labels", PROPERTY_PROCESS_LABELS, ARG_STRING },
		{ "process_sort_index", "sort_index", PROPERTY_PROCESS_SORT_INDEX, ARG_INTEGER },
		{ "thread_sort_index", "sort_index", PROPERTY_THREAD_SORT_INDEX, ARG_INTEGER },
		{ "sender", "name", PROPERTY_COUNT, ARG_STRING },
		{ "v8_log", "inode", PROPERTY_COUNT, ARG_INTEGER },
	};
	struct str args = lift_args(making), name = text_of(making, FIELD_NAME);
	struct event *header = &making->header;
	size_t i = 0;

	if (str_is(name, "dropped_events"))
		return emit_senders_loss(making, find_arg(making, args, "count"));
	while (i < COUNT_OF(known) && !str_is(name, known[i].name))
		i++;

	struct arg value =
		i < COUNT_OF(known) ? find_arg(making, args, known[i].key) : (struct arg){ 0 };

	if (i == COUNT_OF(known) || value.type != known[i].type)
		return skipped(making);
	if (known[i].property == PROPERTY_COUNT) {
		if (value.type == ARG_STRING)
			origin_name_sender(making->origin, value.text);
		else
			origin_claim_log(making->origin, (uint64_t)value.integer);
		making->origin->counts->written++;
		return done;
	}
	if (known[i].property == PROPERTY_PROCESS_NAME)
		origin_see_process_name(making->origin, making->pid, value.text);
	set_thread(making);
	header->kind = EVENT_PROPERTY;
	header->property = known[i].property;
	header->name = value.shared ? value.shared
		       : value.type == ARG_STRING
			       ? catalog_add_text(making->batch->catalog, value.text)
			       : 0;
	header->number = value.integer;
	origin_emit(making->origin, *header, STR(""), NULL);
	return done;
}

static uint32_t series_name(struct making *making, uint32_t key)
{
	struct buffer *name = &making->batch->scratch;

	name->len = 0;
	if (chrome_has(making->fields, FIELD_NAME))
		json_append_text(name, making->fields->scalars[FIELD_NAME].text);
	if (chrome_has(making->fields, FIELD_ID)) {
		buffer_append_str(name, STR(" id: "));
		json_append_text(name, making->fields->scalars[FIELD_ID].text);
	}
	buffer_append_str(name, name->len ? STR(" ") : STR(""));
	buffer_append_str(name, catalog_text(making->batch->catalog, key));
	return catalog_add_text(making->batch->catalog, buffer_str(name));
}

static bool to_counter_value(struct arg arg, double *value)
{
	*value = arg.type == ARG_TRUE ? 1 : (double)arg.integer;
	if (arg.type == ARG_NUMBER || arg.type == ARG_STRING)
		return decimal_to_double(arg.text, value) && __builtin_isfinite(*value);
	return arg.type == ARG_INTEGER || arg.type == ARG_TRUE || arg.type == ARG_FALSE;
}

static struct chrome_verdict emit_counters(struct making *making)
{
	struct str args = lift_args(making);
	struct event *header = &making->header;
	unsigned series = 0;

	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(making->batch->catalog, &at);
		double value;

		if (!to_counter_value(arg, &value))
			continue;
		if (++series > COUNTER_MAX_SERIES)
			return (struct chrome_verdict){ CHROME_REJECTED, REASON_TOO_LARGE,
							"a counter has more than 1,024 series" };
		header->name = series_name(making, arg.key);
		header->value = value;
		origin_emit(making->origin, *header, STR(""), NULL);
		header->count = 0;
	}
	return series ? done : bad_field("a counter needs at least one number in \"args\"");
}

uint64_t chrome_frame_id(struct json_string id)
{
	return hash_str(id.raw, 0);
}

static struct chrome_verdict emit_sample(struct making *making, struct chrome_tables *tables)
{
	struct buffer *stack = &making->origin->context->args;

	lift_args(making);
	if (tables->stack_frames_may_follow)
		return (struct chrome_verdict){ .outcome = CHROME_TOO_EARLY };
	if (!chrome_has(making->fields, FIELD_SF) ||
	    call_tree_stack(&tables->stack_frames,
			    chrome_frame_id(making->fields->scalars[FIELD_SF].text),
			    stack) == CALL_UNDEFINED)
		return bad_field(
			"a sample's \"sf\" must be a key of the document's \"stackFrames\"");
	making->header.flags = EVENT_UNFINISHED;
	origin_emit(making->origin, making->header, buffer_str(stack), NULL);
	return done;
}

static COLD struct chrome_verdict describe_profile_event(struct making *making,
							 struct profile_event *event)
{
	const struct chrome_fields *fields = making->fields;
	struct str name = text_of(making, FIELD_NAME);

	*event = (struct profile_event){ .pid = making->pid,
					 .tid = making->tid,
					 .args = fields->args_json,
					 .part = str_is(name, "Profile")      ? PROFILE_START
						 : str_is(name, "CpuProfile") ? PROFILE_WHOLE
									      : PROFILE_CHUNK };
	if (!chrome_has(fields, FIELD_ARGS) ||
	    (event->part == PROFILE_CHUNK && !str_is(name, "ProfileChunk")))
		return skipped(making);
	if (chrome_has(fields, FIELD_ID))
		set_id(making, FIELD_ID);
	event->id = making->extras.id;
	event->ts_ns = chrome_has(fields, FIELD_TS) ? chrome_time(fields, FIELD_TS).whole : 0;
	return (struct chrome_verdict){ .outcome = CHROME_PROFILE };
}

/* The flow points that a slice carries as fields. */
static void emit_own_flow(struct making *making)
{
	bool in = chrome_has(making->fields, FIELD_FLOW_IN),
	     out = chrome_has(making->fields, FIELD_FLOW_OUT);
	struct event *header = &making->header;

	if (!in && !out)
		return;
	header->kind = in && out ? EVENT_FLOW_STEP : in ? EVENT_FLOW_FINISH : EVENT_FLOW_START;
	header->count = 0;
	header->flags = EVENT_BINDS_OWN;
	header->arrow = 0;
	set_id(making, FIELD_BIND_ID);
	origin_emit(making->origin, *header, STR(""), &making->extras);
}

/* An object's id means nothing to the timeline, but something to its reader. */
static void append_id_arg(struct making *making)
{
	uint32_t key = catalog_add_text(making->batch->catalog, STR("id"));

	if (chrome_has(making->fields, FIELD_ID))
		arg_append(&making->batch->events,
			   (struct arg){ .type = ARG_STRING,
					 .key = key,
					 .text = catalog_screen_text(making->batch->catalog,
								     text_of(making, FIELD_ID)) });
}

static uint16_t instant_scope(char scope)
{
	return scope == 'p' ? EVENT_PROCESS_WIDE : scope == 'g' ? EVENT_TRACE_WIDE : 0;
}

static const char *set_tied_kind(struct making *making, enum event_kind kind)
{
	making->header.kind = (uint8_t)kind;
	if (!chrome_has(making->fields, FIELD_ID))
		return "an async or flow event needs an \"id\"";
	set_id(making, FIELD_ID);
	return NULL;
}

/* Sets the kind and what goes with it. Returns what is wrong, or NULL. */
ALWAYS_INLINE const char *set_kind(struct making *making, char phase)
{
	struct event *header = &making->header;

	switch (phase) {
	case 'X':
		header->kind = EVENT_SLICE;
		set_duration(making);
		set_cpu_time(making);
		return NULL;
	case 'B':
	case 'E':
		header->kind = phase == 'B' ? EVENT_BEGIN : EVENT_END;
		set_thread(making);
		header->stack_slot = origin_stack_slot(making->origin);
		set_cpu_time(making);
		return NULL;
	case 'N':
	case 'O':
	case 'D':
		append_id_arg(making);
		/* fall through */
	case 'i':
	case 'I':
	case 'R':
	case 'c':
	case 'v':
	case 'V':
		header->kind = EVENT_INSTANT;
		header->flags = instant_scope(letter_of(making, FIELD_S));
		return NULL;
	case 'b':
	case 'S':
		return set_tied_kind(making, EVENT_BEGIN);
	case 'e':
	case 'F':
		return set_tied_kind(making, EVENT_END);
	case 'n':
	case 'T':
	case 'p':
		return set_tied_kind(making, EVENT_INSTANT);
	case 's':
		return set_tied_kind(making, EVENT_FLOW_START);
	case 't':
		return set_tied_kind(making, EVENT_FLOW_STEP);
	case 'f':
		if (letter_of(making, FIELD_BP) != 'e')
			header->flags = EVENT_BINDS_NEXT;
		return set_tied_kind(making, EVENT_FLOW_FINISH);
	case 'C':
		header->kind = EVENT_COUNTER;
		return NULL;
	case 'P':
		header->kind = EVENT_SAMPLE;
		return NULL;
	default:
		return "\"ph\" is not a known phase; the usual ones are X, B, E, i, C, b, e and M";
	}
}

ALWAYS_INLINE struct chrome_verdict emit(struct making *making, struct chrome_tables *tables,
					 bool is_sample)
{
	const struct chrome_fields *fields = making->fields;
	struct buffer *events = &making->batch->events;
	char phase = chrome_has(fields, FIELD_DUR) ? 'X' : 'i';

	if (unlikely(fields->problem))
		return bad_field(fields->problem);
	if (unlikely(is_sample))
		phase = 'P';
	else if (likely(chrome_has(fields, FIELD_PH)))
		phase = letter_of(making, FIELD_PH);
	else if (!chrome_has(fields, FIELD_NAME))
		return (struct chrome_verdict){ CHROME_REJECTED, REASON_NOT_AN_EVENT,
						"an event needs a \"name\" or a \"ph\"" };

	making->pid =
		identity_of(making, FIELD_PID, identity_of_number(making->origin->default_pid));
	making->tid = identity_of(making, FIELD_TID, making->pid);
	if (unlikely(phase == 'M'))
		return emit_metadata(making);
	if (unlikely(phase == '(' || phase == ')'))
		return skipped(making);
	if (unlikely(phase == 'P' ? !is_sample && !chrome_has(fields, FIELD_SF)
				  : (phase | 0x20) == 'i' &&
					    str_is(text_of(making, FIELD_NAME), "CpuProfile")))
		return describe_profile_event(making, &tables->profile_event);

	const char *problem = set_kind(making, phase);

	if (unlikely(problem || (problem = set_time(making))))
		return bad_field(problem);
	set_thread(making);
	making->header.category = text_id_of(making, FIELD_CAT);
	if (unlikely(making->header.kind >= EVENT_COUNTER))
		return phase == 'C' ? emit_counters(making) : emit_sample(making, tables);
	making->header.name = text_id_of(making, FIELD_NAME);
	making->header.args_bytes =
		(uint32_t)(events->len - fields->event_offset - sizeof(struct event));

	buffer_room(events, EVENT_MAX_EXTRAS_BYTES);

	struct event *event = (struct event *)(events->data + fields->event_offset);

	/* Field by field: a wide load of what was just stored narrow stalls the CPU. */
	event->kind = making->header.kind;
	event->count = 1;
	event->flags = making->header.flags;
	event->thread = making->header.thread;
	event->source = making->origin->source_text;
	event->name = making->header.name;
	event->category = making->header.category;
	event->args_bytes = making->header.args_bytes;
	event->order = 0;
	event->ts_ns = making->header.ts_ns;
	event->dur_ns = making->header.dur_ns;
	buffer_commit(events, event_seal(event, &making->extras));
	if (unlikely(chrome_has(fields, FIELD_BIND_ID)))
		emit_own_flow(making);
	return done;
}

struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample)
{
	struct origin *origin = tables->origin;
	struct making making;

	/* In parts: all at once would take a slow instruction. */
	making.origin = origin;
	making.batch = origin->context->batch;
	making.fields = fields;
	making.header = (struct event){ .count = 1, .source = origin->source_text };
	making.extras = (struct event_extras){ 0 };

	struct chrome_verdict verdict = emit(&making, tables, is_sample);

	if (unlikely(verdict.outcome != CHROME_DONE)) {
		making.batch->events.len = fields->event_offset;
		return verdict;
	}
	origin_count_received(origin);
	if (making.header.thread)
		origin_describe_process(origin);
	return verdict;
}
