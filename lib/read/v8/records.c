#include "lib/read/v8/records.h"

#include <stdio.h>

#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/model/args.h"
#include "lib/read/v8/callers.h"
#include "lib/read/v8/code_records.h"

#define MAX_LABEL_BYTES 256
#define MAX_INTERVAL_NS NS_PER_MINUTE

static bool add_label(struct v8_log *log, const char *title, struct str value)
{
	if (log->labels.len + value.len < MAX_LABEL_BYTES) {
		buffer_format(&log->labels, "%s%s ", log->labels.len ? ", " : "", title);
		utf8_append_repaired(&log->labels, value);
		log->described_generation = 0;
	}
	return true;
}

static bool read_version(struct v8_log *log, struct str fields)
{
	int64_t major, minor;
	char version[16];

	if (!v8_take_integer(&fields, &major) || !v8_take_integer(&fields, &minor) ||
	    (uint64_t)(major | minor) > 9999)
		return false;
	log->major = major;
	log->minor = minor;
	code_map_forget_callers(&log->code);
	snprintf(version, sizeof(version), "%d.%d", (int)major, (int)minor);
	return add_label(log, "V8", str_of(version));
}

/* These two are hints for V8's old plotting tool. Times stay as logged, and no tick is left out. */
static bool read_distortion(struct v8_log *log, struct str fields)
{
	return add_label(log, "picoseconds of distortion per entry:", fields);
}

static bool read_plot_range(struct v8_log *log, struct str fields)
{
	return add_label(log, "plot range:", fields);
}

static bool read_profiler(struct v8_log *log, struct str fields)
{
	int64_t interval;

	if (str_is(v8_take_text(&fields), "begin") && v8_take_integer(&fields, &interval) &&
	    interval > 0 && interval < MAX_INTERVAL_NS / NS_PER_US)
		log->interval_ns =
			interval == 1 && log->major < 6 ? NS_PER_MS : interval * NS_PER_US;
	return true;
}

static bool read_library(struct v8_log *log, struct str fields)
{
	struct buffer path = { 0 };
	bool is_quoted = str_starts_with(fields, "\"");
	struct str text = v8_take_text(&fields);
	uint64_t start, end;

	if (!v8_take_address(&fields, &start) || !v8_take_address(&fields, &end))
		return false;
	v8_append_path(&path, text, is_quoted);
	natives_add_library(&log->natives, buffer_str(&path), start, end);
	*buffer_room(&path, 1) = '\0';
	if (!log->program.len)
		buffer_append_str(&log->program, str_of(basename(path.data)));
	buffer_free(&path);
	return true;
}

static bool read_new(struct v8_log *log, struct str fields)
{
	if (!str_is(v8_take_field(&fields), "CodeRange"))
		return true;
	code_map_forget_callers(&log->code);
	return v8_take_address(&fields, &log->code_range);
}

static bool read_code_move(struct v8_log *log, struct str fields)
{
	uint64_t from, to;

	if (!v8_take_address(&fields, &from) || !v8_take_address(&fields, &to))
		return false;
	log->origin->counts->reasons[REASON_UNKNOWN_CODE] += !code_map_move(&log->code, from, to);
	return true;
}

static bool read_sfi_move(struct v8_log *log, struct str fields)
{
	uint64_t from, to;

	if (!v8_take_address(&fields, &from) || !v8_take_address(&fields, &to))
		return false;
	code_map_move_sfi(&log->code, from, to);
	return true;
}

static bool read_code_delete(struct v8_log *log, struct str fields)
{
	uint64_t start;

	if (!v8_take_address(&fields, &start))
		return false;
	log->origin->counts->reasons[REASON_UNKNOWN_CODE] += !code_map_delete(&log->code, start);
	return true;
}

static bool read_timer(struct v8_log *log, struct str fields, enum event_kind kind)
{
	struct str name = v8_take_text(&fields);
	int64_t ts_ns, dur_ns = 0;

	if (!v8_take_time(&fields, &ts_ns))
		return false;
	if (kind == EVENT_INSTANT && v8_take_time(&fields, &dur_ns))
		kind = EVENT_SLICE;
	v8_emit(log,
		(struct event){ .kind = (uint8_t)kind,
				.name = v8_add_text(log, "", name),
				.category = v8_add_text(log, "v8", STR("")),
				.ts_ns = ts_ns,
				.dur_ns = MAX(dur_ns, 0) },
		STR(""), true);
	return true;
}

static bool read_timer_start(struct v8_log *log, struct str fields)
{
	return read_timer(log, fields, EVENT_BEGIN);
}

static bool read_timer_end(struct v8_log *log, struct str fields)
{
	return read_timer(log, fields, EVENT_END);
}

static bool read_timer_event(struct v8_log *log, struct str fields)
{
	return read_timer(log, fields, EVENT_INSTANT);
}

