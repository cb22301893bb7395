#include "lib/read/v8/callers.h"

/* A comma, "0x" and the 12 digits of most addresses. */
#define USUAL_FIELD_BYTES 15

/* The callers that are still to be read, from the last to the first. */
struct reading {
	struct v8_log *log;
	const char *start; /* the comma before the first */
	uint64_t leaf_address;
	uint64_t relative_address; /* of the next caller that has a sign */
	bool has_relative, is_cut;
	struct tick_frames frames;
};

/* It may be short by less than a word. */
static size_t common_suffix_bytes(struct str a, struct str b)
{
	const size_t word = sizeof(uint64_t);
	size_t len = 0, most = MIN(a.len, b.len);

	while (len + 4 * word <= most &&
	       !memcmp(str_end(a) - len - 4 * word, str_end(b) - len - 4 * word, 4 * word))
		len += 4 * word;
	while (len + word <= most &&
	       load_u64(str_end(a) - len - word) == load_u64(str_end(b) - len - word))
		len += word;
	return len;
}

/* Keeps the callers that `text` ends with too, and returns the innermost. */
static struct v8_caller keep_shared_callers(struct v8_callers *last, struct str text,
					    const struct catalog *catalog)
{
	size_t shared_bytes = last->count && last->generation == catalog->generation
				      ? common_suffix_bytes(last->text, text)
				      : 0;
	size_t count = MIN(last->count, shared_bytes / USUAL_FIELD_BYTES);

	while (count < last->count && last->items[count].text_bytes <= shared_bytes)
		count++;
	while (count && last->items[count - 1].text_bytes > shared_bytes)
		count--;
	last->count = count;
	last->text = text;
	last->generation = catalog->generation;
	return count ? last->items[count - 1] : (struct v8_caller){ 0 };
}

/* A field that starts with a sign is an offset from the last such field, or from the leaf. */
static bool parse_offset(struct str field, uint64_t *offset)
{
	if (field.len < 2 || (*field.data != '+' && *field.data != '-'))
		return false;
	*offset = 0;
	for (size_t i = v8_next_is_hex(str_after(field, 1)) ? 3 : 1; i < field.len; i++)
		*offset = *offset << 4 | (uint64_t)(hex_digit(field.data[i]) & 15);
	*offset = *field.data == '+' ? *offset : -*offset;
	return true;
}

static COLD bool take_relative(struct reading *reading, struct str field, uint64_t *address)
{
	uint64_t offset, earlier;

	if (!parse_offset(field, &offset))
		return false;
	if (!reading->has_relative) {
		reading->has_relative = true;
		reading->relative_address = reading->leaf_address + offset;
		for (struct str rest = str_between(reading->start, field.data); rest.len;)
			if (parse_offset(v8_take_field(&rest), &earlier))
				reading->relative_address += earlier;
	}
	*address = reading->relative_address;
	reading->relative_address -= offset;
	return true;
}

/* Drops the outermost frames of a stack that has too many, and returns its new end. */
static char *cut(struct reading *reading, char *end)
{
	char *stack = reading->log->last_callers->stack, *kept = end;

	/* The last byte of a frame is its only one without the high bit. */
	for (size_t count = 0; kept > stack && (count += !(kept[-1] & 0x80)) <= V8_MAX_FRAMES;)
		kept--;
	if (kept == stack)
		return end;
	reading->is_cut = true;
	memmove(stack, kept, (size_t)(end - kept));
	return stack + (end - kept);
}

/* The cache's key for the `len` bytes before `end`, of which there are 1 to 16. */
ALWAYS_INLINE struct caller_text text_before(const char *end, size_t len)
{
	const size_t word = sizeof(uint64_t);

	if (len > word)
		return (struct caller_text){ load_u64(end - 2 * word) &
						     UINT64_MAX << 8 * (2 * word - len),
					     load_u64(end - word) };
	return (struct caller_text){ 0, load_u64(end - word) & UINT64_MAX << 8 * (word - len) };
}

ALWAYS_INLINE struct cached_caller *slot_of(const struct code_map *map, struct caller_text text)
{
	return &map->shared->callers[hash_slot(text.high ^ text.low >> 24, CALLER_CACHE_BITS)];
}

