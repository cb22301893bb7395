#include "lib/redact/redactor.h"

#include "lib/redact/secrets.h"

static struct buffer *other_buffer(struct redactor *redactor, struct str text)
{
	struct buffer *other = &redactor->texts[text.data == redactor->texts[0].data];

	buffer_reset(other, MiB);
	return other;
}

static struct str replace_found(struct redactor *redactor, struct str text, secret_finder *find)
{
	struct str secret = find(redactor->redaction, text, text.data);
	const char *done = text.data;

	if (!secret.data)
		return text;

	struct buffer *out = other_buffer(redactor, text);

	for (; secret.data; secret = find(redactor->redaction, text, done)) {
		buffer_append_str(out, str_between(done, secret.data));
		buffer_append_str(out, STR(SCREEN_REPLACEMENT));
		done = str_end(secret);
	}
	buffer_append_str(out, str_between(done, str_end(text)));
	return buffer_str(out);
}

static struct str rewrite(struct screen *screen, struct str text)
{
	struct redactor *redactor = CONTAINER_OF(screen, struct redactor, screen);
	const struct redaction *redaction = redactor->redaction;

	if (may_hold_secrets(text))
		for (secret_finder *const *find = secret_finders; *find; find++)
			text = replace_found(redactor, text, *find);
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

static screen_place descend(struct screen *screen, screen_place place, struct str key, bool *plain)
{
	return redaction_descend(CONTAINER_OF(screen, struct redactor, screen)->redaction, place,
				 key, plain);
}

struct screen *redactor_init(struct redactor *redactor, const struct redaction *redaction)
{
	*redactor = (struct redactor){ .screen = { rewrite, descend }, .redaction = redaction };
	return redaction_is_empty(redaction) ? NULL : &redactor->screen;
}

void redactor_free(struct redactor *redactor)
{
	matcher_free(&redactor->matcher);
	buffer_free(&redactor->texts[0]);
	buffer_free(&redactor->texts[1]);
}
