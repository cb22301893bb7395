#include "lib/redact/redactor.h"

#include "lib/redact/credentials.h"
#include "lib/redact/marks.h"

enum clue {
	CLUE_NAMES_SECRET = 1,
	CLUE_NAMES_PWD = 2,
	CLUE_USER = 4,
};

static struct buffer *other_buffer(struct redactor *redactor, struct str text)
{
	struct buffer *other = &redactor->texts[text.data == redactor->texts[0].data];

	buffer_reset(other, MiB);
	return other;
}

static __attribute__((noinline)) struct str replace_secrets(struct redactor *redactor,
							    struct str text)
{
	const struct secret_spans *spans =
		search_text(&redactor->search, redactor->redaction, text);
	size_t done = 0;

	if (!spans->count)
		return text;

	struct buffer *out = other_buffer(redactor, text);

	for (const struct secret_span *span = spans->items; span < spans->items + spans->count;
	     span++) {
		buffer_append(out, text.data + done, span->start - done);
		buffer_append_str(out, STR(SCREEN_REPLACEMENT));
		done = span->end;
	}
	buffer_append_str(out, str_after(text, done));
	return buffer_str(out);
}

static struct str rewrite(struct screen *screen, struct str text)
{
	return unlikely(may_hold_secrets(text))
		       ? replace_secrets(CONTAINER_OF(screen, struct redactor, screen), text)
		       : text;
}

static struct str rewrite_with_patterns(struct screen *screen, struct str text)
{
	struct redactor *redactor = CONTAINER_OF(screen, struct redactor, screen);
	const struct redaction *redaction = redactor->redaction;

	text = rewrite(screen, text);
	for (size_t i = 0; i < redaction->pattern_count; i++) {
		struct buffer *out = other_buffer(redactor, text);
		enum pattern_result result =
			pattern_replace(redaction->patterns[i], &redactor->matcher, text,
					STR(SCREEN_REPLACEMENT), out);

		/* What could not be searched may hold anything. */
		if (result == PATTERN_GAVE_UP)
			return STR(SCREEN_REPLACEMENT);
		if (result == PATTERN_YES)
			text = buffer_str(out);
	}
	return text;
}

static const struct redaction *redaction_of(struct screen *screen)
{
	return CONTAINER_OF(screen, struct redactor, screen)->redaction;
}

static screen_place descend(struct screen *screen, screen_place place, struct str key, bool *plain)
{
	return redaction_descend(redaction_of(screen), place, key, plain);
}

static bool is_label(struct screen *screen, struct str text)
{
	return redaction_kind_of_label(redaction_of(screen), text) != KEY_PLAIN;
}

static unsigned clues_in(struct screen *screen, struct str key, struct str text, struct str before)
{
	enum key_kind kind = redaction_kind_of_word(redaction_of(screen), key);
	struct str label = kind == KEY_NAME ? text : before;

	if (kind != KEY_NAME && kind != KEY_VALUE)
		return kind == KEY_USER ? CLUE_USER : 0;
	kind = label.len ? redaction_kind_of_label(redaction_of(screen), label) : KEY_PLAIN;
	return kind == KEY_PWD ? CLUE_NAMES_PWD : kind ? CLUE_NAMES_SECRET : 0;
}

static bool is_secret(struct screen *screen, struct str key, struct str text, unsigned clues)
{
	if (!clues && str_is(key, "value"))
		return false;

	enum key_kind kind = redaction_kind_of_key(redaction_of(screen), key);

	if (kind != KEY_VALUE)
		return is_password(kind, text, clues & CLUE_USER);
	return clues & CLUE_NAMES_SECRET ||
	       (clues & CLUE_NAMES_PWD && is_password(KEY_PWD, text, false));
}

static bool is_listed_by_user(struct screen *screen, struct str key)
{
	struct redaction listed = *redaction_of(screen);

	listed.credentials = false;
	return redaction_descend(&listed, SCREEN_TOP, key, &(bool){ false }) == SCREEN_SECRET;
}

struct screen *redactor_init(struct redactor *redactor, const struct redaction *redaction)
{
	*redactor = (struct redactor){
		.screen = { redaction->pattern_count ? rewrite_with_patterns : rewrite, descend,
			    is_label, clues_in, is_secret, is_listed_by_user },
		.redaction = redaction
	};
	return redaction_is_empty(redaction) ? NULL : &redactor->screen;
}

void redactor_free(struct redactor *redactor)
{
	search_free(&redactor->search);
	matcher_free(&redactor->matcher);
	buffer_free(&redactor->texts[0]);
	buffer_free(&redactor->texts[1]);
}
