/* The records that fill the code map. */
#include "lib/read/v8/code_records.h"
#include "lib/base/utf8.h"

#define MAX_MARKER_BYTES 8
#define MAX_SPACED_URLS 1024
#define MAX_INLINED_FUNCTIONS 1024
/* From V8 9 a function's name is written as it is, commas and all. */
#define FIRST_MAJOR_WITH_RAW_NAMES 9

struct creation {
	struct str type, text;
	uint64_t start, sfi;
	int64_t size;
	bool is_function, quoted, complete;
};

static bool is_function_type(struct str type)
{
	static const char *const types[] = { "JS",     "LazyCompile", "Function",
					     "Script", "Eval",        "InterpretedFunction" };

	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (str_is(type, types[i]))
			return true;
	return false;
}

/* Takes ",0xSFI,marker" off the end. It is parsed backwards, because the name before it may hold
 * any character. */
static bool take_tail(struct str *text, uint64_t *sfi)
{
	const char *marker = memrchr(text->data, ',', text->len);
	const char *comma = marker ? memrchr(text->data, ',', (size_t)(marker - text->data)) : NULL;
	struct str field = comma ? str_between(comma + 1, marker) : STR("");

	if (!v8_next_is_hex(field) || str_end(*text) - marker > MAX_MARKER_BYTES ||
	    !v8_take_address(&field, sfi))
		return false;
	*text = str_between(text->data, comma);
	return true;
}

/* Versions differ in the numbers before the address, which is the first field in hexadecimal. */
static bool parse_creation(struct str fields, struct creation *creation)
{
	int64_t unused;

	*creation = (struct creation){ .type = v8_take_field(&fields) };
	while (v8_take_integer(&fields, &unused))
		;
	if (!v8_take_address(&fields, &creation->start) ||
	    !v8_take_integer(&fields, &creation->size) || creation->size < 0 ||
	    creation->size > UINT32_MAX)
		return false;
	creation->is_function = is_function_type(creation->type);
	creation->complete = !creation->is_function || take_tail(&fields, &creation->sfi);
	creation->quoted = str_starts_with(fields, "\"");
	creation->text = str_after(fields, creation->quoted);
	if (creation->quoted && str_ends_with(creation->text, "\"")) {
		creation->text.len--;
		creation->complete = true;
	}
	return true;
}

bool v8_code_creation_is_open(struct str fields)
{
	struct creation creation;

	return parse_creation(fields, &creation) && !creation.complete;
}

/* Takes ":123" off the end. */
static bool take_position_number(struct str *text, uint32_t *number)
{
	const char *colon = memrchr(text->data, ':', text->len);
	int64_t value;

	if (!colon || !decimal_to_integer(str_between(colon + 1, str_end(*text)), &value) ||
	    value < 0 || value > UINT32_MAX)
		return false;
	*number = (uint32_t)value;
	*text = str_between(text->data, colon);
	return true;
}

static bool starts_like_url(struct str text)
{
	static const char *const starts[] = { "/", "file:", "node:", "http:", "https:", "native " };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (str_starts_with(text, starts[i]))
			return true;
	return text.len > 2 && text.data[1] == ':' && text.data[2] == '\\';
}

/* In "NAME URL" both may hold spaces. Returns the one between them, or NULL. */
static const char *find_split(const struct v8_log *log, struct str text)
{
	const char *last = NULL, *before_url = NULL;

	for (const char *space = text.data;
	     (space = memchr(space, ' ', (size_t)(str_end(text) - space))); space++) {
		struct str rest = str_between(space + 1, str_end(text));

		if (log->spaced_urls.count && rest.len < 4 * KiB &&
		    map_get(&log->spaced_urls, hash_str(rest, 0)))
			return space;
		if (starts_like_url(rest))
			before_url = space;
		last = space;
	}
	return before_url ? before_url : str_starts_with(text, " ") ? text.data : last;
}

static void remember_url(struct v8_log *log, struct str url)
{
	if (memchr(url.data, ' ', url.len) && log->spaced_urls.count < MAX_SPACED_URLS &&
	    !map_get(&log->spaced_urls, hash_str(url, 0)) &&
	    origin_reserve(log->origin, V8_BYTES_PER_URL))
		map_set(&log->spaced_urls, hash_str(url, 0), 1);
}

static struct call_site site_of_function(struct v8_log *log, const struct creation *creation,
					 struct buffer *text)
{
	struct str name = creation->text, url = STR("");
	struct call_site site = { 0 };

	if (take_position_number(&name, &site.line)) {
		uint32_t last = site.line;

		if (take_position_number(&name, &site.line))
			site.column = last;

		const char *space = find_split(log, name);

		url = space ? str_between(space + 1, str_end(name)) : name;
		name.len = space ? (size_t)(space - name.data) : 0;
		/* A script's top level comes first and has no name, so its URL is certain. */
		if (!name.len)
			remember_url(log, url);
	}
	if (creation->quoted || !log->major || log->major >= FIRST_MAJOR_WITH_RAW_NAMES)
		utf8_append_repaired(text, name);
	else
		v8_append_unescaped(text, name);
	site.name.len = text->len;
	v8_append_path(text, url, creation->quoted);
	site.name.data = buffer_str(text).data;
	site.file = str_after(buffer_str(text), site.name.len);
	return site;
}

