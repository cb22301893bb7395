#include "lib/sourcemap/script.h"

#include "lib/base/file.h"

#define CHUNK_BYTES (16 * KiB)
#define MAX_URL_BYTES (4 * KiB)
#define MAX_TRAILING_COMMENTS 8
#define MAX_WORD_BYTES 256
#define MAX_SPLIT_PERCENT 5

/* The offset after the last byte before `end` that is a space or a line break, or that is none. */
static uint64_t find_back(int fd, uint64_t end, bool wants_space)
{
	char chunk[CHUNK_BYTES];

	/* The first read is small, since it nearly always has the answer. */
	for (size_t len = MIN(end, 256); end; len = MIN(end, sizeof(chunk))) {
		if (file_read_at(fd, chunk, len, end - len) != (ssize_t)len)
			return 0;
		for (; len; len--, end--)
			if (((uint8_t)chunk[len - 1] <= ' ') == wants_space)
				return end;
	}
	return 0;
}

static void take_url(struct str url, struct file_range rest, struct script_comments *comments)
{
	const char *comma = memchr(url.data, ',', url.len);

	if (!str_starts_with(url, "data:") || !comma) {
		buffer_append_str(&comments->url, url);
		return;
	}
	rest.start += (uint64_t)(comma + 1 - url.data);
	rest.is_base64 = str_ends_with(str_between(url.data, comma), ";base64");
	comments->inline_map = rest;
}

/* Such a comment is "//#", a space, and KEY=VALUE with no space in it. So words are read from the
 * end, and a script with no map costs a few small reads. */
bool script_read_comments(struct file_range script, struct script_comments *comments)
{
	char text[MAX_URL_BYTES];
	uint64_t end = script.end;

	for (int i = 0; i < 2 * MAX_TRAILING_COMMENTS && end; i++) {
		struct file_range word = { .fd = script.fd,
					   .end = find_back(script.fd, end, false) };

		end = word.start = find_back(script.fd, word.end, true);
		if (word.start < strlen("//# "))
			break;

		ssize_t len = file_read_at(script.fd, text, MIN(sizeof(text), word.end - end + 4),
					   end - 4);
		struct str value = { text, (size_t)MAX(len, 0) };

		if (!str_starts_with(value, "//# ") && !str_starts_with(value, "//@ ") &&
		    !str_starts_with(value, "/*# "))
			continue;
		value = str_after(value, 4);

		struct str key = str_take_until(&value, '=');

		/* With a quote, it is in a string of a program that writes such comments. */
		if (memchr(value.data, '"', value.len) || memchr(value.data, '\'', value.len) ||
		    memchr(value.data, '`', value.len))
			continue;
		word.start += key.len + 1;
		if (str_is(key, "debugId") && !comments->debug_id.len)
			buffer_append_str(&comments->debug_id, value);
		else if (str_is(key, "sourceMappingURL") && !comments->url.len &&
			 !comments->inline_map.end)
			take_url(value, word, comments);
	}
	return comments->url.len || comments->inline_map.end;
}

void script_comments_free(struct script_comments *comments)
{
	buffer_free(&comments->url);
	buffer_free(&comments->debug_id);
}

struct walk {
	struct text_cursor cursor;
	char word[MAX_WORD_BYTES]; /* the last, unless punctuation has followed it */
	size_t word_bytes;
};

static void step(struct walk *walk)
{
	int byte = walk->cursor.byte;

	if (byte > ' ' && !(is_word_byte(byte) && is_word_byte(walk->cursor.earlier & 0xff)))
		walk->word_bytes = 0;
	if (is_word_byte(byte) && walk->word_bytes < sizeof(walk->word))
		walk->word[walk->word_bytes++] = (char)byte;
	text_cursor_advance(&walk->cursor);
}

/* V8 gives the position of the parenthesis, of an arrow function's start, or of `class`. */
static bool is_at_function(struct walk *walk, struct str name)
{
	struct text_cursor *cursor = &walk->cursor;
	struct str word = { walk->word, walk->word_bytes };

	if (cursor->byte == '(')
		return !word.len || word.len == MAX_WORD_BYTES ||
		       word_is_in(word, "function async constructor return default yield await") ||
		       memmem(name.data, name.len, word.data, word.len);
	if (!is_word_byte(cursor->byte) || is_word_byte(cursor->earlier & 0xff))
		return false;
	while (is_word_byte(cursor->byte))
		step(walk);
	while (cursor->byte == ' ')
		step(walk);
	return cursor->byte == '=' ||
	       word_is_in((struct str){ walk->word, walk->word_bytes }, "async class function");
}

void script_check_functions(struct file_range script, struct lookups lookups)
{
	struct byte_stream stream = { .range = script };
	struct walk walk = { .cursor = text_cursor_open(&stream, false) };

	EACH_LOOKUP(lookup, lookups)
	{
		if (!lookup_has_header(lookup))
			continue;
		while (walk.cursor.position < lookup->position &&
		       walk.cursor.byte != BYTE_STREAM_END)
			step(&walk);
		lookup->is_async_body = !*lookup->name && (walk.cursor.earlier & 0xffffff) ==
								  ('n' << 16 | '*' << 8 | ' ');
		lookup->is_misplaced = walk.cursor.position != lookup->position ||
				       !is_at_function(&walk, str_of(lookup->name));
	}
	byte_stream_free(&stream);
}

void script_fit_add(struct script_fit *fit, text_position generated)
{
	struct text_cursor *cursor = &fit->cursor;
	/* Some tools map every character. */
	bool follows_previous = generated == fit->previous + 1;

	fit->previous = generated;
	while (cursor->position < generated && cursor->byte != BYTE_STREAM_END)
		text_cursor_advance(cursor);
	if (cursor->position != generated)
		return;
	fit->checked++;
	fit->split_words += !follows_previous && is_word_byte(cursor->byte) &&
			    is_word_byte(cursor->earlier & 0xff);
}

bool script_fit_is_good(const struct script_fit *fit)
{
	return fit->split_words <= 1 + fit->checked * MAX_SPLIT_PERCENT / 100;
}
