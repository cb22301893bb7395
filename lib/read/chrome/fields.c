#include "lib/read/chrome/fields.h"

#include "lib/base/units.h"
#include "lib/read/json_args.h"

#define IS_KEY(at, literal) (!__builtin_memcmp(at, "\"" literal "\"", sizeof(literal) + 1))

/* The keys of nearly every event, the commonest first, and what takes the usual form of each. */
#define HOT_KEYS(KEY)                      \
	KEY("ts", FIELD_TS, take_time)     \
	KEY("ph", FIELD_PH, take_letter)   \
	KEY("pid", FIELD_PID, take_id)     \
	KEY("tid", FIELD_TID, take_id)     \
	KEY("name", FIELD_NAME, take_text) \
	KEY("args", FIELD_ARGS, take_args) \
	KEY("cat", FIELD_CAT, take_text)   \
	KEY("dur", FIELD_DUR, take_time)   \
	KEY("tts", FIELD_TTS, take_time)   \
	KEY("tdur", FIELD_TDUR, take_time) \
	KEY("id", FIELD_ID, take_text)

#define NAME_FIELD(literal, field, ...) \
	if (str_is(key, literal))       \
		return field;

static enum chrome_field field_named(struct str key)
{
	NAME_FIELD("s", FIELD_S)
	NAME_FIELD("bp", FIELD_BP)
	NAME_FIELD("id2", FIELD_ID2)
	NAME_FIELD("scope", FIELD_SCOPE)
	NAME_FIELD("bind_id", FIELD_BIND_ID)
	NAME_FIELD("flow_in", FIELD_FLOW_IN)
	NAME_FIELD("flow_out", FIELD_FLOW_OUT)
	NAME_FIELD("sf", FIELD_SF)
	NAME_FIELD("traceEvents", FIELD_TRACE_EVENTS)
	NAME_FIELD("samples", FIELD_DOCUMENT_TABLE)
	NAME_FIELD("stackFrames", FIELD_DOCUMENT_TABLE)
	HOT_KEYS(NAME_FIELD)
	return FIELD_UNKNOWN;
}

/* Takes a key that is not hot, or has escapes, and its colon. */
static enum chrome_field take_other_key(struct json_scanner *scanner, struct batch *batch)
{
	struct json_string key;

	return json_key(scanner, &key) ? field_named(json_text(key, &batch->scratch))
				       : FIELD_UNKNOWN;
}

ALWAYS_INLINE bool scan_scalar(struct json_scanner *scanner, struct chrome_scalar *scalar)
{
	char first = json_peek(scanner);

	if (first == '"') {
		scalar->text = json_string(scanner);
		scalar->is_integer = false;
	} else if (json_starts_number(first)) {
		struct json_number number = json_number(scanner);

		scalar->text = (struct json_string){ number.raw, false };
		scalar->is_integer = number.is_integer;
		scalar->integer = number.integer;
	} else {
		json_skip(scanner);
		return false;
	}
	return true;
}

bool chrome_scan_scalar(struct json_scanner *scanner, struct chrome_scalar *scalar)
{
	return scan_scalar(scanner, scalar);
}

/* A null is as good as absent. */
static COLD void mistyped(struct chrome_fields *fields, enum chrome_field field, const char *value)
{
	static const char *const problems[FIELD_ARGS] = {
		[FIELD_NAME] = "\"name\" must be a string",
		[FIELD_CAT] = "\"cat\" must be a string",
		[FIELD_PH] = "\"ph\" must be a string",
		[FIELD_PID] = "\"pid\" must be a number or a string",
		[FIELD_TID] = "\"tid\" must be a number or a string",
		[FIELD_ID] = "\"id\" must be a number or a string",
		[FIELD_TS] = "\"ts\" must be a number of microseconds, within 146 years of 0",
		[FIELD_DUR] = "\"dur\" must be a number of microseconds, under 146 years",
	};

	fields->present &= ~(1u << field);
	if (*value != 'n' && !fields->problem)
		fields->problem = problems[field];
}

