/* Finds the events in every container Chrome's format has: lines, an array (closed or not), or a
 * document with "traceEvents". Containers may follow each other.
 *
 * An event is scanned where it lies. If the text ends first, it is scanned again when more has
 * come. If it is malformed, reading goes back to its start and skips to where the next one must
 * begin, so that damage never costs a neighbour. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/json/skipper.h"
#include "lib/read/chrome/event.h"
#include "lib/read/holdback.h"
#include "lib/read/reader.h"

/* A shorter unfinished event is simply scanned again whenever more arrives. */
#define RESCAN_FREELY_BYTES KiB
/* How far to look for the token that decides something. */
#define LOOKAHEAD_BYTES (4 * KiB)
/* An object this long with no field of an event is a document, whose events are yet to come. */
#define DOCUMENT_PREAMBLE_BYTES MiB

enum place {
	IN_LINES,
	IN_EVENTS,
	IN_SAMPLES,
	IN_DOCUMENT,
	IN_STACK_FRAMES
};
enum skipping {
	SKIP_NOTHING,
	SKIP_VALUE,
	SKIP_LINE
};

struct chrome {
	struct chrome_tables tables;
	struct holdback early_samples;
	enum place place;
	bool in_document, document_has_events;

	enum skipping skipping;
	struct json_skipper skipper;          /* also follows an unfinished item */
	size_t scanned_bytes, followed_bytes; /* of the unfinished item */

	/* Offsets count from the start of the stream. */
	uint64_t text_offset, line, line_offset, rejected_line;
	struct str text;
	bool last;
};

static uint64_t offset_of(const struct chrome *chrome, const char *at)
{
	return chrome->text_offset + (uint64_t)(at - chrome->text.data);
}

/* `at` is on the current line. */
static struct position position_of(const struct chrome *chrome, const char *at)
{
	return (struct position){ chrome->line, offset_of(chrome, at) - chrome->line_offset + 1 };
}

static void pass_newline(struct chrome *chrome, const char *newline)
{
	chrome->line++;
	chrome->line_offset = offset_of(chrome, newline + 1);
}

static const char *pass_lines(struct chrome *chrome, const char *at, const char *end)
{
	for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
		pass_newline(chrome, at);
	return end;
}

static struct position position_ahead(const struct chrome *chrome, const char *from, const char *at)
{
	struct chrome ahead = *chrome;

	return position_of(&ahead, pass_lines(&ahead, from, at));
}

static void reject(struct chrome *chrome, enum reason reason, struct position position,
		   const char *cause)
{
	origin_reject(chrome->tables.origin, reason, position, cause);
	chrome->rejected_line = chrome->line;
}

/* Whether the object at `start` goes on along its first line, as one that is not pretty-printed
 * does. */
static bool is_compact(const char *start)
{
	return start[1 + strspn(start + 1, " \t\r")] != '\n';
}

static void skip_value(struct chrome *chrome)
{
	chrome->skipping = SKIP_VALUE;
	chrome->skipper = (struct json_skipper){ 0 };
}

static void skip_damaged(struct chrome *chrome, const char *start)
{
	bool compact = *start != '{' || is_compact(start), in_lines = chrome->place == IN_LINES;

	skip_value(chrome);
	chrome->skipper.ends_with_line = compact && in_lines;
	chrome->skipper.ends_at_line_object = true;
	chrome->skipper.ends_at_quoted_object = compact && !in_lines;
	chrome->skipper.max_indent = compact ? UINT64_MAX : position_of(chrome, start).column - 1;
}

static void reject_too_large(struct chrome *chrome, const char *start)
{
	char *cause =
		must_format("an event is larger than %s",
			    format_size(chrome->tables.origin->context->max_event_bytes).text);

	reject(chrome, REASON_TOO_LARGE, position_of(chrome, start), cause);
	free(cause);
}

/* Whether the item at `start` is known to be still unfinished. Following its brackets, and
 * scanning it again only when it has doubled, keeps the cost of a slow, large one linear. */