/* Appends the frames of the caller with that text, if it is in the cache. */
ALWAYS_INLINE bool put_cached(struct code_map *map, struct caller_text text, char **at)
{
	const struct cached_caller *cached = slot_of(map, text);

	if (unlikely((cached->text.low ^ text.low) | (cached->text.high ^ text.high) |
		     (cached->epoch ^ map->epoch)))
		return false;
	code_map_note_use(map, cached->code);
	memcpy(*at, cached->stack, sizeof(cached->stack));
	*at += cached->stack_bytes;
	return true;
}

static void add_to_cache(struct code_map *map, struct caller_text text, struct code *code,
			 struct str stack)
{
	struct cached_caller *cached = slot_of(map, text);

	if (stack.len > sizeof(cached->stack))
		return;
	code->flags |= CODE_CACHED;
	cached->text = text;
	cached->epoch = map->epoch;
	cached->code = code;
	cached->stack_bytes = (uint8_t)stack.len;
	memcpy(cached->stack, stack.data, sizeof(cached->stack));
}

/* Appends the frames of `field`, which starts with its comma, and returns their end. A caller that
 * is not known is left out, as is the word "overflow". */
static NOINLINE char *put_caller(struct reading *reading, struct str field, bool has_key, char *at)
{
	struct v8_log *log = reading->log;
	struct tick_frames *frames = &reading->frames;
	struct str digits = str_after(field, 1);
	struct caller_text text = { 0 };
	uint64_t address;

	has_key &= field.len <= sizeof(text);
	if (has_key && put_cached(&log->code, text = text_before(str_end(field), field.len), &at))
		return at;
	if (!v8_take_address(&digits, &address)) {
		if (!take_relative(reading, digits, &address))
			return at;
		has_key = false;
	}

	struct code *code = v8_find_code(log, address);
	uint32_t native = code ? 0 : natives_frame(&log->natives, address);

	if (!code)
		return native ? put_varint(at, native) : at;
	frames->count = 0;
	tick_frames_push_code(frames, code, address - 1);

	char *end = stack_put_reversed(at, frames->items, frames->count);

	if (has_key)
		add_to_cache(&log->code, text, code, str_between(at, end));
	return end;
}

struct str v8_stack_of_tick(struct v8_log *log, struct str line, struct str fields,
			    uint64_t leaf_address, const struct tick_frames *inner)
{
	struct v8_callers *last = log->last_callers;
	struct reading reading;

	reading.log = log;
	reading.start = fields.data - (fields.len > 0);
	reading.leaf_address = leaf_address;
	reading.has_relative = reading.is_cut = false;
	reading.frames.catalog = inner->catalog;
	code_map_use_catalog(&log->code, inner->catalog);

	const char *start = reading.start, *line_end = str_end(fields);
	struct v8_caller shared =
		keep_shared_callers(last, str_between(start, line_end), inner->catalog);
	char *at = last->stack + shared.stack_bytes;
	size_t count = last->count;

	for (const char *end = line_end - shared.text_bytes; end > start;) {
		bool has_key = (size_t)(end - line.data) >= sizeof(struct caller_text);

		/* A key holds one whole field, so a hit shows that the guess was right. */
		if (likely(has_key && end - start >= USUAL_FIELD_BYTES &&
			   end[-USUAL_FIELD_BYTES] == ',' &&
			   put_cached(&log->code, text_before(end, USUAL_FIELD_BYTES), &at))) {
			end -= USUAL_FIELD_BYTES;
		} else {
			const char *comma = memrchr(start, ',', (size_t)(end - start));

			at = put_caller(&reading, str_between(comma, end), has_key, at);
			end = comma;
		}
		if (unlikely(at > last->stack + 2 * V8_MAX_STACK_BYTES))
			at = cut(&reading, at);
		last->items[count++ % V8_MAX_CALLERS] =
			(struct v8_caller){ (uint32_t)(line_end - end),
					    (uint32_t)(at - last->stack) };
	}
	at = stack_put_reversed(at, inner->items, inner->count);
	if (unlikely(at > last->stack + V8_MAX_FRAMES))
		at = cut(&reading, at);
	last->count = count > V8_MAX_CALLERS || reading.has_relative || reading.is_cut ? 0 : count;
	return str_between(last->stack, at);
}