static void take_any_scalar(struct json_scanner *scanner, struct chrome_fields *fields,
			    enum chrome_field field)
{
	json_peek(scanner);

	const char *value = scanner->at;

	fields->present |= 1u << field;
	if (unlikely(!scan_scalar(scanner, &fields->scalars[field])))
		mistyped(fields, field, value);
}

static void take_any_time(struct json_scanner *scanner, struct chrome_fields *fields,
			  enum chrome_field field)
{
	struct fixed_point *ns = &fields->times_ns[field - FIELD_TS];
	struct chrome_scalar us;

	json_peek(scanner);

	const char *value = scanner->at;
	bool is_scalar = scan_scalar(scanner, &us);

	fields->present |= 1u << field;
	if (likely(is_scalar && us.is_integer && (uint64_t)us.integer < EVENT_MAX_NS / NS_PER_US))
		*ns = (struct fixed_point){ us.integer * NS_PER_US, 0 };
	else if (!is_scalar || !decimal_to_fixed_point(us.text.raw, 3, ns))
		mistyped(fields, field, value);
}

static void take_id2(struct json_scanner *scanner, struct chrome_fields *fields)
{
	struct json_string key;

	if (json_peek(scanner) != '{') {
		json_skip(scanner);
		return;
	}
	JSON_EACH_MEMBER(scanner, key) {
		fields->id_scope = str_is(key.raw, "global") ? EVENT_ID_GLOBAL : EVENT_ID_LOCAL;
		take_any_scalar(scanner, fields, FIELD_ID);
	}
}

static void take_switch(struct json_scanner *scanner, struct chrome_fields *fields,
			enum chrome_field field)
{
	char first = json_peek(scanner);

	if (first == 't' || first == '1')
		fields->present |= 1u << field;
	json_skip(scanner);
}

/* The usual forms of the hot fields follow. Each is given where its value starts and returns where
 * that ends, so that the place stays in a register, and gives NULL for any other form. */

ALWAYS_INLINE const char *take_text(const char *at, struct chrome_fields *fields,
				    enum chrome_field field)
{
	const char *end = likely(*at == '"') ? json_plain_end(at + 1) : at;

	if (unlikely(*end != '"'))
		return NULL;
	fields->scalars[field].text = (struct json_string){ str_between(at + 1, end), false };
	fields->scalars[field].is_integer = false;
	return end + 1;
}

ALWAYS_INLINE const char *take_letter(const char *at, struct chrome_fields *fields,
				      enum chrome_field field)
{
	if (unlikely(at[0] != '"' || at[2] != '"' || (unsigned)(at[1] | 0x20) - 'a' >= 26))
		return NULL;
	fields->scalars[field].text = (struct json_string){ { at + 1, 1 }, false };
	return at + 3;
}

ALWAYS_INLINE const char *take_id(const char *at, struct chrome_fields *fields,
				  enum chrome_field field)
{
	uint64_t number;
	const char *end = json_plain_integer(at, 4, &number);

	fields->scalars[field].is_integer = true;
	fields->scalars[field].integer = (int64_t)number;
	return end;
}

/* Takes the digits after the point. Three are nanoseconds, and the nine after those
 * their fraction. */
ALWAYS_INLINE const char *take_decimals(const char *at, struct fixed_point *ns)
{
	static const uint32_t tens[] = { 1,      10,      100,      1000,      10000,
					 100000, 1000000, 10000000, 100000000, 1000000000 };
	uint32_t whole = 0;
	unsigned places = 0;

	for (; places < 3 && is_digit(*at); places++)
		whole = whole * 10 + (uint32_t)(*at++ - '0');
	ns->whole += whole * tens[3 - places];
	if (likely(!is_digit(*at)))
		return places ? at : NULL;
	for (places = 0; places < 9 && is_digit(*at); places++)
		ns->fraction = ns->fraction * 10 + (uint32_t)(*at++ - '0');
	ns->fraction *= tens[9 - places];
	while (is_digit(*at))
		at++;
	return at;
}