static bool still_unfinished(struct chrome *chrome, const char *start)
{
	size_t len = (size_t)(str_end(chrome->text) - start);

	if (chrome->last || chrome->scanned_bytes < RESCAN_FREELY_BYTES ||
	    len >= 2 * chrome->scanned_bytes ||
	    len > chrome->tables.origin->context->max_event_bytes)
		return false;
	if (!chrome->skipper.done)
		json_skipper_run(&chrome->skipper, start + chrome->followed_bytes,
				 str_end(chrome->text), true);
	chrome->followed_bytes = len;
	return !chrome->skipper.done;
}

/* Returns NULL, which is how every step says that it needs more text. */
static const char *wait_for_rest(struct chrome *chrome, const char *start)
{
	chrome->scanned_bytes = (size_t)(str_end(chrome->text) - start);
	chrome->followed_bytes = 0;
	chrome->skipper = (struct json_skipper){ .ends_at_line_object = chrome->place == IN_LINES &&
									is_compact(start) };
	return NULL;
}

/* Among lines, an object in the first column starts an event: the line before it was cut. */
static const char *find_cut(const struct chrome *chrome, const char *start, const char *scanned_end)
{
	if (chrome->place != IN_LINES || !is_compact(start))
		return NULL;
	return memmem(start, (size_t)(MIN(scanned_end + 1, str_end(chrome->text)) - start), "\n{",
		      2);
}

/* Rejects the item at `start`, which `scanner` could not take, unless more text may complete it. */
static COLD const char *fail_item(struct chrome *chrome, const char *start,
				  const struct json_scanner *scanner)
{
	const char *stop = scanner->error ? scanner->error_at : scanner->at;
	const char *cut = find_cut(chrome, start, stop);

	if ((size_t)((cut ? cut : stop) - start) >
	    chrome->tables.origin->context->max_event_bytes) {
		reject_too_large(chrome, start);
	} else if (!cut && scanner->error == JSON_INCOMPLETE && !chrome->last) {
		return wait_for_rest(chrome, start);
	} else if (cut || scanner->error == JSON_INCOMPLETE || *stop == '\n') {
		reject(chrome, REASON_CUT_SHORT, position_of(chrome, start),
		       "the event is cut short, or lacks a closing quote or bracket");
	} else {
		/* A one-line event that fails on a later line has swallowed its neighbours. */
		bool swallowed = scanner->line_breaks && is_compact(start);

		reject(chrome, scanner->error == JSON_TOO_DEEP ? REASON_TOO_DEEP : REASON_BAD_JSON,
		       swallowed ? position_of(chrome, start) : position_ahead(chrome, start, stop),
		       json_error_text(scanner->error));
		/* Where a key should be stands the next event: only a closing brace is missing. */
		if (chrome->place != IN_LINES && !swallowed &&
		    scanner->error == JSON_EXPECTED_KEY && *stop == '{')
			return pass_lines(chrome, start, stop);
	}
	skip_damaged(chrome, start);
	return start;
}

static void settle(struct chrome *chrome, struct chrome_verdict verdict, struct str text,
		   struct position position)
{
	chrome->tables.profile_event.position = position;
	if (verdict.outcome == CHROME_PROFILE)
		profiles_put(&chrome->tables.profiles, &chrome->tables.profile_event);
	else if (verdict.outcome == CHROME_REJECTED)
		origin_reject(chrome->tables.origin, verdict.reason, position, verdict.cause);
	else if (verdict.outcome == CHROME_TOO_EARLY &&
		 !holdback_add(&chrome->early_samples, text, position))
		origin_reject(chrome->tables.origin, REASON_NO_MEMORY, position,
			      "too many samples come before \"stackFrames\"; put that first");
}

static void replay_sample(void *state, struct str text, struct position position)
{
	struct chrome *chrome = state;
	struct batch *batch = chrome->tables.origin->context->batch;
	struct json_scanner scanner = json_scan(text.data, str_end(text));
	struct chrome_fields fields;

	chrome_fields_forget(&fields);
	chrome_scan_fields(&scanner, batch, &fields);
	settle(chrome, chrome_emit(&chrome->tables, &fields, true), text, position);
	batch_drain_if_full(batch);
}

static void release_samples(struct chrome *chrome)
{
	chrome->tables.stack_frames_may_follow = false;
	holdback_release(&chrome->early_samples, replay_sample, chrome);
}

