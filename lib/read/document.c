#include "lib/read/document.h"

#include <errno.h>
#include <sys/mman.h>

#include "lib/base/alloc.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/json/skim.h"

int document_open(struct document *document, struct origin *origin, int fd, size_t size)
{
	/* Zeros follow the file, wherever in a page it ends. */
	size_t mapped_bytes = size + 1 + JSON_PADDING_BYTES;
	char *text = mmap(NULL, mapped_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (text == MAP_FAILED)
		return -errno;
	origin->context->document_count++;
	*document = (struct document){ origin, { text, size }, mapped_bytes, text, false };
	if (!size || mmap(text, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED)
		return 0;

	int err = -errno;

	document_close(document);
	return err;
}

void document_close(struct document *document)
{
	munmap((void *)document->text.data, document->mapped_bytes);
}

struct json_scanner document_scan(const struct document *document)
{
	return document_scan_at(document, utf8_without_bom(document->text).data);
}

struct json_scanner document_scan_at(const struct document *document, const char *at)
{
	return json_scan(at ? at : str_end(document->text), str_end(document->text));
}

void document_find(struct document *document, struct json_scanner *scanner, const char *const *keys,
		   const char **found)
{
	struct json_string key;

	if (json_peek(scanner) != '{') {
		document_skip(document, scanner);
		return;
	}
	JSON_EACH_MEMBER(scanner, key) {
		int index = word_index(key.raw, keys);

		if (index >= 0 && json_peek(scanner) != 'n')
			found[index] = scanner->at;
		document_skip(document, scanner);
	}
}

void document_find_at(struct document *document, const char *at, const char *const *keys,
		      const char **found)
{
	struct json_scanner scanner = document_scan_at(document, at);

	document_find(document, &scanner, keys, found);
}

struct str document_text_at(const struct document *document, const char *at)
{
	struct json_scanner scanner = document_scan_at(document, at);

	return json_take_text(&scanner, &document->origin->context->event_buffer->scratch);
}

int64_t document_integer_at(const struct document *document, const char *at, int64_t otherwise)
{
	struct json_scanner scanner = document_scan_at(document, at);

	return json_take_integer(&scanner, otherwise);
}

bool document_scaled_at(const struct document *document, const char *at, int scale, int64_t *scaled)
{
	struct json_scanner scanner = document_scan_at(document, at);

	return json_number_scaled(json_take_number(&scanner), scale, scaled);
}

void document_release(struct document *document, const char *at)
{
	if (document->mapped_bytes)
		madvise((void *)document->text.data, document->text.len, MADV_DONTNEED);
	document->released_at = at;
}

static void on_progress(struct json_skip_hooks *hooks, const char *at)
{
	struct document *document = hooks->context;

	document_progress(document, at);
	hooks->progress_at = document->released_at;
}

/* If the array has no end, this turns skimming off so that the scanner reports the exact error. */
static bool skim_array(struct json_skip_hooks *hooks, struct json_scanner *scanner)
{
	struct document *document = hooks->context;
	struct json_skim skim = { 0 };
	const char *at = scanner->at;

	while (at < scanner->end && !skim.done) {
		at = json_skim_run(
			&skim, at,
			at + MIN((size_t)(scanner->end - at), DOCUMENT_RESIDENT_BYTES / 2));
		on_progress(hooks, at);
	}
	document->skims = skim.done;
	if (skim.done)
		scanner->at = at;
	else
		hooks->take_array = NULL;
	return skim.done;
}

size_t document_skip(struct document *document, struct json_scanner *scanner)
{
	if (!document)
		return json_skip_with(scanner, NULL);

	struct json_skip_hooks hooks = { .context = document,
					 .on_progress = on_progress,
					 .progress_at = document->released_at,
					 .progress_bytes = DOCUMENT_RESIDENT_BYTES,
					 .take_array = document->skims ? skim_array : NULL };

	return json_skip_with(scanner, &hooks);
}

static struct position position_of(struct document *document, const char *at)
{
	struct position position = { 1, 1 };

	for (const char *byte = document->text.data; byte < at; byte++) {
		position = *byte == '\n' ? (struct position){ position.line + 1, 1 }
					 : (struct position){ position.line, position.column + 1 };
		document_progress(document, byte);
	}
	return position;
}

bool document_check(struct document *document, const struct json_scanner *scanner,
		    const char *problem)
{
	if (scanner->error)
		origin_reject(
			document->origin,
			scanner->error == JSON_INCOMPLETE ? REASON_CUT_SHORT : REASON_BAD_JSON,
			position_of(document, scanner->error_at), json_error_text(scanner->error));
	else if (problem)
		origin_reject(document->origin, REASON_BAD_FIELD, (struct position){ 0 }, problem);
	return !scanner->error && !problem;
}

void document_reject_at(struct document *document, enum reason reason, const char *at,
			const char *cause)
{
	char *text = must_format("at byte %td: %s", at - document->text.data, cause);

	origin_reject(document->origin, reason, (struct position){ 0 }, text);
	free(text);
}
