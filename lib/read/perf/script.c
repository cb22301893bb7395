/* The text of perf script. A sample is a header line, and with call graphs an indented line for
 * each frame and then an empty one. A sample that a chunk cuts is read again with the next chunk.
 */
#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/base/utf8.h"
#include "lib/read/perf/events.h"
#include "lib/read/perf/samples.h"
#include "lib/read/reader.h"

/* The event is chosen from the samples in this much of the text. */
#define LOOK_AHEAD_BYTES (256 * KiB)
#define MAX_SAMPLE_BYTES (2 * MiB)
#define SNIFF_LINES 8
/* A source line is indented by this much, and a frame by more or by a tab. */
#define SOURCE_INDENT 2

struct script {
	struct origin *origin;
	char newline; /* 0 until the look-ahead is done */
	bool has_times, has_libraries;
	bool skips_line, skips_frames; /* the rest of a sample that was rejected */
	uint64_t line;                 /* how many are consumed */
	struct perf_events events;
	struct perf_samples samples;
	struct perf_stack stack;
};

enum line_kind {
	LINE_EMPTY, /* or a remark */
	LINE_HEADER,
	LINE_INDENTED,
	LINE_OTHER,
};

static char newline_of(struct str head)
{
	head.len = MIN(head.len, LOOK_AHEAD_BYTES);
	return memchr(head.data, '\n', head.len) || !memchr(head.data, '\r', head.len) ? '\n'
										       : '\r';
}

/* False if the line's end has not come yet. */
ALWAYS_INLINE bool take_line(struct str *text, char newline, bool last, struct str *line)
{
	const char *end = memchr(text->data, newline, text->len);

	if (!end && (!last || !text->len))
		return false;
	*line = perf_trim_end(str_between(text->data, end ? end : str_end(*text)));
	*text = str_between(end ? end + 1 : str_end(*text), str_end(*text));
	return true;
}

/* simpleperf indents a frame with spaces, and puts a tab after its address. */
static bool has_tab_after_address(struct str line)
{
	line = perf_skip_blanks(line);
	while (line.len && hex_digit(*line.data) >= 0)
		line = str_after(line, 1);
	return str_starts_with(line, "\t");
}

/* Without call graphs a header is indented too. */
ALWAYS_INLINE enum line_kind classify(struct str line, bool has_times, struct perf_header *header)
{
	if (!line.len || *line.data == '#')
		return LINE_EMPTY;
	if (likely(*line.data == '\t') || (*line.data == ' ' && has_tab_after_address(line)))
		return LINE_INDENTED;
	if (perf_header_parse(line, header) &&
	    (header->has_time ||
	     (!has_times && (*line.data != ' ' || header->frame.len || header->event.len))))
		return LINE_HEADER;
	return *line.data == ' ' ? LINE_INDENTED : LINE_OTHER;
}

static bool is_record(const struct perf_header *header)
{
	return str_starts_with(header->event, "PERF_RECORD_");
}

static bool starts_with_address(struct str line)
{
	struct str rest = perf_skip_blanks(line);
	size_t len = 0;

	while (len < rest.len && hex_digit(rest.data[len]) >= 0)
		len++;
	return len && (len == rest.len || perf_is_blank(rest.data[len]));
}

/* Logs have lines with a number and a time too. So a header counts only with an event and an id,
 * or with a frame. perf's warnings may come first. */
static bool recognises_file(struct str head)
{
	char newline = newline_of(head = utf8_without_bom(head));
	bool follows_header = false;
	struct perf_header header;
	struct str line;

	for (unsigned count = 0; count < SNIFF_LINES && take_line(&head, newline, true, &line);) {
		enum line_kind kind = classify(line, false, &header);

		if (kind != LINE_EMPTY &&
		    (memchr(line.data, '\0', line.len) || memmem(line.data, line.len, "\":", 2)))
			return false;
		if (kind == LINE_INDENTED && follows_header && starts_with_address(line) &&
		    perf_skip_blanks(line).data - line.data + 4 * (*line.data == '\t') >
			    SOURCE_INDENT + 1)
			return true;
		if (kind == LINE_HEADER &&
		    (header.frame.len ||
		     (header.has_time && header.tid != ID_ABSENT && header.event.len &&
		      (header.has_period || header.cpu != ID_ABSENT || is_record(&header)))))
			return !memmem(head.data, head.len, "\"ph\":", 5);
		follows_header = kind == LINE_HEADER;
		count += kind != LINE_EMPTY;
	}
	return false;
}

static void look_ahead(struct script *script, struct str text, bool last)
{
	struct perf_header header, previous;
	bool has_previous = false;
	struct str line;

	last &= text.len < LOOK_AHEAD_BYTES;
	text.len = MIN(text.len, LOOK_AHEAD_BYTES);
	script->newline = newline_of(text);
	for (struct str rest = text; take_line(&rest, script->newline, last, &line);)
		script->has_times |= classify(line, true, &header) == LINE_HEADER;
	for (struct str rest = text; take_line(&rest, script->newline, last, &line);)
		if (classify(line, script->has_times, &header) == LINE_HEADER &&
		    !is_record(&header))
			perf_events_offer(&script->events, header.event);
	for (struct str rest = text; take_line(&rest, script->newline, last, &line);) {
		if (classify(line, script->has_times, &header) != LINE_HEADER ||
		    is_record(&header) || !perf_events_is_chosen(&script->events, header.event))
			continue;
		perf_samples_measure(&script->samples, has_previous ? &previous : NULL, &header);
		previous = header;
		has_previous = true;
	}
}