static unsigned flags_of(const struct creation *creation)
{
	if (str_is(creation->type, "BytecodeHandler"))
		return CODE_BUILTIN | CODE_HIDDEN;
	if (str_is(creation->type, "Builtin"))
		return CODE_BUILTIN |
		       (memmem(creation->text.data, creation->text.len, "Baseline", 8) ? CODE_HIDDEN
										       : 0);
	return creation->sfi ? CODE_JAVASCRIPT : 0;
}

bool v8_read_code_creation(struct v8_log *log, struct str fields)
{
	struct buffer *text = &log->origin->context->event_buffer->scratch;
	struct creation creation;
	struct call_site site;

	if (!parse_creation(fields, &creation))
		return false;

	unsigned flags = flags_of(&creation);

	text->len = 0;
	if (creation.is_function) {
		site = site_of_function(log, &creation, text);
	} else {
		/* A builtin's name is clear without its kind; that of a stub or a regular
		 * expression is not. */
		if (!str_is(creation.type, "Builtin")) {
			utf8_append_repaired(text, creation.type);
			buffer_append_str(text, STR(": "));
		}
		v8_append_unescaped(text, creation.text);
		site = (struct call_site){ .name = buffer_str(text), .file = STR("(V8)") };
	}
	if (flags & CODE_BUILTIN) {
		/* It may move the place where their copy is taken to be. */
		code_map_forget_callers(&log->code);
		log->builtins_start = log->builtins_end ? MIN(log->builtins_start, creation.start)
							: creation.start;
		log->builtins_end =
			MAX(log->builtins_end, creation.start + (uint64_t)creation.size);
	}
	log->code.clock++;

	struct code *code = code_map_add(&log->code, creation.start, (uint32_t)creation.size, site,
					 creation.sfi);

	if (code)
		code->flags = flags & 0xf;
	return true;
}

/* The source itself is never looked at. */
bool v8_read_script_source(struct v8_log *log, struct str fields)
{
	v8_take_field(&fields);
	remember_url(log, v8_take_field(&fields));
	return true;
}

/* Takes a letter and the number after it, if that letter is next. */
ALWAYS_INLINE bool take_tagged(struct str *text, char letter, uint64_t *number)
{
	if (!text->len || *text->data != letter)
		return false;

	const char *end = decimal_take_digits(text->data + 1, number);

	*text = str_between(MIN(end, str_end(*text)), str_end(*text));
	return true;
}

/* After an entry's first number: its script offset, and then 1 + its inlined call, or 0. */
ALWAYS_INLINE uint32_t take_call(struct str *text)
{
	uint64_t number;

	take_tagged(text, 'O', &number);
	return take_tagged(text, 'I', &number) && number < UINT32_MAX ? (uint32_t)number + 1 : 0;
}

/* Neighbours in one call are one range. */
static void read_ranges(struct str positions, uint32_t call_count, struct buffer *ranges)
{
	uint32_t previous = 0;

	ranges->len = 0;
	for (uint64_t offset; take_tagged(&positions, 'C', &offset);) {
		uint32_t call = take_call(&positions);
		struct inlined_range range = { (uint32_t)offset, call <= call_count ? call : 0 };

		if (call != previous)
			buffer_append(ranges, &range, sizeof(range));
		previous = call;
	}
}

static void read_calls(const struct v8_log *log, struct str calls, struct str functions,
		       struct inlining *inlining)
{
	struct function *known[MAX_INLINED_FUNCTIONS];
	size_t known_count = 0;

	while (str_starts_with(functions, "S") && known_count < COUNT_OF(known)) {
		const char *next = memchr(functions.data + 1, 'S', functions.len - 1);
		struct str field =
			str_between(functions.data + 1, next ? next : str_end(functions));
		uint64_t sfi;

		functions = str_between(str_end(field), str_end(functions));
		known[known_count++] =
			v8_take_address(&field, &sfi) ? code_map_function(&log->code, sfi) : NULL;
	}
	for (uint32_t i = 0; i < inlining->call_count; i++) {
		uint64_t index = UINT64_MAX;

		take_tagged(&calls, 'F', &index);

		uint32_t caller = take_call(&calls);

		inlining->calls[i] =
			(struct inlined_call){ index < known_count ? known[index] : NULL,
					       caller <= i ? caller : 0 };
		if (inlining->calls[i].function)
			inlining->calls[i].function->references++;
	}
}

bool v8_read_source_info(struct v8_log *log, struct str fields)
{
	uint64_t start;
	uint32_t call_count = 0;

	if (!v8_take_address(&fields, &start))
		return false;
	for (int i = 0; i < 3; i++)
		v8_take_field(&fields);

	struct str positions = v8_take_field(&fields), calls = v8_take_field(&fields);

	for (size_t i = 0; i < calls.len; i++)
		call_count += calls.data[i] == 'F';
	if (!call_count)
		return true;

	struct buffer *ranges = &log->origin->context->event_buffer->scratch;

	read_ranges(positions, call_count, ranges);

	struct inlining *inlining = code_map_add_inlining(
		&log->code, start, (uint32_t)(ranges->len / sizeof(struct inlined_range)),
		call_count);

	if (inlining) {
		memcpy(inlining->ranges, buffer_str(ranges).data, ranges->len);
		read_calls(log, calls, fields, inlining);
	}
	return true;
}
