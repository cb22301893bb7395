/* Finds the events in every container Chrome's format has: lines, an array (closed or not), or a
 * document with "traceEvents". Containers may follow each other.
 *
 * An event is scanned where it lies. If the text ends first, it is scanned again when more has
 * come. If it is malformed, a repaired copy is read. Failing that, reading goes back to its start
 * and skips to where the next one must begin, so that damage never costs a neighbour. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/json/repair.h"
#include "lib/json/skipper.h"
#include "lib/read/chrome/deferred.h"
#include "lib/read/chrome/stacks.h"
#include "lib/read/chrome/systrace.h"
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
	IN_STACK_FRAMES,
	IN_SYSTRACE
};

/* Reading goes on at one of these after damage to a document's other members. */
static const char *const document_keys[] = { "traceEvents", "stackFrames", "systemTraceEvents",
					     CHROME_BASE_TIME_KEY, NULL };

struct rejection {
	enum reason reason;
	struct position position;
	const char *cause;
};

struct chrome {
	struct chrome_tables tables;
	struct deferred deferred;
	enum place place;
	bool in_document;
	struct document_signs {
		bool has_events, has_base_time, is_pytorch, is_flawed;
	} document;
	enum json_comma comma;

	bool skipping;
	/* Of what is being skipped, if that may yet turn out to be the start of a document. */
	struct rejection pending;
	struct position member_position;      /* of a document's member that is being skipped */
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
	chrome->skipping = true;
	chrome->skipper =
		(struct json_skipper){ .ends_at_keys = chrome->in_document ? document_keys : NULL };
}

static void skip_damaged(struct chrome *chrome, const char *start)
{
	bool compact = *start != '{' || is_compact(start), in_lines = chrome->place == IN_LINES;

	skip_value(chrome);
	chrome->skipper.ends_with_line = compact && in_lines;
	chrome->skipper.ends_at_line_object = true;
	chrome->skipper.ends_at_next_object = !in_lines;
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

/* `stop` is where `scanner` failed. */
static struct rejection rejection_of(const struct chrome *chrome, const char *start,
				     const char *stop, const struct json_scanner *scanner)
{
	if (find_cut(chrome, start, stop) || scanner->error == JSON_INCOMPLETE || *stop == '\n')
		return (struct rejection){
			REASON_CUT_SHORT, position_of(chrome, start),
			"the event is cut short, or lacks a closing quote or bracket"
		};

	/* A one-line event that fails on a later line has swallowed its neighbours. */
	bool swallowed = scanner->line_breaks && is_compact(start);

	return (struct rejection){
		scanner->error == JSON_TOO_DEEP ? REASON_TOO_DEEP : REASON_BAD_JSON,
		swallowed ? position_of(chrome, start) : position_ahead(chrome, start, stop),
		json_error_text(scanner->error)
	};
}

/* Rejects the item at `start`, which `scanner` could not take, unless more text may complete it.
 * `present` is the fields of an event that it has. */
static COLD const char *fail_item(struct chrome *chrome, const char *start,
				  const struct json_scanner *scanner, unsigned present)
{
	const char *stop = scanner->error ? scanner->error_at : scanner->at;
	const char *cut = find_cut(chrome, start, stop);

	if ((size_t)((cut ? cut : stop) - start) >
	    chrome->tables.origin->context->max_event_bytes) {
		reject_too_large(chrome, start);
		skip_damaged(chrome, start);
		return start;
	}
	if (!cut && scanner->error == JSON_INCOMPLETE && !chrome->last)
		return wait_for_rest(chrome, start);

	struct rejection rejection = rejection_of(chrome, start, stop, scanner);

	skip_damaged(chrome, start);
	if (chrome->place != IN_LINES || present & (1u << FIELD_PH | 1u << FIELD_TS)) {
		reject(chrome, rejection.reason, rejection.position, rejection.cause);
		return start;
	}
	chrome->pending = rejection;
	chrome->skipper.ends_at_keys = document_keys;
	chrome->skipper.damaged = true;
	if (present == 1u << FIELD_UNKNOWN && rejection.reason != REASON_CUT_SHORT)
		chrome->skipper.ends_with_line = false;
	return start;
}

static void warn(const struct chrome *chrome, struct position position, const char *text)
{
	if (!chrome->tables.origin->replaying)
		chrome->tables.origin->report(chrome->tables.origin, position, text);
}

/* Once for a document, and at the cost of no event. */
static void note_flawed_member(struct chrome *chrome, struct position position)
{
	if (chrome->document.is_flawed)
		return;
	chrome->document.is_flawed = true;
	chrome->tables.origin->counts->reasons[REASON_JSON_REPAIRED]++;
	warn(chrome, position, "a member beside \"traceEvents\" is not valid JSON, and is skipped");
}

static void leave_document(struct chrome *chrome, const char *at)
{
	if (chrome->in_document && !chrome->document.has_events)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "this object is no event, and has no \"traceEvents\" array");
	deferred_end_document(&chrome->deferred);
	chrome->in_document = false;
	chrome->place = IN_LINES;
}

