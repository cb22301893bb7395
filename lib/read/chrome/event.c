#include "lib/read/chrome/event.h"

#include <inttypes.h>
#include <strings.h>

#include "lib/json/lenient.h"
#include "lib/json/repair.h"
#include "lib/model/args.h"
#include "lib/read/chrome/stacks.h"
#include "lib/read/json_args.h"

#define COUNTER_MAX_SERIES 1024

/* What an event is made from. It is passed by value, so that it can stay in registers. */
struct making {
	struct origin *origin;
	struct batch *batch;
	const struct chrome_fields *fields;
	unsigned present;
};

static const struct chrome_verdict done = { .outcome = CHROME_DONE };

static struct chrome_verdict bad_field(const char *cause)
{
	return (struct chrome_verdict){ CHROME_REJECTED, REASON_BAD_FIELD, cause };
}

ALWAYS_INLINE bool has(struct making making, enum chrome_field field)
{
	return making.present >> field & 1;
}

ALWAYS_INLINE struct fixed_point time_of(struct making making, enum chrome_field field)
{
	return making.fields->times_ns[field - FIELD_TS];
}

ALWAYS_INLINE struct str text_of(struct making making, enum chrome_field field)
{
	if (!has(making, field))
		return STR("");
	return json_text(making.fields->scalars[field].text, &making.batch->scratch);
}

ALWAYS_INLINE uint32_t text_id_of(struct making making, enum chrome_field field)
{
	return has(making, field) ? json_text_id(making.batch, making.fields->scalars[field].text)
				  : 0;
}

/* The field's one character, or NUL. */
ALWAYS_INLINE char letter_of(struct making making, enum chrome_field field)
{
	const struct str *raw = &making.fields->scalars[field].text.raw;

	if (!has(making, field))
		return '\0';
	if (likely(raw->len == 1))
		return *raw->data;

	struct str text = text_of(making, field);

	return text.len == 1 ? *text.data : '\0';
}

static struct identity identity_of(struct making making, enum chrome_field field,
				   struct identity absent)
{
	const struct chrome_scalar *scalar = &making.fields->scalars[field];
	int64_t number;

