/* The search for secrets inside a text. */
#include "lib/redact/prefilter.h"
#include "lib/redact/search.h"
#include "tests/fuzz/support/fuzz.h"

static bool is_inside_character(struct str text, size_t offset)
{
	return offset && offset < text.len && text.data[offset - 1] & 0x80 &&
	       (text.data[offset] & 0xc0) == 0x80;
}

void fuzz(struct str input)
{
	struct redaction redaction = { .credentials = true };
	struct secret_search search = { 0 };

	redaction_add_key(&redaction, "ssn");

	const struct secret_spans *spans = search_text(&search, &redaction, input);

	REQUIRE(may_hold_secrets(input) || !spans->count);
	for (size_t i = 0; i < spans->count; i++) {
		struct secret_span span = spans->items[i];

		REQUIRE(span.start < span.end && span.end <= input.len);
		REQUIRE(!i || span.start > spans->items[i - 1].end);
		REQUIRE(!is_inside_character(input, span.start) &&
			!is_inside_character(input, span.end));
	}
	search_free(&search);
	redaction_free(&redaction);
}