static void leave_document(struct chrome *chrome, const char *at)
{
	if (chrome->in_document && !chrome->document_has_events)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "this object is no event, and has no \"traceEvents\" array");
	release_samples(chrome);
	call_tree_free(&chrome->tables.stack_frames);
	chrome->in_document = false;
	chrome->place = IN_LINES;
}

static const char *enter_document(struct chrome *chrome, const char *start)
{
	leave_document(chrome, start);
	chrome->place = IN_DOCUMENT;
	chrome->in_document = chrome->tables.stack_frames_may_follow = true;
	chrome->document_has_events = false;
	return start + 1;
}

static bool is_long_preamble(const struct chrome *chrome, const struct chrome_fields *fields,
			     size_t len)
{
	return len > DOCUMENT_PREAMBLE_BYTES && chrome->place == IN_LINES &&
	       !chrome_looks_like_event(fields);
}

/* True if the event is done with, and counted. */
ALWAYS_INLINE bool emit(struct chrome *chrome, const struct chrome_fields *fields, struct str text)
{
	struct chrome_verdict verdict =
		chrome_emit(&chrome->tables, fields, chrome->place == IN_SAMPLES);

	if (unlikely(verdict.outcome != CHROME_DONE))
		settle(chrome, verdict, text, position_of(chrome, text.data));
	batch_drain_if_full(chrome->tables.origin->context->batch);
	return verdict.outcome == CHROME_DONE;
}

/* For an object that is not simply an event on one line. */
static const char *read_odd_object(struct chrome *chrome, const char *start,
				   const struct json_scanner *scanner,
				   const struct chrome_fields *fields)
{
	struct origin *origin = chrome->tables.origin;
	struct str text = str_between(start, scanner->error ? scanner->error_at : scanner->at);
	bool is_document = fields->is_document || is_long_preamble(chrome, fields, text.len);
	bool is_damaged = scanner->error || text.len > origin->context->max_event_bytes ||
			  (scanner->line_breaks && find_cut(chrome, start, scanner->at - 1));

	if (is_document || is_damaged || (!fields->present && !fields->problem))
		origin->context->batch->events.len = fields->event_offset; /* `{}` is filler */
	else if (emit(chrome, fields, text) && scanner->saw_bad_utf8)
		origin->counts->reasons[REASON_BAD_UTF8]++;
	if (is_document)
		return enter_document(chrome, start);
	if (is_damaged)
		return fail_item(chrome, start, scanner);
	if (scanner->line_breaks) {
		chrome->line += scanner->line_breaks - 1;
		pass_newline(chrome, memrchr(start, '\n', text.len));
	}
	return scanner->at;
}

/* Reads the object at `start`, and the events that follow it closely. Returns where it
 * stopped, and sets `waits` if that is for more text. */
static const char *read_events(struct chrome *chrome, const char *start, bool *waits)
{
	struct read_context *context = chrome->tables.origin->context;
	struct batch *batch = context->batch;
	size_t max_usual_bytes = MIN(context->max_event_bytes, DOCUMENT_PREAMBLE_BYTES);
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct chrome_fields fields;

	for (chrome_fields_forget(&fields);; start = scanner.at) {
		chrome_scan_fields(&scanner, batch, &fields);

		struct str text = str_between(start, scanner.at);

		if (unlikely(scanner.error || scanner.line_breaks || scanner.saw_bad_utf8 ||
			     fields.is_document || !fields.present || text.len > max_usual_bytes)) {
			const char *next = read_odd_object(chrome, start, &scanner, &fields);

			*waits = !next;
			return next ? next : start;
		}
		emit(chrome, &fields, text);

		const char *next = str_end(text) + (*str_end(text) == ',');

		next += *next == '\r';
		if (*next == '\n')
			pass_newline(chrome, next++);
		if (*next != '{')
			return next;
		scanner.at = next;
	}
}