static void reject(struct script *script, enum reason reason, const char *cause)
{
	origin_reject(script->origin, reason, (struct position){ .line = script->line + 1 }, cause);
}

/* These lines come with options such as --show-lost-events. */
static void read_record(struct script *script, const struct perf_header *header)
{
	struct origin *origin = script->origin;
	struct str rest = perf_skip_blanks(header->rest);
	struct event loss = { .kind = EVENT_LOSS };
	int64_t count;

	if (!str_is(header->event, "PERF_RECORD_LOST") ||
	    !str_is(str_take_until(&rest, ' '), "lost") || !decimal_to_integer(rest, &count) ||
	    count <= 0 || count > UINT32_MAX) {
		origin_skip(origin);
		return;
	}
	loss.number = count;
	loss.name = catalog_add_own_text(origin_catalog(origin), STR("lost by perf"));
	loss.ts_ns = origin_time(origin, header->ts_ns);
	origin_emit(origin, loss, STR(""), NULL);
}

/* Reads the lines that follow `header`, and removes them from `text`. False, with nothing emitted,
 * if more of them may come. */
static bool read_sample(struct script *script, const struct perf_header *header,
			struct str last_line, struct str *text, bool last)
{
	bool is_chosen =
		!is_record(header) && perf_events_is_chosen(&script->events, header->event);
	const char *start = last_line.data;
	struct perf_stack *stack = &script->stack;
	struct str rest = *text, after = rest, line;
	struct perf_header next;
	uint64_t lines = 1;

	perf_stack_begin(stack);
	for (;; rest = after, last_line = line, lines++) {
		if (!take_line(&after, script->newline, last, &line)) {
			if (!last)
				return false;
			break;
		}
		if (classify(line, script->has_times, &next) != LINE_INDENTED)
			break;

		struct str frame = perf_skip_blanks(line);

		if (is_chosen && (*line.data == '\t' || frame.data - line.data > SOURCE_INDENT))
			perf_stack_add(stack, frame);
	}
	if (is_chosen && !stack->count && header->frame.len)
		perf_stack_add(stack, header->frame);
	if ((size_t)(rest.data - start) > MAX_SAMPLE_BYTES)
		reject(script, REASON_TOO_LARGE, "a sample is longer than 2 MiB");
	else if (!rest.len && rest.data[-1] != script->newline && script->has_libraries &&
		 !str_ends_with(last_line, ")"))
		reject(script, REASON_CUT_SHORT, "the last sample is cut short");
	else if (is_record(header))
		read_record(script, header);
	else if (is_chosen)
		perf_samples_emit(&script->samples, header, stack,
				  (struct position){ .line = script->line + 1 });
	else
		perf_events_leave_out(&script->events, header->event);
	script->has_libraries = str_ends_with(last_line, ")");
	script->line += lines;
	*text = rest;
	return true;
}

/* Returns what is left of the text. */
static struct str read_lines(struct script *script, struct str text, bool last)
{
	struct perf_header header;

	for (struct str rest = text, line; take_line(&rest, script->newline, last, &line);
	     text = rest) {
		enum line_kind kind = script->skips_line
					      ? LINE_INDENTED
					      : classify(line, script->has_times, &header);

		script->skips_line = false;
		if (kind == LINE_HEADER) {
			if (!read_sample(script, &header, line, &rest, last))
				break;
		} else {
			if (kind == LINE_OTHER || (kind == LINE_INDENTED && !script->skips_frames))
				reject(script, REASON_NOT_AN_EVENT,
				       "expected the first line of a sample of perf script");
			script->line++;
		}
		script->skips_frames = kind == LINE_OTHER || kind == LINE_INDENTED;
	}
	return text;
}

static void skip(struct script *script, struct str text)
{
	for (struct str line; take_line(&text, script->newline, false, &line);)
		script->line++;
	script->skips_line = text.len;
	script->skips_frames = true;
}

static void abandon(void *state, struct str text)
{
	struct script *script = state;

	if (!script->newline)
		look_ahead(script, text, false);
	reject(script, REASON_NO_MEMORY, READER_ABANDONED);
	skip(script, text);
}

static size_t read_text(void *state, struct str text, bool last)
{
	struct script *script = state;

	if (!script->newline && text.len < LOOK_AHEAD_BYTES && !last)
		return 0;
	if (!script->newline)
		look_ahead(script, text, last);

	struct str rest = read_lines(script, text, last);

	if (last)
		perf_events_report(&script->events);
	if (rest.len <= MAX_SAMPLE_BYTES)
		return text.len - rest.len;
	if (!script->skips_line)
		reject(script, REASON_TOO_LARGE, "a sample is longer than 2 MiB");
	skip(script, rest);
	return text.len;
}

static void *open_script(struct origin *origin)
{
	struct script *script = must_alloc(sizeof(*script));

	script->origin = script->events.origin = script->samples.origin = script->stack.origin =
		origin;
	return script;
}

static void close_script(void *state)
{
	struct script *script = state;

	perf_events_free(&script->events);
	perf_samples_free(&script->samples);
	perf_stack_free(&script->stack);
	free(script);
}

const struct reader perf_reader = {
	.name = "perf",
	.without_events =
		"it is the text of perf script, with no sample of the chosen event from a busy CPU",
	.recognises_file = recognises_file,
	.open = open_script,
	.read = read_text,
	.abandon = abandon,
	.close = close_script,
};
