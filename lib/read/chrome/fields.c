#include "lib/read/chrome/fields.h"

#include "lib/base/units.h"
#include "lib/read/json_args.h"

#define KEY(literal, field)                                                  \
	if (!__builtin_memcmp(*at, "\"" literal "\":", sizeof(literal) + 2)) \
	return *at += sizeof(literal) + 2, field

/* Takes a known key and its colon. A chain of constant comparisons beats a table here: once the
 * CPU has learnt a producer's order of keys, it knows where the value starts without waiting. */
ALWAYS_INLINE enum chrome_field take_known_key(const char **at)
{
	KEY("ts", FIELD_TS);
	KEY("ph", FIELD_PH);
	KEY("pid", FIELD_PID);
	KEY("tid", FIELD_TID);
	KEY("name", FIELD_NAME);
	KEY("args", FIELD_ARGS);
	KEY("cat", FIELD_CAT);
	KEY("dur", FIELD_DUR);
	KEY("tts", FIELD_TTS);
	KEY("tdur", FIELD_TDUR);
	KEY("id", FIELD_ID);
	KEY("s", FIELD_S);
	KEY("bp", FIELD_BP);
	KEY("id2", FIELD_ID2);
	KEY("scope", FIELD_SCOPE);
	KEY("bind_id", FIELD_BIND_ID);
	KEY("flow_in", FIELD_FLOW_IN);
	KEY("flow_out", FIELD_FLOW_OUT);
	KEY("sf", FIELD_SF);
	KEY("traceEvents", FIELD_TRACE_EVENTS);
	KEY("samples", FIELD_DOCUMENT_TABLE);
	KEY("stackFrames", FIELD_DOCUMENT_TABLE);
	return FIELD_UNKNOWN;
}

/* For a key that is unknown, or has escapes or space before its colon. */
__attribute__((noinline)) static enum chrome_field take_other_key(struct json_scanner *scanner,
								  struct batch *batch)
{
	char compact[32] = "\"";
	const char *at = compact;
	struct json_string key;

	if (!json_key(scanner, &key))
		return FIELD_UNKNOWN;

	struct str text = json_text(key, &batch->scratch);

	if (text.len > sizeof(compact) - 3 || memchr(text.data, '"', text.len))
		return FIELD_UNKNOWN;
	PUT_LITERAL(put_bytes(compact + 1, text.data, text.len), "\":");
	return take_known_key(&at);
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

ALWAYS_INLINE void take_scalar(struct json_scanner *scanner, struct chrome_fields *fields,
			       enum chrome_field field)
{
	json_peek(scanner);

	const char *value = scanner->at;

	fields->present |= 1u << field;
	if (unlikely(!scan_scalar(scanner, &fields->scalars[field])))
		mistyped(fields, field, value);
}

ALWAYS_INLINE void take_time(struct json_scanner *scanner, struct chrome_fields *fields,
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
		take_scalar(scanner, fields, FIELD_ID);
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

ALWAYS_INLINE void take_args(struct json_scanner *scanner, struct batch *batch,
			     struct chrome_fields *fields)
{
	fields->present |= 1u << FIELD_ARGS;
	batch->events.len = fields->event_offset + sizeof(struct event);
	fields->args_json.data = scanner->at;
	if (scanner->at[0] == '{' && scanner->at[1] == '}')
		scanner->at += 2;
	else
		json_read_args(scanner, batch);
	fields->args_json.len = (size_t)(scanner->at - fields->args_json.data);
}

/* Each hot field has a case, and so branches, of its own for the CPU to learn. */
#define CASE(field, take)                     \
	case field:                           \
		take(scanner, fields, field); \
		break

void chrome_scan_fields(struct json_scanner *scanner, struct batch *batch,
			struct chrome_fields *fields)
{
	fields->present = fields->id_scope = 0;
	fields->is_document = false;
	fields->problem = NULL;
	fields->event_offset = batch->events.len;
	buffer_commit(&batch->events,
		      buffer_room(&batch->events, sizeof(struct event)) + sizeof(struct event));

	for (bool more = json_enter(scanner, '{', '}'); more; more = json_continue(scanner, '}')) {
		json_peek(scanner);

		enum chrome_field field = take_known_key(&scanner->at);

		if (unlikely(field == FIELD_UNKNOWN))
			field = take_other_key(scanner, batch);
		switch (field) {
			CASE(FIELD_TS, take_time);
			CASE(FIELD_DUR, take_time);
			CASE(FIELD_TTS, take_time);
			CASE(FIELD_TDUR, take_time);
			CASE(FIELD_NAME, take_scalar);
			CASE(FIELD_CAT, take_scalar);
			CASE(FIELD_PH, take_scalar);
			CASE(FIELD_PID, take_scalar);
			CASE(FIELD_TID, take_scalar);
		case FIELD_ARGS:
			take_args(scanner, batch, fields);
			break;
		case FIELD_ID2:
			take_id2(scanner, fields);
			break;
		case FIELD_FLOW_IN:
		case FIELD_FLOW_OUT:
			take_switch(scanner, fields, field);
			break;
		case FIELD_TRACE_EVENTS:
		case FIELD_DOCUMENT_TABLE:
			fields->is_document =
				field == FIELD_TRACE_EVENTS || !chrome_looks_like_event(fields);
			if (fields->is_document)
				return;
			/* fall through */
		case FIELD_UNKNOWN:
			fields->present |= 1u << FIELD_UNKNOWN;
			json_skip(scanner);
			break;
		default:
			take_scalar(scanner, fields, field);
		}
	}
}