static const char *read_stack_frame(struct chrome *chrome, const char *start)
{
	struct read_context *context = chrome->tables.origin->context;
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct chrome_scalar name = { .text.raw = STR("") }, category = name, parent = name, other;
	struct call_tree *tree = &chrome->tables.stack_frames;
	struct json_string id, key;

	json_key(&scanner, &id);
	JSON_EACH_MEMBER(&scanner, key)
		chrome_scan_scalar(&scanner, str_is(key.raw, "name")       ? &name
					     : str_is(key.raw, "category") ? &category
					     : str_is(key.raw, "parent")   ? &parent
									   : &other);
	if (scanner.error)
		return fail_item(chrome, start, &scanner);

	struct call_site site = { .name = json_text(name.text, &context->batch->scratch),
				  .file = json_text(category.text, &context->args) };

	if (!call_tree_define(tree, chrome_frame_id(id), site, CALL_WORK) ||
	    (parent.text.raw.len &&
	     !call_tree_link(tree, chrome_frame_id(id), chrome_frame_id(parent.text))))
		reject(chrome, REASON_NO_MEMORY, position_of(chrome, start),
		       "\"stackFrames\" is too large to keep");
	return pass_lines(chrome, start, scanner.at);
}

static const char *read_document_member(struct chrome *chrome, const char *start)
{
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct json_string key;

	json_key(&scanner, &key);

	char first = json_peek(&scanner);

	if (scanner.at == scanner.end)
		json_fail(&scanner, JSON_EXPECTED_VALUE, scanner.at);
	if (scanner.error)
		return fail_item(chrome, start, &scanner);
	pass_lines(chrome, start, scanner.at);
	if (first == '[' && (str_is(key.raw, "traceEvents") || str_is(key.raw, "samples"))) {
		chrome->place = str_is(key.raw, "samples") ? IN_SAMPLES : IN_EVENTS;
		chrome->document_has_events = true;
	} else if (first == '{' && str_is(key.raw, "stackFrames")) {
		chrome->place = IN_STACK_FRAMES;
	} else {
		skip_value(chrome);
		return scanner.at;
	}
	return scanner.at + 1;
}

static const char *read_garbage(struct chrome *chrome, const char *at)
{
	/* What is left of a damaged line is part of the same damage. */
	if (chrome->rejected_line != chrome->line)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "expected an event, a JSON object that starts with '{'");
	if (chrome->place == IN_LINES)
		chrome->skipping = SKIP_LINE;
	else
		skip_damaged(chrome, at);
	return at;
}

/* Only an array of objects is one of events; "[INFO] ready" is a stray line. */
static const char *read_array_start(struct chrome *chrome, const char *at)
{
	size_t spaces = strspn(at + 1, " \t\r\n");
	const char *next = at + 1 + spaces;
	bool undecided = next == str_end(chrome->text) || spaces >= LOOKAHEAD_BYTES;

	if (undecided && !chrome->last && spaces < LOOKAHEAD_BYTES)
		return NULL;
	if (!undecided && *next != '{' && *next != ']')
		return read_garbage(chrome, at);
	chrome->place = IN_EVENTS;
	return at + 1;
}

/* Whatever is neither an event nor a separator. */
static const char *read_structure(struct chrome *chrome, const char *at)
{
	struct str rest = str_between(at, str_end(chrome->text));

	if (str_starts_with(rest, UTF8_BOM)) {
		chrome->line_offset += 3;
		return at + 3;
	}
	if (*at == UTF8_BOM[0] && rest.len < 3 && !chrome->last)
		return NULL;
	switch (chrome->place) {
	case IN_LINES:
		return *at == '[' ? read_array_start(chrome, at) : read_garbage(chrome, at);
	case IN_EVENTS:
	case IN_SAMPLES:
		if (*at == '[' && !chrome->in_document)
			return read_array_start(chrome, at);
		if (*at != ']')
			return read_garbage(chrome, at);
		chrome->place = chrome->in_document ? IN_DOCUMENT : IN_LINES;
		return at + 1;
	case IN_DOCUMENT:
		if (*at != '}' && *at != '{')
			return *at == '"' ? read_document_member(chrome, at)
					  : read_garbage(chrome, at);
		leave_document(chrome, at);
		return at + (*at == '}');
	case IN_STACK_FRAMES:
		if (*at != '}')
			return *at == '"' ? read_stack_frame(chrome, at) : read_garbage(chrome, at);
		chrome->place = IN_DOCUMENT;
		release_samples(chrome);
		return at + 1;
	}
	return NULL;
}

