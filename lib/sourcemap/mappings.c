#include "lib/sourcemap/mappings.h"

/* What may stand between a header's start and its parenthesis, besides the name. */
#define MAX_KEYWORD_COLUMNS (sizeof("static async function* ") - 1)
#define BAD_MAPPINGS "its \"mappings\" are not valid"
#define VLQ_CONTINUES 32

enum field {
	COLUMN,
	SOURCE,
	ORIGINAL_LINE,
	ORIGINAL_COLUMN,
	NAME,
	FIELD_COUNT
};

struct decoder {
	struct lookups waiting;
	struct mapping recent[4]; /* the latest first */
	size_t recent_count;
};

static int digit_of(int byte)
{
	if (byte >= 'A' && byte <= 'Z')
		return byte - 'A';
	if (byte >= 'a' && byte <= 'z')
		return byte - 'a' + 26;
	if (byte >= '0' && byte <= '9')
		return byte - '0' + 52;
	return byte == '+' ? 62 : byte == '/' ? 63 : -1;
}

/* Adds the next number to `field`. False if it is malformed, or the sum is out of range. */
static bool add_number(struct byte_stream *stream, int64_t *field)
{
	int64_t bits = 0;

	for (int shift = 0, digit = VLQ_CONTINUES; digit & VLQ_CONTINUES; shift += 5) {
		int byte = byte_stream_take(stream);

		/* JSON may escape a slash. */
		digit = digit_of(byte == '\\' ? byte_stream_take(stream) : byte);
		if (digit < 0 || shift > 30)
			return false;
		bits |= (int64_t)(digit % VLQ_CONTINUES) << shift;
	}
	*field += bits & 1 ? -(bits >> 1) : bits >> 1;
	return *field >= 0 && *field <= INT32_MAX;
}

/* The length of the identifier that ends a name such as "a.b" or "get b". */
static size_t last_word_bytes(struct str name)
{
	size_t len = 0;

	while (len < name.len && is_word_byte((uint8_t)name.data[name.len - 1 - len]))
		len++;
	return len;
}

static void answer(const struct decoder *decoder, struct lookup *lookup)
{
	const struct mapping *nearest = decoder->recent;
	size_t name_bytes = last_word_bytes(str_of(lookup->name));

	/* Code that a bundler adds has no mappings, and must not take those of what precedes it. */
	if (!decoder->recent_count || nearest->source == NO_INDEX || lookup->is_misplaced ||
	    lookup_is_top_level(lookup))
		return;

	bool is_near = lookup->position - nearest->generated <= name_bytes + MAX_KEYWORD_COLUMNS;

	/* tsc gives such a body no mapping, but the async function's header comes just before. */
	lookup->is_async_body &= !is_near;
	if (!is_near && !lookup->is_async_body)
		return;
	lookup->has_mapping = true;
	lookup->mapping = *nearest;
	lookup->name_index = NO_INDEX;
	for (size_t i = 0; name_bytes && i < decoder->recent_count; i++) {
		uint64_t gap = lookup->position - decoder->recent[i].generated - name_bytes;

		/* As in "f(", "f=(" and "f = (". */
		if (gap == 0 || gap == 1 || gap == 3) {
			lookup->name_index = decoder->recent[i].name;
			break;
		}
	}
}

static void answer_before(struct decoder *decoder, text_position end)
{
	struct lookups *waiting = &decoder->waiting;

	for (; waiting->count && waiting->items->position < end; waiting->count--)
		answer(decoder, waiting->items++);
}

static void add_mapping(struct decoder *decoder, struct mapping mapping)
{
	answer_before(decoder, mapping.generated);
	memmove(decoder->recent + 1, decoder->recent, sizeof(decoder->recent) - sizeof(mapping));
	decoder->recent[0] = mapping;
	decoder->recent_count = MIN(decoder->recent_count + 1, COUNT_OF(decoder->recent));
}

/* Returns how many fields it has, or -1 if it is malformed. */
static int take_segment(struct byte_stream *stream, int64_t *fields)
{
	int count = 0;

	for (int byte; (byte = byte_stream_peek(stream)) != ',' && byte != ';' && byte != '"';)
		if (count == FIELD_COUNT || !add_number(stream, &fields[count++]))
			return -1;
	return count == 2 || count == 3 ? -1 : count;
}

void mappings_read(struct byte_stream *stream, text_position start, struct lookups lookups,
		   struct script_fit *fit)
{
	struct decoder decoder = { .waiting = lookups };
	int64_t fields[FIELD_COUNT] = { 0 };
	int separator = byte_stream_take(stream) == '"' ? ',' : 0, count;

	for (; separator && separator != '"' && (count = take_segment(stream, fields)) >= 0;) {
		text_position generated = start + (uint64_t)fields[COLUMN];

		if (count && decoder.waiting.count)
			add_mapping(&decoder,
				    (struct mapping){
					    generated,
					    text_position_of((uint32_t)fields[ORIGINAL_LINE],
							     (uint32_t)fields[ORIGINAL_COLUMN]),
					    count > SOURCE ? (uint32_t)fields[SOURCE] : NO_INDEX,
					    count > NAME ? (uint32_t)fields[NAME] : NO_INDEX });
		if (count && fit)
			script_fit_add(fit, generated);
		separator = byte_stream_take(stream);
		if (separator == ';') {
			start = text_position_of(text_line(start) + 1, 0);
			fields[COLUMN] = 0;
		}
	}
	if (separator != '"')
		byte_stream_fail(stream, BAD_MAPPINGS);
	answer_before(&decoder, UINT64_MAX);
}