static void enter_document(struct chrome *chrome, const char *start)
{
	leave_document(chrome, start);
	chrome->place = IN_DOCUMENT;
	chrome->in_document = true;
	chrome->document = (struct document_signs){ 0 };
	deferred_begin_document(&chrome->deferred);
}

static bool is_long_preamble(const struct chrome *chrome, const struct chrome_fields *fields,
			     size_t len)
{
	return len > DOCUMENT_PREAMBLE_BYTES && chrome->place == IN_LINES &&
	       !chrome_looks_like_event(fields);
}

/* `text` is the event's JSON, and `start` its place in the input. False if it is rejected. */
ALWAYS_INLINE bool emit(struct chrome *chrome, const struct chrome_fields *fields, struct str text,
			const char *start)
{
	struct chrome_verdict verdict =
		chrome_emit(&chrome->tables, fields, chrome->place == IN_SAMPLES);

	if (unlikely(verdict.outcome != CHROME_DONE))
		deferred_settle(&chrome->deferred, verdict, text, position_of(chrome, start));
	batch_drain_if_full(chrome->tables.origin->context->batch);
	return verdict.outcome != CHROME_REJECTED;
}

/* Reads an event from text of our own making, which gets padded. False if it is rejected. */
static bool emit_copy(struct chrome *chrome, struct buffer *json, const char *start)
{
	struct origin *origin = chrome->tables.origin;
	struct json_scanner scanner = json_scan_buffer(json);
	struct chrome_fields fields;

	chrome_fields_forget(&fields);
	chrome_scan_fields(&scanner, origin->context->batch, &fields);
	if (scanner.error || fields.is_document) {
		origin->context->batch->events.len = fields.event_offset;
		reject(chrome, scanner.error ? REASON_BAD_JSON : REASON_NOT_AN_EVENT,
		       position_of(chrome, start),
		       scanner.error ? json_error_text(scanner.error) : "this object is no event");
		return false;
	}
	if (!emit(chrome, &fields, buffer_str(json), start))
		return false;
	origin->counts->reasons[REASON_BAD_UTF8] += scanner.saw_bad_utf8;
	return true;
}

static bool may_be_repaired(const struct json_scanner *scanner)
{
	return scanner->error > JSON_TOO_DEEP;
}

/* For an object that is not simply an event on one line. */
static const char *read_odd_object(struct chrome *chrome, const char *start,
				   struct json_scanner scanner, const struct chrome_fields *fields)
{
	struct origin *origin = chrome->tables.origin;
	struct json_repair repair = { .comma = chrome->comma, .stop_keys = document_keys };
	bool is_flawed = may_be_repaired(&scanner);
	const char *flaw = scanner.error_at;

	if (is_flawed) {
		scanner = json_scan(start, scanner.end);
		json_repair(&scanner, &repair);
	}

	struct str text = str_between(start, scanner.error ? scanner.error_at : scanner.at);
	bool is_document =
		fields->is_document || repair.stopped || is_long_preamble(chrome, fields, text.len);
	bool is_damaged = scanner.error || text.len > origin->context->max_event_bytes ||
			  (scanner.line_breaks && find_cut(chrome, start, scanner.at - 1));

	if (is_document || is_damaged || is_flawed || (!fields->present && !fields->problem))
		origin->context->batch->events.len = fields->event_offset; /* `{}` is filler */
	else if (emit(chrome, fields, text, start) && scanner.saw_bad_utf8)
		origin->counts->reasons[REASON_BAD_UTF8]++;
	if (is_flawed && !is_document && !is_damaged) {
		chrome->comma = repair.comma;
		if (emit_copy(chrome, &repair.text, start))
			origin->counts->reasons[REASON_JSON_REPAIRED]++;
	}
	buffer_free(&repair.text);
	if (is_document) {
		enter_document(chrome, start);
		if (repair.stopped)
			note_flawed_member(chrome, position_ahead(chrome, start, flaw));
		return start + 1;
	}
	if (is_damaged)
		return fail_item(chrome, start, &scanner, fields->present);
	if (scanner.line_breaks) {
		chrome->line += scanner.line_breaks - 1;
		pass_newline(chrome, memrchr(start, '\n', text.len));
	}
	return scanner.at;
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
			const char *next = read_odd_object(chrome, start, scanner, &fields);