/* Returns where skipping stopped, which is short of the end only if it is over or must wait. */
static const char *go_on_skipping(struct chrome *chrome, const char *at)
{
	const char *end = str_end(chrome->text);

	if (chrome->skipping == SKIP_LINE) {
		const char *newline = memchr(at, '\n', (size_t)(end - at));

		chrome->skipping = newline ? SKIP_NOTHING : SKIP_LINE;
		return newline ? newline : end;
	}
	end = pass_lines(chrome, at, json_skipper_run(&chrome->skipper, at, end, chrome->last));
	if (chrome->skipper.done)
		chrome->skipping = SKIP_NOTHING;
	return end;
}

ALWAYS_INLINE bool is_separator(char c)
{
	/* NULs fill a truncated log, and RFC 7464 puts 0x1e before each record. */
	return c == ',' || c == ' ' || c == '\t' || c == '\r' || c == '\0' || c == '\x1e';
}

static size_t chrome_read(void *state, struct str text, bool last)
{
	struct chrome *chrome = state;
	const char *at = text.data, *end = str_end(text);

	chrome->text = text;
	chrome->last = last;
	if (!chrome->skipping && chrome->scanned_bytes && still_unfinished(chrome, at))
		return 0;
	chrome->scanned_bytes = 0;
	for (bool waits = false; at < end && !waits;) {
		const char *next = at + 1;

		if (unlikely(chrome->skipping)) {
			next = go_on_skipping(chrome, at);
			waits = chrome->skipping;
		} else if (*at == '{' && likely(chrome->place <= IN_SAMPLES)) {
			next = read_events(chrome, at, &waits);
		} else if (*at == '\n') {
			pass_newline(chrome, at);
		} else if (!is_separator(*at)) {
			next = read_structure(chrome, at);
		}
		if (unlikely(!next))
			break;
		at = next;
	}
	if (last) {
		leave_document(chrome, at);
		profiles_end(&chrome->tables.profiles, true);
	}
	chrome->text_offset = offset_of(chrome, at);
	return (size_t)(at - text.data);
}

static void chrome_abandon(void *state, struct str text)
{
	struct chrome *chrome = state;

	chrome->text = text;
	chrome->scanned_bytes = 0;
	reject(chrome, REASON_NO_MEMORY, position_of(chrome, text.data), READER_ABANDONED);
	skip_damaged(chrome, text.data);
	/* It is valid so far, so only its own brackets end it. */
	chrome->skipper.ends_at_line_object = chrome->skipper.ends_at_quoted_object = false;
	go_on_skipping(chrome, text.data);
	chrome->text_offset += text.len;
}

static void *chrome_open(struct origin *origin)
{
	struct chrome *chrome = must_alloc(sizeof(*chrome));

	chrome->tables.origin = chrome->tables.stack_frames.origin = chrome->early_samples.origin =
		origin;
	chrome->tables.profiles.origin = origin;
	chrome->line = MAX(origin->first_line, 1);
	return chrome;
}

static void chrome_close(void *state)
{
	struct chrome *chrome = state;

	holdback_release(&chrome->early_samples, NULL, NULL);
	call_tree_free(&chrome->tables.stack_frames);
	profiles_end(&chrome->tables.profiles, false);
	free(chrome);
}

static uint64_t chrome_resting_line(const void *state)
{
	const struct chrome *chrome = state;

	return chrome->place == IN_LINES && !chrome->skipping && !chrome->tables.profiles.count
		       ? chrome->line
		       : 0;
}

static bool chrome_recognises_member(struct str key, struct json_scanner *value)
{
	(void)value;
	return str_is(key, "traceEvents") || str_is(key, "ph") || str_is(key, "ts");
}

const struct reader chrome_reader = {
	.name = "chrome",
	.recognises_member = chrome_recognises_member,
	.resting_line = chrome_resting_line,
	.open = chrome_open,
	.read = chrome_read,
	.abandon = chrome_abandon,
	.close = chrome_close,
};
