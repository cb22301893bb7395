/* Cuts a v8.log into records. One is a line, except where a function's name holds a line break. */
#include "lib/read/v8/lines.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/json/scanner.h"
#include "lib/read/reader.h"
#include "lib/read/v8/callers.h"
#include "lib/read/v8/code_records.h"
#include "lib/read/v8/records.h"
#include "lib/read/v8/saved_state.h"

/* Enough of a script-source line for its URL; the source itself is skipped as it comes. */
#define BULK_HEAD_BYTES KiB
#define MAX_LINES_IN_A_NAME 16

struct v8_lines {
	struct v8_log log;
	uint64_t line;
	bool skipping;              /* to the end of the line */
	size_t searched_bytes;      /* of the unfinished line, which hold no newline */
	struct buffer waiting_tick; /* with its newline; see lines.h */
	size_t unread_bytes;
	uint64_t prefetched_line; /* names have been asked for up to here */
};

static struct str trimmed(const char *start, const char *end)
{
	return str_between(start, end - (end > start && end[-1] == '\r'));
}

/* Truncating a log that V8 still writes leaves NULs before its next line. */
static const char *skip_filler(const char *at, const char *end)
{
	while (at < end && (*at == '\0' || *at == ' '))
		at++;
	return str_starts_with(str_between(at, end), UTF8_BOM) ? at + strlen(UTF8_BOM) : at;
}

static void reject(struct v8_lines *lines, enum reason reason, const char *cause)
{
	origin_reject(lines->log.origin, reason, (struct position){ .line = lines->line }, cause);
}

/* Returns the newline that ends a code-creation record, or NULL if more text must tell. */
static const char *join_name(struct v8_lines *lines, const char *start, const char *newline,
			     const char *end, bool last)
{
	const size_t kind_bytes = strlen("code-creation,");
	const char *joined = newline;

	if (!v8_code_creation_is_open(str_after(trimmed(start, newline), kind_bytes)))
		return newline;
	for (unsigned count = 1; count <= MAX_LINES_IN_A_NAME; count++) {
		const char *next = memchr(joined + 1, '\n', (size_t)(end - joined - 1));
		struct str line = trimmed(joined + 1, next ? next : end);

		if ((next || line.len > BULK_HEAD_BYTES) && v8_is_record(line))
			break;
		if (!next)
			return last || line.len > 4 * BULK_HEAD_BYTES ? newline : NULL;
		joined = next;
		if (!v8_code_creation_is_open(str_after(trimmed(start, joined), kind_bytes))) {
			lines->line += count;
			return joined;
		}
	}
	return newline;
}

/* Returns false if the line must wait for its end. */
static bool read_unfinished(struct v8_lines *lines, struct str line, bool last)
{
	if (v8_is_bulk_record(line) && (last || line.len >= BULK_HEAD_BYTES))
		v8_read_record(&lines->log,
			       (struct str){ line.data, MIN(line.len, BULK_HEAD_BYTES) });
	else if (line.len > lines->log.origin->context->max_event_bytes)
		reject(lines, REASON_TOO_LARGE, "the line is longer than the limit for one event");
	else if (!last)
		return false;
	/* Any line may be cut in the middle of a number, and then look whole. */
	else if (!str_starts_with(line, "profiler,") && !str_starts_with(line, "delete,"))
		reject(lines, REASON_CUT_SHORT, "the last line is cut short");
	lines->skipping = true;
	return true;
}

/* Returns whether the tick that was just read lacks a name, and so must be read again. */
static bool tick_must_wait(struct v8_lines *lines, size_t unread_bytes)
{
	if (likely(!lines->log.natives.wanted_count))
		return false;
	lines->log.tick_count--;
	lines->unread_bytes = unread_bytes;
	return true;
}

/* Returns false if it must wait again. */
static bool read_waiting_tick(struct v8_lines *lines, size_t unread_bytes)
{
	struct str line = buffer_str(&lines->waiting_tick);

	v8_read_record(&lines->log, trimmed(line.data, str_end(line) - 1));
	if (tick_must_wait(lines, unread_bytes))
		return false;
	lines->log.last_callers->count = 0;
	buffer_free(&lines->waiting_tick);
	return true;
}

bool v8_lines_get_wait(const void *state, struct v8_wait *wait)
{
	const struct v8_lines *lines = state;

	if (!lines->log.natives.wanted_count)
		return false;
	natives_make_queries(&lines->log.natives, wait->queries);
	wait->query_count = lines->log.natives.wanted_count;
	wait->line_bytes = lines->waiting_tick.len;
	wait->unread_bytes = lines->unread_bytes;
	return true;
}

void v8_lines_answer(void *state, const struct v8_wait *wait)
{
	natives_take_answers(&((struct v8_lines *)state)->log.natives, wait->queries);
}

void v8_wait_run(struct v8_wait *wait)
{
	for (size_t i = 0; i < wait->query_count; i++)
		symbol_query_run(&wait->queries[i]);
}

void v8_wait_free(struct v8_wait *wait)
{
	while (wait->query_count)
		symbol_query_free(&wait->queries[--wait->query_count]);
}

