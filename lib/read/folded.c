/* Folded stacks: "main;parse 12" on each line. Each line becomes a sample that starts where the
 * previous one ends. */
#include <ctype.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/model/folded_remark.h"
#include "lib/read/call_tree.h"
#include "lib/read/reader.h"

#define SNIFF_LINES 32
#define MAX_COMPARED_STACKS 65536

struct folding {
	struct origin *origin;
	uint32_t *frames;
	size_t capacity;
	/* In sorted input, a line mostly shares a prefix with the previous one. */
	struct str previous;
	struct buffer name;
};

static struct str take_line(struct str *text)
{
	const char *end = text->data;

	/* A NUL follows the text, and may also be in it. */
	while ((end += strcspn(end, "\r\n")) < str_end(*text) && !*end)
		end++;

	struct str line = str_between(text->data, MIN(end, str_end(*text)));

	*text = str_after(*text, line.len);
	*text = str_after(*text, str_starts_with(*text, "\r\n") ? 2 : MIN(1, text->len));
	while (line.len && isspace((unsigned char)str_end(line)[-1]))
		line.len--;
	return line;
}

/* Parses the count at the end of `line` and removes it, leaving the stack. */
static bool split_count(struct str *line, int64_t *thousandths)
{
	const char *count = str_end(*line);

	while (count > line->data && (is_digit(count[-1]) || count[-1] == '.'))
		count--;
	if (count - line->data < 2 || (count[-1] != ' ' && count[-1] != '\t') ||
	    !json_number_scaled((struct json_number){ .raw = str_between(count, str_end(*line)) },
				3, thousandths))
		return false;
	*line = str_between(line->data, count - 1);
	return true;
}

/* Call after split_count(). Our writer puts a 0 before a count to show that everything before it is
 * the stack. */
static bool has_padded_count(struct str stack)
{
	return str_end(stack)[1] == '0' && is_digit(str_end(stack)[2]);
}

enum line_kind {
	LINE_STACK,
	LINE_COMMENT,
	LINE_OTHER
};

/* Like split_count(), but also classifies lines that are not stacks. */
static enum line_kind split_line(struct str *line, bool is_in_header, int64_t *thousandths)
{
	if (split_count(line, thousandths))
		return folded_is_remark(*line, is_in_header) && !has_padded_count(*line)
			       ? LINE_COMMENT
			       : LINE_STACK;
	return !line->len || *line->data == '#' || str_starts_with(*line, "//") ? LINE_COMMENT
										: LINE_OTHER;
}

/* JSON formatted with leading commas also has lines that end in a space and a number. */
static bool is_json(struct str line)
{
	const char *start = line.data + strspn(line.data, " \t");

	if (start >= str_end(line) || !strchr("{[,\"", *start))
		return false;
	line = str_between(start, str_end(line));
	return memmem(line.data, line.len, "\":", 2) || memmem(line.data, line.len, "\" :", 3);
}

static bool recognises_file(struct str head)
{
	unsigned stacks = 0, others = 0;
	enum line_kind kind;
	int64_t thousandths;

	head = utf8_without_bom(head);
	while (head.len && stacks + others < SNIFF_LINES) {
		struct str line = take_line(&head);

		/* JSON events may be mixed with log lines, which often end in numbers too. */
		if (is_json(line) && !is_digit(str_end(line)[-1]))
			return false;
		if (memchr(line.data, '\0', line.len) || is_json(line))
			others += stacks ? 1 : SNIFF_LINES;
		else if ((kind = split_line(&line, !stacks, &thousandths)) == LINE_STACK)
			stacks++;
		else
			others += kind == LINE_OTHER;
	}
	return stacks > others;
}

/* Whether every line has two counts, as difffolded.pl writes them. That tool writes each stack only
 * once, so in "step 1 5" and "step 2 7" the first numbers are parts of names. */
static bool is_differential(struct document *document, struct str text)
{
	struct map seen = { 0 };
	bool fits = true;
	int64_t thousandths;

	while (fits && text.len) {
		struct str line = take_line(&text);

		if (split_line(&line, !seen.count, &thousandths) != LINE_STACK)
			continue;
		fits = !has_padded_count(line) && split_count(&line, &thousandths) &&
		       !map_get(&seen, hash_str(line, 0));
		if (seen.count < MAX_COMPARED_STACKS)
			map_set(&seen, hash_str(line, 0), 1);
		document_progress(document, text.data);
	}
	fits &= seen.count > 0;
	map_free(&seen);
	return fits;
}

static size_t read_frames(struct folding *folding, struct str text)
{
	size_t count = 0, same = 0, len = MIN(text.len, folding->previous.len);
	const char *at = text.data;

	for (; same < len && text.data[same] == folding->previous.data[same]; same++) {
		if (text.data[same] == ';') {
			count++;
			at = text.data + same + 1;
		}
	}

	bool is_utf8 = utf8_is_valid(str_between(at, str_end(text)));

	for (const char *end; at <= str_end(text); at = end + 1) {
		end = memchr(at, ';', (size_t)(str_end(text) - at));
		end = end ? end : str_end(text);

		struct str name = str_between(at, end);

		if (unlikely(!is_utf8)) {
			folding->name.len = 0;
			utf8_append_repaired(&folding->name, name);
			name = buffer_str(&folding->name);
		}
		ARRAY_RESERVE(folding->frames, folding->capacity, count + 1);
		folding->frames[count++] =
			call_site_frame(origin_catalog(folding->origin),
					(struct call_site){ .name = name, .file = STR("") });
	}
	folding->previous = text;
	return count;
}

static void read_document(struct document *document)
{
	struct origin *origin = document->origin;
	struct folding folding = { .origin = origin, .previous = STR("") };
	struct identity id = identity_of_number(ID_ABSENT);
	struct event sample = { .kind = EVENT_SAMPLE, .thread = origin_thread(origin, id, id) };
	struct buffer *stack = &origin->context->args;
	struct str text = utf8_without_bom(document->text);
	bool has_two_counts = is_differential(document, text);

	if (has_two_counts)
		origin->report(
			origin, (struct position){ 0 },
			"each line has a count before and a count after; the second is used");
	origin_emit_unit(origin, sample.thread, UNIT_COUNT);
	for (struct position position = { .line = 1 }; text.len; position.line++) {
		struct str line = take_line(&text);
		int64_t thousandths;

		enum line_kind kind = split_line(&line, !folding.frames, &thousandths);

		if (kind != LINE_STACK) {
			if (kind == LINE_OTHER)
				origin_reject(origin, REASON_NOT_AN_EVENT, position,
					      "expected a stack, a space and a count");
		} else if (sample.ts_ns + thousandths >= EVENT_MAX_NS) {
			origin_reject(origin, REASON_BAD_FIELD, position,
				      "the counts add up to more than 4 x 10^15");
		} else {
			if (has_two_counts)
				split_count(&line, &(int64_t){ 0 });

			size_t count = read_frames(&folding, line);

			stack_set_from_root(origin, stack, folding.frames, count);
			origin_accept_sample(origin, sample, UNIT_COUNT, thousandths,
					     buffer_str(stack));
			sample.ts_ns += thousandths;
		}
		document_progress(document, text.data);
	}
	free(folding.frames);
	buffer_free(&folding.name);
}

const struct reader folded_reader = {
	.name = "folded",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