static void add_plain_arg(struct v8_log *log, struct buffer *args, const char *key, struct str text)
{
	struct catalog *catalog = origin_catalog(log->origin);
	struct arg arg = { .type = ARG_STRING, .key = catalog_add_own_text(catalog, str_of(key)) };

	arg.text = catalog_redact_key(catalog, ARG_PATH_TOP, arg.key) == ARG_PATH_SECRET
			   ? STR(REDACTED_TEXT)
			   : catalog_redact_text(catalog, text);
	if (text.len)
		arg_append(args, arg);
}

static void add_arg(struct v8_log *log, struct buffer *args, const char *key, struct str field,
		    bool is_quoted)
{
	struct buffer *text = &log->origin->context->event_buffer->scratch;

	text->len = 0;
	v8_append_path(text, field, is_quoted);
	add_plain_arg(log, args, key, buffer_str(text));
}

static bool read_deopt(struct v8_log *log, struct str fields)
{
	struct buffer *args = &log->origin->context->args;
	uint64_t start = 0;
	int64_t ts_ns;

	if (!v8_take_time(&fields, &ts_ns))
		return false;
	v8_take_field(&fields);
	v8_take_address(&fields, &start);
	v8_take_field(&fields);
	v8_take_field(&fields);

	const struct code *code = code_map_find(&log->code, start);
	struct str kind = v8_take_text(&fields);
	bool is_quoted = str_starts_with(fields, "\"");
	struct str location = v8_take_text(&fields), reason = v8_take_text(&fields);

	args->len = 0;
	add_arg(log, args, "reason", reason, is_quoted);
	add_arg(log, args, "kind", kind, is_quoted);
	add_arg(log, args, "location", location, is_quoted);
	if (code)
		add_plain_arg(log, args, "function",
			      (struct str){ code->function->text, code->function->name_len });
	v8_emit(log,
		(struct event){ .kind = EVENT_INSTANT,
				.name = v8_add_text(log, reason.len ? "deopt: " : "deopt", reason),
				.category = v8_add_text(log, "v8", STR("")),
				.ts_ns = ts_ns },
		buffer_str(args), false);
	return true;
}

static const struct record {
	struct str kind;
	bool (*read)(struct v8_log *log, struct str fields); /* NULL if it tells us nothing */
	bool is_bulk;
} records[] = {
#define RECORD(kind, ...)                               \
	{                                               \
		{ kind, sizeof(kind) - 1 }, __VA_ARGS__ \
	}
	RECORD("tick", v8_read_tick, false),
	RECORD("code-creation", v8_read_code_creation, false),
	RECORD("code-source-info", v8_read_source_info, false),
	RECORD("code-move", read_code_move, false),
	RECORD("sfi-move", read_sfi_move, false),
	RECORD("new", read_new, false),
	RECORD("delete", NULL, false),
	RECORD("timer-event-start", read_timer_start, false),
	RECORD("timer-event-end", read_timer_end, false),
	RECORD("timer-event", read_timer_event, false),
	RECORD("code-deopt", read_deopt, false),
	RECORD("code-delete", read_code_delete, false),
	RECORD("script-source", v8_read_script_source, true),
	RECORD("feedback-vector", NULL, true),
	RECORD("code-disassemble", NULL, true),
	RECORD("shared-library", read_library, false),
	RECORD("shared-library-end", NULL, false),
	RECORD("v8-version", read_version, false),
	RECORD("v8-platform", NULL, false),
	RECORD("profiler", read_profiler, false),
	RECORD("distortion", read_distortion, false),
	RECORD("plot-range", read_plot_range, false),
	RECORD("heap-capacity", NULL, false),
	RECORD("heap-available", NULL, false),
	RECORD("code-disable-optimization", NULL, false),
	RECORD("function-creation", NULL, false),
	RECORD("scavenge", NULL, false),
	RECORD("markcompact", NULL, false),
};

/* Takes the kind off the line. */
static const struct record *find_record(struct str *line)
{
	struct str kind = v8_take_field(line);

	for (size_t i = 0; i < COUNT_OF(records); i++)
		if (str_equal(kind, records[i].kind))
			return &records[i];
	return NULL;
}

bool v8_read_record(struct v8_log *log, struct str line)
{
	const struct record *record = find_record(&line);

	/* Any other record may change the code at an address. */
	if (record && record->read != v8_read_tick)
		log->last_callers->count = 0;
	if (!record)
		log->origin->counts->reasons[REASON_UNKNOWN_RECORD]++;
	return !record || !record->read || record->read(log, line);
}

bool v8_is_record(struct str line)
{
	return find_record(&line);
}

bool v8_is_bulk_record(struct str line)
{
	const struct record *record = find_record(&line);

	return record && record->is_bulk;
}

bool v8_record_time(struct str line, int64_t *ns)
{
	struct str kind = v8_take_field(&line);
	uint64_t pc;

	if (str_is(kind, "tick"))
		return v8_take_tick_time(&line, &pc, ns) && *ns >= 0;
	if (!str_is(kind, "code-creation"))
		return false;
	v8_take_field(&line);
	v8_take_field(&line);
	return v8_take_time(&line, ns);
}