			*waits = !next;
			return next ? next : start;
		}
		emit(chrome, &fields, text, start);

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
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct json_repair repair = { .comma = chrome->comma };
	struct json_string id;

	json_key(&scanner, &id);

	struct json_scanner value = scanner;
	bool kept = chrome_read_stack_frame(&chrome->tables, id, &scanner);

	if (may_be_repaired(&scanner) && json_peek(&value) == '{') {
		scanner = value;
		json_repair(&scanner, &repair);
		if (!scanner.error) {
			value = json_scan_buffer(&repair.text);
			kept = chrome_read_stack_frame(&chrome->tables, id, &value);
			chrome->tables.origin->counts->reasons[REASON_JSON_REPAIRED]++;
		}
		buffer_free(&repair.text);
	}
	if (scanner.error)
		return fail_item(chrome, start, &scanner, 0);
	if (!kept)
		reject(chrome, REASON_NO_MEMORY, position_of(chrome, start),
		       "\"stackFrames\" is too large to keep");
	return pass_lines(chrome, start, scanner.at);
}

static void set_base_time(struct chrome *chrome, struct str ns, struct position position)
{
	bool is_late = chrome->document.has_events && !chrome->deferred.awaits_base_time;

	if (!json_number_scaled((struct json_number){ .raw = ns }, 0, &chrome->tables.base_ns) ||
	    chrome->tables.base_ns < 0) {
		chrome->tables.base_ns = 0;
		warn(chrome, position, "\"" CHROME_BASE_TIME_KEY "\" is no time, and is ignored");
	} else if (is_late && chrome->tables.base_ns) {
		chrome->tables.base_ns = 0;
		warn(chrome, position,
		     "\"" CHROME_BASE_TIME_KEY
		     "\" comes too late to move the events; put it first");
	}
	chrome->document.has_base_time = true;
	chrome->deferred.awaits_base_time = false;
	deferred_release(&chrome->deferred);
}

static void enter_events(struct chrome *chrome, enum place place)
{
	if (!chrome->document.has_events && !chrome->document.has_base_time)
		deferred_await_base_time(&chrome->deferred, chrome->document.is_pytorch);
	chrome->document.has_events = true;
	chrome->place = place;
}

static const char *read_document_member(struct chrome *chrome, const char *start)
{
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct chrome_scalar base = { .text.raw = STR("") };
	struct position position = position_of(chrome, start);
	struct json_string key;

	json_key(&scanner, &key);

	char first = json_peek(&scanner);
	bool is_base_time = str_is(key.raw, CHROME_BASE_TIME_KEY);

	if (is_base_time)
		chrome_scan_scalar(&scanner, &base);
	if (scanner.at == scanner.end && !(is_base_time && chrome->last))
		json_fail(&scanner, JSON_EXPECTED_VALUE, scanner.at);
	if (may_be_repaired(&scanner)) {
		note_flawed_member(chrome, position);
		skip_value(chrome);
		chrome->skipper.last_token = '"';
		chrome->skipper.in_string = chrome->skipper.damaged = true;
		return start + 1;
	}
	if (scanner.error)
		return fail_item(chrome, start, &scanner, 0);
	pass_lines(chrome, start, scanner.at);
	if (is_base_time) {
		set_base_time(chrome, base.text.raw, position);
		return scanner.at;
	}
	if (first == '[' && (str_is(key.raw, "traceEvents") || str_is(key.raw, "samples"))) {
		enter_events(chrome, str_is(key.raw, "samples") ? IN_SAMPLES : IN_EVENTS);
	} else if (first == '"' && str_is(key.raw, "systemTraceEvents")) {
		enter_events(chrome, IN_SYSTRACE);
	} else if (first == '{' && str_is(key.raw, "stackFrames")) {
		chrome->place = IN_STACK_FRAMES;
	} else {
		if (str_is(key.raw, "systemTraceEvents") && first != 'n')
			warn(chrome, position,
			     "\"systemTraceEvents\" is left out: only ftrace text is read");
		chrome->document.is_pytorch |= str_is(key.raw, "schemaVersion");
		chrome->member_position = position;
		skip_value(chrome);
		return scanner.at;
	}
	return scanner.at + 1;
}