	if (!has(making, field))
		return absent;
	if (scalar->is_integer)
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

static struct identity pid_of(struct making making)
{
	return identity_of(making, FIELD_PID, identity_of_number(making.origin->default_pid));
}

static uint32_t thread_of_any(struct making making)
{
	struct identity pid = pid_of(making);

	return origin_thread(making.origin, pid, identity_of(making, FIELD_TID, pid));
}

ALWAYS_INLINE uint32_t thread_of(struct making making)
{
	const struct chrome_scalar *pid = &making.fields->scalars[FIELD_PID],
				   *tid = &making.fields->scalars[FIELD_TID];

	if (likely(has(making, FIELD_PID) && has(making, FIELD_TID) && pid->is_integer &&
		   tid->is_integer))
		return origin_thread(making.origin, identity_of_number(pid->integer),
				     identity_of_number(tid->integer));
	return thread_of_any(making);
}

/* Only the shortest spelling counts as a number, since ids are compared as text. */
ALWAYS_INLINE bool parse_hex_id(struct str text, uint64_t *id)
{
	return text.len > 2 && str_starts_with(text, "0x") &&
	       (text.data[2] != '0' || text.len == 3) &&
	       hex_take_digits(text.data + 2, id) == str_end(text);
}

/* A hashed id is written as a number of up to 64 bits, which must come back as it is. */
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

/* Among the flags of an id, and never of an event: its number does not show what was sent. */
#define ID_HASHED (1u << 16)

/* Returns the flags that go with it. Numbers stay numbers: that keeps them readable, and near each
 * other when sorted. */
ALWAYS_INLINE unsigned take_id(struct making making, enum chrome_field field, uint64_t *id)
{
	const struct chrome_scalar *scalar = &making.fields->scalars[field];
	unsigned flags = EVENT_HAS_ID;

	if (scalar->is_integer)
		*id = (uint64_t)scalar->integer;
	else if (parse_hex_id(scalar->text.raw, id))
		flags |= EVENT_ID_HEX;
	else if (!parse_decimal_id(scalar->text.raw, id))
		flags |= ID_HASHED;
	if (flags & ID_HASHED)
		*id = hash_str(text_of(making, field), 0);
	if (field != FIELD_ID)
		return flags;
	if (unlikely(has(making, FIELD_SCOPE))) {
		*id += hash_str(text_of(making, FIELD_SCOPE), 0);
		flags |= ID_HASHED;
	}
	return flags | (making.fields->id_scope & (EVENT_ID_LOCAL | EVENT_ID_GLOBAL));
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

/* Returns the flag that goes with it. */
ALWAYS_INLINE unsigned set_duration(struct making making, struct event *slice)
{
	struct fixed_point start = likely(has(making, FIELD_TS)) ? time_of(making, FIELD_TS)
								 : (struct fixed_point){ 0 };

	if (likely(has(making, FIELD_DUR))) {
		if (unlikely(time_of(making, FIELD_DUR).whole < 0))
			return EVENT_UNFINISHED;
		slice->dur_ns = length_ns(start, time_of(making, FIELD_DUR));
		return 0;
	}
	/* A slice that has used CPU time did end, and took at least that long. */
	if (!has(making, FIELD_TDUR) || time_of(making, FIELD_TDUR).whole <= 0)
		return EVENT_UNFINISHED;
	slice->dur_ns = length_ns(start, time_of(making, FIELD_TDUR));
	return 0;
}

/* Returns what is wrong, or NULL. Any duration is set first. */
ALWAYS_INLINE const char *set_time(struct making making, struct event *event, int64_t base_ns)
{
	const struct read_context *context = making.origin->context;
	int64_t ts_ns, dur_ns = event->kind == EVENT_SLICE ? event->dur_ns : 0;

	if (likely(has(making, FIELD_TS)))
		ts_ns = origin_slice_time(making.origin,
					  base_ns + fixed_point_round(time_of(making, FIELD_TS)),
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

/* Takes the args out of the batch, for an event that becomes something else. */
static struct str lift_args(struct making making)
{
	struct buffer *events = &making.batch->events, *args = &making.origin->context->args;

	buffer_reset(args, BATCH_FULL_BYTES);
	buffer_append_str(args, str_after(buffer_str(events),
					  making.fields->event_offset + sizeof(struct event)));
	events->len = making.fields->event_offset;
	return buffer_str(args);
}

static struct arg find_arg(struct making making, struct str args, const char *key)
{
	return args_find(making.batch->catalog, args,
			 catalog_add_own_text(making.batch->catalog, str_of(key)));
}

static struct chrome_verdict skipped(struct making making)
{
	making.batch->events.len = making.fields->event_offset;
	making.origin->counts->reasons[REASON_UNSUPPORTED]++;
	return done;
}

/* Producers write numbers as strings, whole numbers as 2.0, and names as numbers. */
static struct arg as_type(struct making making, struct arg arg, enum arg_type type)
{
	struct buffer *digits = &making.batch->scratch;
	struct fixed_point number;

	if (type == ARG_INTEGER && (arg.type == ARG_STRING || arg.type == ARG_NUMBER) &&
	    decimal_to_fixed_point(arg.text, 0, &number))
		return (struct arg){ .type = type, .integer = fixed_point_round(number) };
	if (type == ARG_STRING && arg.type == ARG_NUMBER)
		return (struct arg){ .type = type, .text = arg.text };
	if (type == ARG_STRING && arg.type == ARG_INTEGER) {
		digits->len = 0;
		buffer_format(digits, "%" PRId64, arg.integer);
		return (struct arg){ .type = type, .text = buffer_str(digits) };
	}
	return arg;
}

/* A sender says how many events it had to drop, so that the file can show it. */
static struct chrome_verdict emit_senders_loss(struct making making, struct arg count)
{
	if (count.type != ARG_INTEGER || count.integer <= 0 || count.integer > UINT32_MAX)
		return bad_field("\"dropped_events\" needs a positive \"count\" in \"args\"");

	struct event loss = {
		.kind = EVENT_LOSS,
		.count = 1,
		.name = catalog_add_text(making.batch->catalog, STR("dropped by the sender")),
		.ts_ns = making.origin->context->now_ns,
		.number = count.integer,
	};

	origin_emit(making.origin, loss, STR(""), NULL);
	return done;
}

/* In a file of the daemon's each process is a sender, so what is held for one must go out before
 * the next is named. */
static void change_sender(struct making making, struct str name, struct str args,
			  struct chrome_tables *tables)
{
	struct buffer kept_name = { 0 };

	buffer_append_str(&kept_name, name);

	uint64_t file_id = (uint64_t)find_arg(making, args, "traced_file").integer;

	if (file_id != tables->pieces.file_id)
		pieces_flush(&tables->pieces);
	if (tables->pieces.file_id)
		profiles_end(&tables->profiles, true);
	tables->pieces.file_id = file_id;
	origin_name_sender(making.origin, buffer_str(&kept_name));
	buffer_free(&kept_name);
}

static struct chrome_verdict emit_metadata(struct making making, struct chrome_tables *tables)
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
	size_t i = 0;

	if (str_is(name, "dropped_events"))
		return emit_senders_loss(
			making, as_type(making, find_arg(making, args, "count"), ARG_INTEGER));
	while (i < COUNT_OF(known) && !str_is(name, known[i].name))
		i++;

	struct arg value =
		i < COUNT_OF(known)
			? as_type(making, find_arg(making, args, known[i].key), known[i].type)
			: (struct arg){ 0 };

	if (i == COUNT_OF(known) || value.type != known[i].type)
		return skipped(making);
	if (known[i].property == PROPERTY_COUNT) {
		if (value.type == ARG_STRING)
			change_sender(making, value.text, args, tables);
		else
			origin_claim_log(making.origin, (uint64_t)value.integer);
		making.origin->counts->written++;
		return done;
	}
	if (known[i].property == PROPERTY_PROCESS_NAME)
		origin_see_process_name(making.origin, pid_of(making), value.text);

	struct event property = { .kind = EVENT_PROPERTY,
				  .count = 1,
				  .thread = thread_of_any(making),
				  .property = known[i].property,
				  .name = value.shared,
				  .number = value.integer };

	if (!value.shared && value.type == ARG_STRING)
		property.name = catalog_add_text(making.batch->catalog, value.text);
	origin_emit(making.origin, property, STR(""), NULL);
	origin_describe_process(making.origin);
	return done;
}

static uint32_t series_name(struct making making, uint32_t key)
{
	struct buffer *name = &making.batch->scratch;

	name->len = 0;
	if (has(making, FIELD_NAME))
		json_append_text(name, making.fields->scalars[FIELD_NAME].text);
	if (has(making, FIELD_ID)) {
		buffer_append_str(name, STR(COUNTER_ID_PREFIX));
		json_append_text(name, making.fields->scalars[FIELD_ID].text);
	}
	buffer_append_str(name, name->len ? STR(" ") : STR(""));
	buffer_append_str(name, catalog_text(making.batch->catalog, key));
	return catalog_add_text(making.batch->catalog, buffer_str(name));
}

static bool to_counter_value(struct arg arg, double *value)
{
	*value = arg.type == ARG_TRUE ? 1 : (double)arg.integer;
	if (arg.type == ARG_NUMBER || arg.type == ARG_STRING)
		return decimal_to_double(arg.text, value) && __builtin_isfinite(*value);
	return arg.type == ARG_INTEGER || arg.type == ARG_TRUE || arg.type == ARG_FALSE;
}

static bool is_redacted(struct arg arg)
{
	return arg.type == ARG_STRING && str_is(arg.text, SCREEN_REPLACEMENT);
}

/* These name a credential, and also something that is counted. */
static bool names_a_count(struct str key)
{
	static const char *const endings[] = { "token", "tokens", "cookie", "cookies" };

	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		size_t len = strlen(endings[i]);

		if (key.len >= len && !strncasecmp(str_end(key) - len, endings[i], len))
			return true;
	}
	return false;
}

/* A counter's args as they were sent, from member number `next` on. */
struct sent_series {
	struct json_scanner scanner;
	size_t next;
};

/* `arg` is member number `index`, and redacted. Gives it back its value if that is a count. */
static COLD struct arg unredact_count(struct making making, struct sent_series *sent, size_t index,
				      struct arg arg)
{
	struct json_scanner *scanner = &sent->scanner;
	struct json_number number = { 0 };
	struct json_string key;

	if (!names_a_count(catalog_text(making.batch->catalog, arg.key)))
		return arg;
	if (!sent->next) {
		*scanner =
			json_scan(making.fields->args_json.data, str_end(making.fields->args_json));
		json_enter(scanner, '{', '}');
	}
	for (; sent->next <= index && !scanner->error; sent->next++) {
		json_key(scanner, &key);
		number = json_take_number(scanner);
		json_continue(scanner, '}');
	}
	return number.raw.len
		       ? (struct arg){ .type = ARG_NUMBER, .key = arg.key, .text = number.raw }
		       : arg;
}

/* A counter with nothing in it has lost nothing. One with other values is a mistake. */
static struct chrome_verdict judge_valueless_counter(struct making making, struct str args)
{
	bool has_non_finite = false,
	     has_others = !args.len && !has(making, FIELD_ARGS) && has(making, FIELD_UNKNOWN);

	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(making.batch->catalog, &at);

		if (arg.type == ARG_NUMBER ||
		    (arg.type == ARG_STRING && json_names_non_finite(arg.text)))
			has_non_finite = true;
		else
			has_others |= arg.type != ARG_NULL;
	}
	if (has_others)
		return bad_field("a counter needs at least one number in \"args\"");
	if (has_non_finite)
		return skipped(making);
	making.origin->counts->written++;
	return done;
}

static struct chrome_verdict emit_counters(struct making making, struct event header)
{
	struct str args = lift_args(making);
	struct sent_series sent = { 0 };
	unsigned series = 0, redacted = 0;
	size_t index = 0;

