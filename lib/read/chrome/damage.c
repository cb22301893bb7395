/* Items that cannot be read: waits for the rest of an unfinished one, and rejects and skips a
 * damaged one. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/read/chrome/containers.h"

/* A shorter unfinished event is simply scanned again whenever more arrives. */
#define RESCAN_FREELY_BYTES KiB

void chrome_skip_value(struct chrome *chrome)
{
	chrome->skipping = true;
	chrome->skipper =
		(struct json_skipper){ .ends_at_keys =
					       chrome->in_document ? chrome_document_keys : NULL };
}

void chrome_skip_damaged(struct chrome *chrome, const char *start)
{
	bool compact = *start != '{' || is_compact(start), in_lines = chrome->section == IN_LINES;

	chrome_skip_value(chrome);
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

bool chrome_still_unfinished(struct chrome *chrome, const char *start)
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

static const char *wait_for_rest(struct chrome *chrome, const char *start)
{
	chrome->scanned_bytes = (size_t)(str_end(chrome->text) - start);
	chrome->followed_bytes = 0;
	chrome->skipper =
		(struct json_skipper){ .ends_at_line_object =
					       chrome->section == IN_LINES && is_compact(start) };
	return NULL;
}

const char *chrome_find_cut(const struct chrome *chrome, const char *start, const char *scanned_end)
{
	if (chrome->section != IN_LINES || !is_compact(start))
		return NULL;
	return memmem(start, (size_t)(MIN(scanned_end + 1, str_end(chrome->text)) - start), "\n{",
		      2);
}

/* `stop` is where `scanner` failed. */
static struct rejection rejection_of(const struct chrome *chrome, const char *start,
				     const char *stop, const struct json_scanner *scanner)
{
	if (chrome_find_cut(chrome, start, stop) || scanner->error == JSON_INCOMPLETE ||
	    *stop == '\n')
		return (struct rejection){
			REASON_CUT_SHORT, position_of(chrome, start),
			"the event is cut short, or lacks a closing quote or bracket"
		};

	/* If a one-line event fails on a later line, the scanner has run into the next events. */
	bool swallowed = scanner->line_breaks && is_compact(start);

	return (struct rejection){
		scanner->error == JSON_TOO_DEEP ? REASON_TOO_DEEP : REASON_BAD_JSON,
		swallowed ? position_of(chrome, start) : position_ahead(chrome, start, stop),
		json_error_text(scanner->error)
	};
}

const char *chrome_fail_item(struct chrome *chrome, const char *start,
			     const struct json_scanner *scanner, unsigned present)
{
	const char *stop = scanner->error ? scanner->error_at : scanner->at;
	const char *cut = chrome_find_cut(chrome, start, stop);

	if ((size_t)((cut ? cut : stop) - start) >
	    chrome->tables.origin->context->max_event_bytes) {
		reject_too_large(chrome, start);
		chrome_skip_damaged(chrome, start);
		return start;
	}
	if (!cut && scanner->error == JSON_INCOMPLETE && !chrome->last)
		return wait_for_rest(chrome, start);

	struct rejection rejection = rejection_of(chrome, start, stop, scanner);

	chrome_skip_damaged(chrome, start);
	if (chrome->section != IN_LINES || present & (1u << FIELD_PH | 1u << FIELD_TS)) {
		reject(chrome, rejection.reason, rejection.position, rejection.cause);
		return start;
	}
	chrome->pending = rejection;
	chrome->skipper.ends_at_keys = chrome_document_keys;
	chrome->skipper.damaged = true;
	if (present == 1u << FIELD_UNKNOWN && rejection.reason != REASON_CUT_SHORT)
		chrome->skipper.ends_with_line = false;
	return start;
}

const char *chrome_read_garbage(struct chrome *chrome, const char *at)
{
	/* The rest of a damaged line is not rejected a second time. */
	if (chrome->section == IN_DOCUMENT)
		chrome_note_flawed_member(chrome, position_of(chrome, at));
	else if (chrome->rejected_line != chrome->line)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "expected an event, a JSON object that starts with '{'");
	chrome_skip_damaged(chrome, at);
	if (chrome->section == IN_LINES)
		chrome->skipper = (struct json_skipper){ .is_text = true,
							 .damaged = true,
							 .ends_at_keys = chrome_document_keys };
	return at;
}

void chrome_end_skipping(struct chrome *chrome, const char *at)
{
	struct rejection pending = chrome->pending;

	if (chrome->skipper.at_key) {
		if (!chrome->in_document)
			chrome_enter_document(chrome, at);
		chrome->section = IN_DOCUMENT;
	}
	if (pending.cause && chrome->skipper.at_key)
		chrome_note_flawed_member(chrome, pending.position);
	else if (pending.cause)
		reject(chrome, pending.reason, pending.position, pending.cause);
	else if (chrome->member_position.line && chrome->skipper.damaged)
		chrome_note_flawed_member(chrome, chrome->member_position);
	/* The line of the event that follows is not part of the damage. */
	if (pending.cause && *at == '{')
		chrome->rejected_line = pending.position.line;
	chrome->skipping = false;
	chrome->pending.cause = NULL;
	chrome->member_position.line = 0;
}

const char *chrome_continue_skipping(struct chrome *chrome, const char *at)
{
	const char *end = pass_lines(
		chrome, at,
		json_skipper_run(&chrome->skipper, at, str_end(chrome->text), chrome->last));

	if (chrome->skipper.done)
		chrome_end_skipping(chrome, end);
	return end;
}