/* No line is looked at twice, however many waits the text takes. */
static void prefetch_names(struct v8_lines *lines, struct str unread)
{
	const char *at = unread.data, *end = str_end(unread), *newline;
	bool has_room = true;

	if (lines->line < lines->prefetched_line || !lines->log.natives.wanted[0].library->symbols)
		return;
	for (lines->prefetched_line = lines->line;
	     has_room && (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1) {
		struct str line = trimmed(at, newline);

		lines->prefetched_line++;
		if (str_starts_with(line, "tick,"))
			has_room = v8_prefetch_tick(&lines->log, str_after(line, strlen("tick,")));
	}
}

static void keep_tick(struct v8_lines *lines, struct str line)
{
	buffer_append_str(&lines->waiting_tick, line);
	/* Fields are read a word at a time. */
	memset(buffer_room(&lines->waiting_tick, 1 + JSON_PADDING_BYTES), 0,
	       1 + JSON_PADDING_BYTES);
}

static size_t read_lines(struct v8_lines *lines, struct str text, bool last)
{
	const char *at = text.data, *end = str_end(text);

	if (lines->waiting_tick.len && !read_waiting_tick(lines, text.len))
		return text.len;
	/* The last text must be read now. */
	lines->log.natives.waits_left =
		last && lines->log.origin->context->live ? 0 : NATIVES_WAITS_PER_TICK;
	while (at < end) {
		if (!lines->skipping && !lines->searched_bytes &&
		    unlikely(*at <= ' ' || *at == UTF8_BOM[0]) &&
		    (at = skip_filler(at, end)) == end)
			break;

		const char *from = at + lines->searched_bytes;
		const char *newline = memchr(from, '\n', (size_t)(end - from));

		lines->searched_bytes = 0;
		if (!newline) {
			if (lines->skipping || read_unfinished(lines, str_between(at, end), last))
				return text.len;
			lines->searched_bytes =
				end - at > (ptrdiff_t)BULK_HEAD_BYTES ? (size_t)(end - at) : 0;
			break;
		}
		if (!lines->skipping && *at == 'c' &&
		    str_starts_with(str_between(at, newline), "code-creation,") &&
		    !(newline = join_name(lines, at, newline, end, last)))
			break;

		struct str line = trimmed(at, newline);

		if (lines->skipping || !line.len)
			lines->skipping = false;
		else if (unlikely(line.len > lines->log.origin->context->max_event_bytes) &&
			 !v8_is_bulk_record(line))
			reject(lines, REASON_TOO_LARGE,
			       "the line is longer than the limit for one event");
		else if (!v8_read_record(&lines->log, line))
			reject(lines, REASON_BAD_FIELD,
			       "a field of this v8.log record is missing or malformed");
		lines->line++;
		if (tick_must_wait(lines, (size_t)(end - newline - 1))) {
			keep_tick(lines, str_between(at, newline + 1));
			prefetch_names(lines, str_between(newline + 1, end));
			return text.len;
		}
		at = newline + 1;
		event_buffer_flush_if_full(lines->log.origin->context->event_buffer);
	}
	return (size_t)(at - text.data);
}

static size_t v8_read(void *state, struct str text, bool last)
{
	struct v8_lines *lines = state;
	struct v8_callers callers;

	callers.count = 0;
	lines->log.last_callers = &callers;

	size_t used = read_lines(lines, text, last);

	lines->log.last_callers = NULL;
	return used;
}

static void v8_abandon(void *state, struct str text)
{
	struct v8_lines *lines = state;

	(void)text;
	reject(lines, REASON_NO_MEMORY, READER_ABANDONED);
	lines->skipping = true;
	lines->searched_bytes = 0;
}

static void *v8_open(struct origin *origin)
{
	struct v8_lines *lines = must_alloc(sizeof(*lines));

	lines->line = 1;
	lines->log.origin = origin;
	lines->log.interval_ns = NS_PER_MS;
	code_map_init(&lines->log.code, origin);
	natives_init(&lines->log.natives, origin);
	/* Its times count from the isolate's start, however much they look like another clock. */
	if (origin->clock == ORIGIN_CLOCK_AUTO)
		origin->clock = ORIGIN_CLOCK_KEEP;
	return lines;
}

static void v8_close(void *state)
{
	struct v8_log *log = &((struct v8_lines *)state)->log;

	code_map_free(&log->code);
	natives_free(&log->natives);
	origin_release(log->origin, log->spaced_urls.count * V8_BYTES_PER_URL);
	map_free(&log->spaced_urls);
	buffer_free(&log->labels);
	buffer_free(&log->program);
	buffer_free(&((struct v8_lines *)state)->waiting_tick);
	free(state);
}

static bool v8_recognises(struct str head)
{
	const char *start = skip_filler(head.data, str_end(head));

	start += strspn(start, "\r\n");
	return start < str_end(head) && v8_is_record(str_between(start, str_end(head))) &&
	       memchr(start, ',', (size_t)(str_end(head) - start));
}

static bool v8_latest_time(struct str text, int64_t *ns, bool *is_last_line)
{
	const char *end = memrchr(text.data, '\n', text.len);

	for (const char *start;
	     end && (start = memrchr(text.data, '\n', (size_t)(end - text.data))); end = start) {
		if (v8_record_time(trimmed(start + 1, end), ns)) {
			*is_last_line = end + 1 == str_end(text);
			return true;
		}
	}
	return false;
}

static bool v8_save_lines(const void *state, struct buffer *out)
{
	const struct v8_lines *lines = state;

	if (lines->skipping)
		return false;
	buffer_append(out, &lines->line, sizeof(lines->line));
	v8_save(&lines->log, out);
	return true;
}

static void v8_restore_lines(void *state, struct str saved)
{
	struct v8_lines *lines = state;

	lines->line = load_u64(saved.data);
	v8_restore(&lines->log, saved.data + sizeof(lines->line));
}

const struct reader v8_log_reader = {
	.name = "v8log",
	.without_events = "it is a v8.log with no ticks, timers or deopts; record it with --prof",
	.recognises = v8_recognises,
	.open = v8_open,
	.read = v8_read,
	.abandon = v8_abandon,
	.close = v8_close,
	.latest_time = v8_latest_time,
	.save = v8_save_lines,
	.restore = v8_restore_lines,
};
