/* Events of phase C: a value for each series in their args. */
#include <strings.h>

#include "lib/json/lenient.h"
#include "lib/json/repair.h"
#include "lib/read/chrome/builder.h"

#define COUNTER_MAX_SERIES 1024

static uint32_t series_name(struct builder builder, uint32_t key)
{
	struct buffer *name = &builder.event_buffer->scratch;

	name->len = 0;
	if (has(builder, FIELD_NAME))
		json_append_text(name, builder.fields->scalars[FIELD_NAME].text);
	if (has(builder, FIELD_ID)) {
		buffer_append_str(name, STR(COUNTER_ID_PREFIX));
		json_append_text(name, builder.fields->scalars[FIELD_ID].text);
	}
	buffer_append_str(name, name->len ? STR(" ") : STR(""));
	buffer_append_str(name, catalog_text(builder.event_buffer->catalog, key));
	return catalog_add_text(builder.event_buffer->catalog, buffer_str(name));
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
	return arg.type == ARG_STRING && str_is(arg.text, REDACTED_TEXT);
}

/* Keys with these endings look like credentials, but can also be counts. */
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

/* `arg` is the redacted member number `index`. Restores its value if it is a count. */
static COLD struct arg unredact_count(struct builder builder, struct sent_series *sent,
				      size_t index, struct arg arg)
{
	struct json_scanner *scanner = &sent->scanner;
	struct json_number number = { 0 };
	struct json_string key;
	struct redactor *redactor = builder.event_buffer->catalog->redactor;
	struct str name = catalog_text(builder.event_buffer->catalog, arg.key);

	if (!names_a_count(name) || !redactor || redactor->is_listed(redactor, name))
		return arg;
	if (!sent->next) {
		*scanner = json_scan(builder.fields->args_json.data,
				     str_end(builder.fields->args_json));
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

/* A counter with no values is not an error, since nothing is lost. One with non-numeric values
 * is. */
static struct chrome_verdict check_valueless_counter(struct builder builder, struct str args)
{
	bool has_non_finite = false,
	     has_others = !args.len && !has(builder, FIELD_ARGS) && has(builder, FIELD_UNKNOWN);

	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(builder.event_buffer->catalog, &at);

		if (arg.type == ARG_NUMBER ||
		    (arg.type == ARG_STRING && json_names_non_finite(arg.text)))
			has_non_finite = true;
		else
			has_others |= arg.type != ARG_NULL;
	}
	if (has_others)
		return bad_field("a counter needs at least one number in \"args\"");
	if (has_non_finite)
		return skipped(builder);
	builder.origin->counts->written++;
	return done;
}

struct chrome_verdict chrome_emit_counters(struct builder builder, struct event header)
{
	struct str args = extract_args(builder);
	struct sent_series sent = { 0 };
	unsigned series = 0, redacted = 0;
	size_t index = 0;

	for (const char *at = args.data; at < str_end(args); index++) {
		struct arg arg = arg_take_whole(builder.event_buffer->catalog, &at);
		double value;

		if (unlikely(is_redacted(arg))) {
			arg = unredact_count(builder, &sent, index, arg);
			redacted += is_redacted(arg);
		}
		if (!to_counter_value(arg, &value))
			continue;
		if (++series > COUNTER_MAX_SERIES)
			return (struct chrome_verdict){ CHROME_REJECTED, REASON_TOO_LARGE,
							"a counter has more than 1,024 series" };
		header.name = series_name(builder, arg.key);
		header.value = value;
		origin_emit(builder.origin, header, STR(""), NULL);
		header.count = 0;
	}
	/* Each redacted series counts as an event that a rule dropped. */
	builder.origin->counts->reasons[REASON_RULE] += redacted;
	builder.origin->counts->received += redacted - (redacted && !series);
	return series || redacted ? done : check_valueless_counter(builder, args);
}
