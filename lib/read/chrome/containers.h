/* lib/read/chrome/containers.h: the state of one stream, which containers.c, damage.c and members.c
 * share. Each parsing step returns where it stopped, or NULL if it needs more text. */
#pragma once

#include "lib/json/repair.h"
#include "lib/json/skipper.h"
#include "lib/read/chrome/deferred.h"
#include "lib/read/chrome/systrace.h"

enum section {
	IN_LINES,
	IN_EVENTS,
	IN_SAMPLES,
	IN_DOCUMENT,
	IN_STACK_FRAMES,
	IN_SYSTRACE
};

struct rejection {
	enum reason reason;
	struct position position;
	const char *cause;
};

struct chrome {
	struct chrome_tables tables;
	struct deferred deferred;
	enum section section;
	bool in_document;
	struct document_flags {
		bool has_events, has_base_time, is_pytorch, is_flawed;
	} document;
	enum json_comma comma;
	struct systrace systrace;

	bool skipping;
	/* The rejection of what is being skipped, delayed in case that is the start of a
	 * document. */
	struct rejection pending;
	struct position member_position;      /* of a document's member that is being skipped */
	struct json_skipper skipper;          /* also tracks an unfinished item */
	size_t scanned_bytes, followed_bytes; /* of the unfinished item */

	/* Offsets count from the start of the stream. */
	uint64_t text_offset, line, line_offset, rejected_line;
	struct str text;
	bool last;
};

static inline uint64_t offset_of(const struct chrome *chrome, const char *at)
{
	return chrome->text_offset + (uint64_t)(at - chrome->text.data);
}

/* `at` is on the current line. */
static inline struct position position_of(const struct chrome *chrome, const char *at)
{
	return (struct position){ chrome->line, offset_of(chrome, at) - chrome->line_offset + 1 };
}

static inline void pass_newline(struct chrome *chrome, const char *newline)
{
	chrome->line++;
	chrome->line_offset = offset_of(chrome, newline + 1);
}

static inline const char *pass_lines(struct chrome *chrome, const char *at, const char *end)
{
	for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
		pass_newline(chrome, at);
	return end;
}

static inline struct position position_ahead(const struct chrome *chrome, const char *from,
					     const char *at)
{
	struct chrome ahead = *chrome;

	return position_of(&ahead, pass_lines(&ahead, from, at));
}

static inline void reject(struct chrome *chrome, enum reason reason, struct position position,
			  const char *cause)
{
	origin_reject(chrome->tables.origin, reason, position, cause);
	chrome->rejected_line = chrome->line;
}

static inline void warn(const struct chrome *chrome, struct position position, const char *text)
{
	if (!chrome->tables.origin->replaying)
		chrome->tables.origin->report(chrome->tables.origin, position, text);
}

/* Whether the object at `start` continues on its first line, so it is not pretty-printed. */
static inline bool is_compact(const char *start)
{
	return start[1 + strspn(start + 1, " \t\r")] != '\n';
}

static inline bool may_be_repaired(const struct json_scanner *scanner)
{
	return scanner->error > JSON_TOO_DEEP;
}

/* In damage.c. */
void chrome_skip_value(struct chrome *chrome);
void chrome_skip_damaged(struct chrome *chrome, const char *start);
/* Whether the item at `start` is known to be still unfinished. The skipper tracks its brackets, and
 * it is scanned again only when it has doubled, so a large item that arrives slowly costs linear
 * time. */
bool chrome_still_unfinished(struct chrome *chrome, const char *start);
/* In NDJSON, a brace in the first column starts a new event. Returns the newline before it, where
 * the item at `start` was cut off, or NULL. */
const char *chrome_find_cut(const struct chrome *chrome, const char *start,
			    const char *scanned_end);
/* Rejects the item at `start`, which `scanner` failed on, unless more text may complete it.
 * `present` has a bit for each event field found in it. */
COLD const char *chrome_fail_item(struct chrome *chrome, const char *start,
				  const struct json_scanner *scanner, unsigned present);
const char *chrome_read_garbage(struct chrome *chrome, const char *at);
void chrome_end_skipping(struct chrome *chrome, const char *at);
/* Returns where skipping stopped. That is before the end of the text only if skipping is over or
 * needs more text. */
const char *chrome_continue_skipping(struct chrome *chrome, const char *at);

/* In members.c. */
/* After a damaged member of a document, reading resumes at one of these keys. */
extern const char *const chrome_document_keys[];
/* Warns, once for each document. No event is rejected. */
void chrome_note_flawed_member(struct chrome *chrome, struct position position);
void chrome_leave_document(struct chrome *chrome, const char *at);
void chrome_enter_document(struct chrome *chrome, const char *start);
const char *chrome_read_frame_entry(struct chrome *chrome, const char *start);
const char *chrome_read_document_member(struct chrome *chrome, const char *start);