	for (const char *at = args.data; at < str_end(args); index++) {
		struct arg arg = arg_take_whole(making.batch->catalog, &at);
		double value;

		if (unlikely(is_redacted(arg))) {
			arg = unredact_count(making, &sent, index, arg);
			redacted += is_redacted(arg);
		}
		if (!to_counter_value(arg, &value))
			continue;
		if (++series > COUNTER_MAX_SERIES)
			return (struct chrome_verdict){ CHROME_REJECTED, REASON_TOO_LARGE,
							"a counter has more than 1,024 series" };
		header.name = series_name(making, arg.key);
		header.value = value;
		origin_emit(making.origin, header, STR(""), NULL);
		header.count = 0;
	}
	/* Each redacted series counts as an event that a rule dropped. */
	making.origin->counts->reasons[REASON_RULE] += redacted;
	making.origin->counts->received += redacted - (redacted && !series);
	return series || redacted ? done : judge_valueless_counter(making, args);
}

uint64_t chrome_frame_id(struct json_string id)
{
	return hash_str(id.raw, 0);
}

static struct chrome_verdict emit_sample(struct making making, struct event header,
					 struct chrome_tables *tables)
{
	struct buffer *stack = &making.origin->context->args;

	lift_args(making);
	if (tables->stack_frames_may_follow)
		return (struct chrome_verdict){ .outcome = CHROME_EARLY_SAMPLE };
	if (!has(making, FIELD_SF) ||
	    call_tree_stack(&tables->stack_frames,
			    chrome_frame_id(making.fields->scalars[FIELD_SF].text),
			    stack) == CALL_UNDEFINED)
		return bad_field(
			"a sample's \"sf\" must be a key of the document's \"stackFrames\"");
	origin_emit(making.origin, header, buffer_str(stack), NULL);
	return done;
}

static COLD struct chrome_verdict describe_profile_event(struct making making,
							 struct profile_event *event)
{
	const struct chrome_fields *fields = making.fields;
	struct str name = text_of(making, FIELD_NAME);

