/* The command's name may hold spaces, digits and brackets. So the line is split at its time or its
 * event, and the fields before that are read backwards. */
#include "lib/read/perf/header.h"

#include "lib/base/decimal.h"
#include "lib/model/catalog.h"
#include "lib/model/event.h"

/* perf pads these fields to a fixed width, given here with the space before them. */
#define PERIOD_COLUMNS 11
#define ADDRESS_COLUMNS 17
#define MAX_ADDRESS_DIGITS 16
/* No more words than these come before the time or the event. */
#define MAX_LEADING_WORDS 16

static struct str take_word(struct str *text)
{
	struct str rest = perf_skip_blanks(*text), word = { rest.data, 0 };

	while (word.len < rest.len && !perf_is_blank(rest.data[word.len]))
		word.len++;
	*text = str_after(rest, word.len);
	return word;
}

static struct str last_word(struct str text)
{
	const char *start = str_end(text);

	while (start > text.data && !perf_is_blank(start[-1]))
		start--;
	return str_between(start, str_end(text));
}

static void drop_last_word(struct str *text)
{
	*text = perf_trim_end(str_between(text->data, last_word(*text).data));
}

static bool has_only(struct str word, const char *characters)
{
	for (size_t i = 0; i < word.len; i++)
		if (!word.data[i] || !strchr(characters, word.data[i]))
			return false;
	return word.len;
}

static bool is_address(struct str word)
{
	for (size_t i = 0; i < word.len; i++)
		if (hex_digit(word.data[i]) < 0)
			return false;
	return word.len && word.len <= MAX_ADDRESS_DIGITS;
}

static bool parse_time(struct str word, int64_t *ns)
{
	struct fixed_point number;

	if (word.len < 4 || str_end(word)[-1] != ':' || !is_digit(*word.data) ||
	    !memchr(word.data, '.', word.len) ||
	    !decimal_to_fixed_point((struct str){ word.data, word.len - 1 }, 9, &number))
		return false;
	*ns = fixed_point_round(number);
	return *ns < EVENT_MAX_BASE_NS;
}

static bool parse_count(struct str word, int64_t *count)
{
	return word.len && is_digit(*word.data) && decimal_to_integer(word, count);
}

static bool parse_cpu(struct str word, int64_t *cpu)
{
	return word.len > 2 && *word.data == '[' && str_end(word)[-1] == ']' &&
	       decimal_to_integer((struct str){ word.data + 1, word.len - 2 }, cpu);
}

static bool parse_ids(struct str word, struct perf_header *header)
{
	struct str tid = word, pid = str_take_until(&tid, '/');
	bool has_both = pid.len < word.len;
	int64_t first, second = 0;

	if (!decimal_to_integer(pid, &first) || (has_both && !decimal_to_integer(tid, &second)))
		return false;
	header->pid = has_both ? first : ID_ABSENT;
	header->tid = has_both ? second : first;
	return true;
}

/* Reads all that comes before the time or the period. */
static void parse_task(struct str text, struct perf_header *header)
{
	struct str shorter = text = perf_trim_end(perf_skip_blanks(text));

	/* The time of day, and the letters for the CPU's mode, count only if an id precedes them.
	 */
	if (memchr(last_word(shorter).data, ':', last_word(shorter).len) &&
	    has_only(last_word(shorter), "0123456789:.")) {
		drop_last_word(&shorter);
		drop_last_word(&shorter);
	}
	if (has_only(last_word(shorter), "KUHGgMESp"))
		drop_last_word(&shorter);
	if (parse_cpu(last_word(shorter), &header->cpu)) {
		drop_last_word(&shorter);
		text = shorter;
	}
	if (parse_ids(last_word(shorter), header)) {
		drop_last_word(&shorter);
		text = shorter;
	}
	header->comm = text;
}

/* The address is padded, which tells it from a word of a tracepoint's payload. */
static struct str find_frame(struct str text)
{
	for (struct str rest = text; rest.len;) {
		const char *start = rest.data;
		struct str word = take_word(&rest);

		if (is_address(word) && str_end(word) - start >= ADDRESS_COLUMNS)
			return str_between(word.data, str_end(text));
	}
	return STR("");
}

static bool is_event(struct str word)
{
	return word.len > 1 && str_end(word)[-1] == ':';
}

static void parse_after_task(struct str text, struct perf_header *header)
{
	struct str rest = text, word = take_word(&rest);

	if (str_end(word) - text.data < ADDRESS_COLUMNS ||
	    is_event(take_word(&(struct str){ rest.data, rest.len }))) {
		header->has_period = parse_count(word, &header->period);
		if (header->has_period) {
			text = rest;
			word = take_word(&rest);
		}
	}
	if (is_event(word) || str_starts_with(word, "PERF_RECORD_")) {
		header->event = (struct str){ word.data, word.len - is_event(word) };
		text = rest;
	}
	header->rest = text;
	header->frame = find_frame(text);
	/* Where the padding was lost, a frame still ends with its library. */
	rest = text;
	if (!header->frame.len && is_address(take_word(&rest)) && str_ends_with(text, ")"))
		header->frame = perf_skip_blanks(text);
}

/* Where the task's fields end in a line with no time: at its period, its event or its address. */
static const char *find_end_of_task(struct str line)
{
	struct str rest = line;
	int64_t number;

	take_word(&rest);
	for (bool has_id = false; rest.len;) {
		const char *start = rest.data;
		struct str word = take_word(&rest);
		ptrdiff_t columns = str_end(word) - start;

		if (has_id &&
		    (is_event(word) || (columns >= PERIOD_COLUMNS && parse_count(word, &number)) ||
		     (columns >= ADDRESS_COLUMNS && is_address(word))))
			return start;
		has_id |= has_only(word, "0123456789/-");
	}
	return str_end(line);
}

bool perf_header_parse(struct str line, struct perf_header *header)
{
	struct str rest = line;

	*header = (struct perf_header){
		.pid = ID_ABSENT, .tid = ID_ABSENT, .cpu = ID_ABSENT, .event = STR("")
	};
	for (unsigned i = 0; i < MAX_LEADING_WORDS && rest.len; i++) {
		struct str word = take_word(&rest);

		if (parse_time(word, &header->ts_ns)) {
			header->has_time = true;
			parse_task(str_between(line.data, word.data), header);
			parse_after_task(rest, header);
			return true;
		}
	}

	const char *end = find_end_of_task(line);

	parse_task(str_between(line.data, end), header);
	parse_after_task(str_between(end, str_end(line)), header);
	return header->tid != ID_ABSENT;
}