ALWAYS_INLINE const char *take_time(const char *at, struct chrome_fields *fields,
				    enum chrome_field field)
{
	uint64_t us;
	const char *end = decimal_take_steady_digits(at,
						     field == FIELD_TS    ? 8
						     : field == FIELD_TTS ? 4
									  : 1,
						     &us);
	size_t digits = (size_t)(end - at);
	struct fixed_point ns = { (int64_t)(us * NS_PER_US), 0 };

	if (unlikely(digits - 1 >= 16 || (digits == 16 && us >= EVENT_MAX_NS / NS_PER_US - 10) ||
		     (digits > 1 && *at == '0')))
		return NULL;
	if (*end == '.' && unlikely(!(end = take_decimals(end + 1, &ns))))
		return NULL;
	fields->times_ns[field - FIELD_TS] = ns;
	return unlikely((*end | 0x20) == 'e') ? NULL : end;
}

ALWAYS_INLINE const char *take_any_args(struct json_scanner *scanner, const char *at,
					struct batch *batch, struct chrome_fields *fields)
{
	const char *end = at + 2;

	batch->events.len = fields->event_offset + sizeof(struct event);
	if (at[0] != '{' || at[1] != '}') {
		scanner->at = at;
		json_read_args(scanner, batch);
		end = scanner->at;
	}
	fields->args_json = str_between(at, end);
	return end;
}

/* Returns false if the object turns out to be a document. */
static bool take_any(struct json_scanner *scanner, struct batch *batch,
		     struct chrome_fields *fields, enum chrome_field field)
{
	if (field == FIELD_UNKNOWN)
		field = take_other_key(scanner, batch);
	if (field == FIELD_TRACE_EVENTS || field == FIELD_DOCUMENT_TABLE) {
		fields->is_document =
			field == FIELD_TRACE_EVENTS || !chrome_looks_like_event(fields);
		field = FIELD_UNKNOWN;
	}
	if (field < FIELD_TS) {
		take_any_scalar(scanner, fields, field);
	} else if (field < FIELD_ARGS) {
		take_any_time(scanner, fields, field);
	} else if (field == FIELD_ID2) {
		take_id2(scanner, fields);
	} else if (field == FIELD_FLOW_IN || field == FIELD_FLOW_OUT) {
		take_switch(scanner, fields, field);
	} else if (field == FIELD_ARGS) {
		fields->present |= 1u << field;
		scanner->at = take_any_args(scanner, scanner->at, batch, fields);
	} else if (!fields->is_document) {
		fields->present |= 1u << field;
		json_skip(scanner);
	}
	return !fields->is_document;
}

#define take_args(at, fields, field) take_any_args(scanner, at, batch, fields)

/* A chain of constant comparisons beats a table here: once the CPU has learnt a producer's order
 * of keys, it knows where each value starts without waiting. */
#define TAKE_IF_NEXT(literal, hot_field, take)                           \
	if (field == FIELD_UNKNOWN && IS_KEY(at, literal)) {             \
		at = json_past_colon(scanner, at + sizeof(literal) + 1); \
		end = take(at, fields, hot_field);                       \
		if (likely(end)) {                                       \
			present |= 1u << (hot_field);                    \
			at = json_continue_at(scanner, end, '}');        \
			continue;                                        \
		}                                                        \
		field = hot_field;                                       \
	}

void chrome_scan_fields(struct json_scanner *scanner, struct batch *batch,
			struct chrome_fields *fields)
{
	unsigned present = 0;

	fields->present = fields->id_scope = 0;
	fields->is_document = false;
	fields->problem = NULL;
	fields->event_offset = batch->events.len;
	buffer_commit(&batch->events,
		      buffer_room(&batch->events, sizeof(struct event)) + sizeof(struct event));
	if (!json_enter(scanner, '{', '}'))
		return;
	for (const char *at = scanner->at; at;) {
		enum chrome_field field = FIELD_UNKNOWN;
		const char *end;

		HOT_KEYS(TAKE_IF_NEXT)
		fields->present = present;
		scanner->at = at;
		if (!take_any(scanner, batch, fields, field))
			return;
		present = fields->present;
		at = json_continue_at(scanner, scanner->at, '}');
	}
	fields->present = present;
}