	*event = (struct profile_event){ .pid = pid_of(making),
					 .tid = identity_of(making, FIELD_TID, pid_of(making)),
					 .args = fields->args_json,
					 .part = str_is(name, "Profile")      ? PROFILE_START
						 : str_is(name, "CpuProfile") ? PROFILE_WHOLE
									      : PROFILE_CHUNK };
	if (!has(making, FIELD_ARGS) ||
	    (event->part == PROFILE_CHUNK && !str_is(name, "ProfileChunk")))
		return skipped(making);
	if (has(making, FIELD_ID))
		take_id(making, FIELD_ID, &event->id);
	event->ts_ns = has(making, FIELD_TS) ? time_of(making, FIELD_TS).whole : 0;
	return (struct chrome_verdict){ .outcome = CHROME_PROFILE };
}

/* The flow points that a slice carries as fields. */
static void emit_own_flow(struct making making, struct event header)
{
	bool in = has(making, FIELD_FLOW_IN), out = has(making, FIELD_FLOW_OUT);
	struct event_extras extras = { 0 };

	if (!in && !out)
		return;
	header.kind = in && out ? EVENT_FLOW_STEP : in ? EVENT_FLOW_FINISH : EVENT_FLOW_START;
	header.count = 0;
	header.flags = (uint16_t)(EVENT_BINDS_OWN | take_id(making, FIELD_BIND_ID, &extras.id));
	header.arrow = 0;
	origin_emit(making.origin, header, STR(""), &extras);
}

/* For an id that means something to the trace's reader, and would not be written otherwise. */
static void append_id_arg(struct making making, struct str key)
{
	struct catalog *catalog = making.batch->catalog;
	struct arg arg = { .type = ARG_STRING, .key = catalog_add_own_text(catalog, key) };

	arg.text = catalog_screen_key(catalog, SCREEN_TOP, arg.key) == SCREEN_SECRET
			   ? STR(SCREEN_REPLACEMENT)
			   : catalog_screen_text(catalog, text_of(making, FIELD_ID));
	arg_append(&making.batch->events, arg);
}

static uint16_t instant_scope(char scope)
{
	return scope == 'p' ? EVENT_PROCESS_WIDE : scope == 'g' ? EVENT_TRACE_WIDE : 0;
}

/* Starts the header, before the args that are in place. */
ALWAYS_INLINE struct event *begin_event(struct making making, enum event_kind kind)
{
	struct buffer *events = &making.batch->events;
	char *end = buffer_room(events, EVENT_MAX_EXTRAS_BYTES);
	struct event *event = (struct event *)(events->data + making.fields->event_offset);

	event->kind = (uint8_t)kind;
	event->count = 1;
	event->args_bytes = (uint32_t)(end - (char *)(event + 1));
	event->order = 0;
	event->dur_ns = 0;
	return event;
}

ALWAYS_INLINE struct event *seal(struct event *event, unsigned flags, struct event_extras extras)
{
	event->flags = (uint16_t)flags;
	event_seal(event, &extras);
	return event;
}

ALWAYS_INLINE struct event *begin_plain(struct making making, enum event_kind kind, unsigned flags)
{
	return seal(begin_event(making, kind), flags, (struct event_extras){ 0 });
}

/* A slice on a thread, or one of its ends. */
ALWAYS_INLINE struct event *begin_on_thread(struct making making, enum event_kind kind)
{
	struct event *event = begin_event(making, kind);
	unsigned flags = kind == EVENT_SLICE ? set_duration(making, event) : 0;
	struct event_extras extras = { .cpu_dur_ns = -1 };

	if (!has(making, FIELD_TTS))
		return seal(event, flags, extras);
	extras.cpu_ts_ns = fixed_point_round(time_of(making, FIELD_TTS));
	if (kind == EVENT_SLICE && has(making, FIELD_TDUR))
		extras.cpu_dur_ns =
			length_ns(time_of(making, FIELD_TTS), time_of(making, FIELD_TDUR));
	return seal(event, flags | EVENT_HAS_CPU, extras);
}

/* An async event or a flow point. NULL if it has no id. */
ALWAYS_INLINE struct event *begin_tied(struct making making, enum event_kind kind, uint64_t file_id)
{
	struct event_extras extras = { 0 };

	if (unlikely(!has(making, FIELD_ID)))
		return NULL;

	unsigned flags = take_id(making, FIELD_ID, &extras.id);

	if (unlikely(flags & ID_HASHED) && (kind == EVENT_BEGIN || kind == EVENT_INSTANT))
		append_id_arg(making, STR("async_id"));
	/* The daemon's files number their arrows each from 1, across their processes. */
	if (unlikely(file_id) && kind >= EVENT_FLOW_START) {
		extras.id += file_id;
		flags |= EVENT_ID_GLOBAL;
	}
	if (kind == EVENT_FLOW_FINISH && letter_of(making, FIELD_BP) != 'e')
		flags |= EVENT_BINDS_NEXT;
	return seal(begin_event(making, kind), flags, extras);
}

/* Sets what all kinds have in common, and keeps the event. */
ALWAYS_INLINE struct chrome_verdict complete(struct making making, struct event *event,
					     struct chrome_tables *tables)
{
	const char *problem = event ? set_time(making, event, tables->base_ns)
				    : "an async or flow event needs an \"id\"";
	struct chrome_verdict verdict = done;