/* Reads one line of the string, or its end. */
static const char *read_systrace(struct chrome *chrome, const char *at)
{
	struct systrace_line line;
	struct buffer json = { 0 };

	if (!systrace_take_line(str_between(at, str_end(chrome->text)), chrome->last, &line))
		return NULL;
	if (systrace_to_json(line.raw, &json))
		emit_copy(chrome, &json, at);
	else if (systrace_is_event(line.raw))
		origin_skip(chrome->tables.origin);
	buffer_free(&json);
	if (line.is_last)
		chrome->place = IN_DOCUMENT;
	return line.next;
}

static const char *read_garbage(struct chrome *chrome, const char *at)
{
	/* What is left of a damaged line is part of the same damage. */
	if (chrome->place == IN_DOCUMENT)
		note_flawed_member(chrome, position_of(chrome, at));
	else if (chrome->rejected_line != chrome->line)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "expected an event, a JSON object that starts with '{'");
	skip_damaged(chrome, at);
	if (chrome->place == IN_LINES)
		chrome->skipper = (struct json_skipper){ .is_text = true,
							 .damaged = true,
							 .ends_at_keys = document_keys };
	return at;
}

/* Only an array of objects is one of events; "[INFO] ready" is a stray line. */
static const char *read_array_start(struct chrome *chrome, const char *at)
{
	size_t spaces = strspn(at + 1, ", \t\r\n");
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
		chrome->tables.stack_frames_may_follow = false;
		deferred_release(&chrome->deferred);
		return at + 1;
	case IN_SYSTRACE:
		break;
	}
	return NULL;
}

static void end_skipping(struct chrome *chrome, const char *at)
{
	struct rejection pending = chrome->pending;

	if (chrome->skipper.at_key) {
		if (!chrome->in_document)
			enter_document(chrome, at);
		chrome->place = IN_DOCUMENT;
	}
	if (pending.cause && chrome->skipper.at_key)
		note_flawed_member(chrome, pending.position);
	else if (pending.cause)
		reject(chrome, pending.reason, pending.position, pending.cause);
	else if (chrome->member_position.line && chrome->skipper.damaged)
		note_flawed_member(chrome, chrome->member_position);
	/* The line of the event that follows is not part of the damage. */
	if (pending.cause && *at == '{')
		chrome->rejected_line = pending.position.line;
	chrome->skipping = false;
	chrome->pending.cause = NULL;
	chrome->member_position.line = 0;
}

/* Returns where skipping stopped, which is short of the end only if it is over or must wait. */
static const char *go_on_skipping(struct chrome *chrome, const char *at)
{
	const char *end = pass_lines(
		chrome, at,
		json_skipper_run(&chrome->skipper, at, str_end(chrome->text), chrome->last));

	if (chrome->skipper.done)
		end_skipping(chrome, end);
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
		} else if (unlikely(chrome->place == IN_SYSTRACE)) {
			next = read_systrace(chrome, at);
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
		if (chrome->skipping)
			end_skipping(chrome, at);
		leave_document(chrome, at);
		profiles_end(&chrome->tables.profiles, true);
		pieces_flush(&chrome->tables.pieces);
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
	if (chrome->place == IN_SYSTRACE) {
		chrome->text_offset += text.len;
		return;
	}
	skip_damaged(chrome, text.data);
	/* It is valid so far, so only its own brackets end it. */
	chrome->skipper.ends_at_line_object = chrome->skipper.ends_at_next_object = false;
	chrome->skipper.ends_at_keys = NULL;
	go_on_skipping(chrome, text.data);
	chrome->text_offset += text.len;
}

static void *chrome_open(struct origin *origin)
{
	struct chrome *chrome = must_alloc(sizeof(*chrome));

	chrome->tables.origin = chrome->tables.stack_frames.origin =
		chrome->tables.profiles.origin = origin;
	chrome->deferred.events.origin = chrome->deferred.samples.origin = origin;
	chrome->tables.pieces.origin = origin;
	chrome->deferred.tables = &chrome->tables;
	chrome->line = MAX(origin->first_line, 1);
	return chrome;
}

static void chrome_close(void *state)
{
	struct chrome *chrome = state;

	deferred_free(&chrome->deferred);
	buffer_free(&chrome->tables.pieces.late_ends);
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