	if (unlikely(problem))
		return bad_field(problem);
	event->source = making.origin->source_text;
	event->thread = thread_of(making);
	if ((event->kind == EVENT_BEGIN || event->kind == EVENT_END) && !event_is_async(event))
		event->stack_slot = origin_stack_slot(making.origin);
	event->category = text_id_of(making, FIELD_CAT);
	if (likely(event->kind < EVENT_COUNTER)) {
		event->name = text_id_of(making, FIELD_NAME);
		making.batch->events.len = making.fields->event_offset + event->size;
		if (unlikely(has(making, FIELD_BIND_ID)))
			emit_own_flow(making, *event);
		else if (unlikely(tables->pieces.file_id) && event->kind != EVENT_INSTANT &&
			 !event_is_flow(event))
			pieces_join(&tables->pieces, event);
	} else {
		event->name = 0;
		verdict = event->kind == EVENT_COUNTER ? emit_counters(making, *event)
						       : emit_sample(making, *event, tables);
	}
	if (likely(verdict.outcome == CHROME_DONE))
		origin_describe_process(making.origin);
	return verdict;
}

/* By phase. */
static const uint8_t tied_kinds[UINT8_MAX + 1] = {
	['b'] = EVENT_BEGIN,       ['S'] = EVENT_BEGIN,      ['e'] = EVENT_END,
	['F'] = EVENT_END,         ['n'] = EVENT_INSTANT,    ['T'] = EVENT_INSTANT,
	['p'] = EVENT_INSTANT,     ['s'] = EVENT_FLOW_START, ['t'] = EVENT_FLOW_STEP,
	['f'] = EVENT_FLOW_FINISH,
};

ALWAYS_INLINE struct chrome_verdict emit(struct making making, struct chrome_tables *tables,
					 bool is_sample)
{
	char phase;
	enum event_kind kind;
	struct event *event;

	if (unlikely(making.fields->problem))
		return bad_field(making.fields->problem);
	if (unlikely(is_sample))
		phase = 'P';
	else if (likely(has(making, FIELD_PH)))
		phase = letter_of(making, FIELD_PH);
	else if (has(making, FIELD_NAME))
		phase = has(making, FIELD_DUR) ? 'X' : 'i';
	else
		return (struct chrome_verdict){ CHROME_REJECTED, REASON_NOT_AN_EVENT,
						"an event needs a \"name\" or a \"ph\"" };

	if (unlikely(tables->defers_all))
		return (struct chrome_verdict){ .outcome = is_sample ? CHROME_EARLY_SAMPLE
								     : CHROME_EARLY_EVENT };
	if (unlikely(making.present & CHROME_STACK_FIELDS) && !strchr("PCM", phase) &&
	    !chrome_append_stacks(tables, making.fields, phase))
		return (struct chrome_verdict){ .outcome = CHROME_EARLY_EVENT };

	switch (phase) {
	case 'X':
		event = begin_on_thread(making, EVENT_SLICE);
		break;
	case 'B':
	case 'E':
		event = begin_on_thread(making, phase == 'B' ? EVENT_BEGIN : EVENT_END);
		break;
	case 'N':
	case 'O':
	case 'D':
		if (has(making, FIELD_ID))
			append_id_arg(making, STR("id"));
		/* fall through */
	case 'i':
	case 'I':
	case 'R':
	case 'c':
	case 'v':
	case 'V':
		if ((phase | 0x20) == 'i' && str_is(text_of(making, FIELD_NAME), "CpuProfile"))
			return describe_profile_event(making, &tables->profile_event);
		event = begin_plain(making, EVENT_INSTANT,
				    instant_scope(letter_of(making, FIELD_S)));
		break;
	case 'C':
		event = begin_plain(making, EVENT_COUNTER, 0);
		break;
	case 'P':
		if (!is_sample && !has(making, FIELD_SF))
			return describe_profile_event(making, &tables->profile_event);
		event = begin_plain(making, EVENT_SAMPLE, EVENT_UNFINISHED);
		break;
	case 'M':
		return emit_metadata(making, tables);
	case '(':
	case ')':
		return skipped(making);
	default:
		if (!(kind = tied_kinds[(unsigned char)phase]))
			return bad_field(
				"\"ph\" is not a known phase; the usual ones are X, B, E, i, C, b, e and M");
		event = begin_tied(making, kind, tables->pieces.file_id);
	}
	return complete(making, event, tables);
}

struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample)
{
	struct origin *origin = tables->origin;
	struct making making = { origin, origin->context->batch, fields, fields->present };
	struct chrome_verdict verdict = emit(making, tables, is_sample);

	if (likely(verdict.outcome == CHROME_DONE))
		origin_count_received(origin);
	else
		making.batch->events.len = fields->event_offset;
	return verdict;
}
