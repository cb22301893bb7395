/* A map's members may come in any order, so it is walked once to find them. Each is then read for
 * all lookups together. */
#include "lib/sourcemap/map_reader.h"

#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/sourcemap/function_header.h"
#include "lib/sourcemap/json_stream.h"
#include "lib/sourcemap/mappings.h"

#define MAX_NAME_BYTES 256
#define NOT_THE_SCRIPTS "it was made for another version of the script"

enum member {
	VERSION,
	FILE_NAME,
	DEBUG_ID,
	SOURCE_ROOT,
	SOURCES,
	CONTENTS,
	NAMES,
	MAPPINGS,
	SECTIONS,
	MEMBER_COUNT
};

static const char *const member_keys[MEMBER_COUNT + 1] = {
	"version",        "file",  "debugId",  "sourceRoot", "sources",
	"sourcesContent", "names", "mappings", "sections"
};

struct reading {
	struct map_reader *reader;
	struct byte_stream stream, script;
	struct script_fit fit;
	uint64_t members[MEMBER_COUNT]; /* their offsets; 0 if absent */
	struct buffer text;
};

/* An array of the map, which is read forward only. */
struct array {
	struct byte_stream stream;
	uint32_t index; /* of the item that is next */
	bool has_item;
};

static struct array array_open(const struct reading *reading, enum member member)
{
	struct array array = { .stream.range = reading->reader->map };

	byte_stream_seek(&array.stream, reading->members[member]);
	array.has_item = reading->members[member] && json_stream_enter(&array.stream, '[', ']');
	return array;
}

/* Call it after taking an item. */
static void array_next(struct array *array)
{
	array->has_item = json_stream_continue(&array->stream, ']');
	array->index++;
}

/* False unless that item is a string. */
static bool array_seek(struct array *array, uint32_t index)
{
	for (; array->has_item && array->index < index; array_next(array))
		json_stream_skip(&array->stream);
	return array->has_item && json_stream_peek(&array->stream) == '"';
}

static void array_close(struct reading *reading, struct array *array)
{
	if (array->stream.problem)
		byte_stream_fail(&reading->stream, array->stream.problem);
	byte_stream_free(&array->stream);
}

/* Valid until the next text is read. */
static struct str text_of(struct reading *reading, enum member member)
{
	reading->text.len = 0;
	if (reading->members[member]) {
		byte_stream_seek(&reading->stream, reading->members[member]);
		json_stream_text(&reading->stream, &reading->text);
	}
	return buffer_str(&reading->text);
}

static void set_name(struct lookup *lookup, struct str accessor, struct str name)
{
	if (name.len > MAX_NAME_BYTES || !utf8_is_valid(name))
		return;
	free(lookup->original_name);
	lookup->original_name = accessor.len
					? must_format("%.*s %.*s", STR_ARG(accessor), STR_ARG(name))
					: must_format("%.*s", STR_ARG(name));
}

static int by_name_index(const void *a, const void *b)
{
	return ASCENDING((*(struct lookup *const *)a)->name_index,
			 (*(struct lookup *const *)b)->name_index);
}

static int by_original(const void *a, const void *b)
{
	const struct mapping *left = &(*(struct lookup *const *)a)->mapping,
			     *right = &(*(struct lookup *const *)b)->mapping;

	return left->source != right->source ? ASCENDING(left->source, right->source)
					     : ASCENDING(left->original, right->original);
}

static void read_names(struct reading *reading, struct lookup **mapped, size_t count)
{
	struct array names = array_open(reading, NAMES);

	qsort(mapped, count, sizeof(struct lookup *), by_name_index);
	for (size_t i = 0; i < count && mapped[i]->name_index != NO_INDEX; i++) {
		if (mapped[i]->name_index >= names.index) {
			if (!array_seek(&names, mapped[i]->name_index))
				break;
			json_stream_text(&names.stream, &reading->text);
			array_next(&names);
		}

		struct str name = buffer_str(&reading->text), old = str_of(mapped[i]->name);
		bool is_accessor = str_starts_with(old, "get ") || str_starts_with(old, "set ");

		if (name.len && !str_is(name, "constructor"))
			set_name(mapped[i], (struct str){ old.data, is_accessor ? 3 : 0 }, name);
	}
	array_close(reading, &names);
}

/* The source's text outranks `names`. Returns whether the cursor has come to its end. */
static bool read_headers(struct text_cursor cursor, struct lookup **mapped, size_t count)
{
	struct tokens *tokens = tokens_new(cursor);
	struct function_header header;

	for (size_t i = 0; i < count; i++) {
		struct lookup *lookup = mapped[i];

		if (!lookup_has_header(lookup))
			continue;
		lookup->is_confirmed =
			lookup->is_async_body
				? function_header_find_async(tokens, lookup->mapping.original,
							     &header)
				: function_header_find(
					  tokens, lookup->mapping.original,
					  lookup->mapping.generated != lookup->position, &header);
		lookup->is_contradicted = !lookup->is_confirmed;
		if (lookup->is_confirmed)
			lookup->line = header.line + 1;
		if (lookup->is_confirmed && header.knows_name)
			set_name(lookup, header.accessor, header.name);
	}

	bool has_ended = tokens->cursor.byte == BYTE_STREAM_END;

	free(tokens);
	return has_ended;
}

/* Returns the name to show, or NULL if the map has no such source. */
static char *take_source(struct reading *reading, struct array *sources, uint32_t index,
			 struct file_range *text)
{
	struct buffer entry = { 0 }, path = { 0 };

	if (!array_seek(sources, index))
		return NULL;
	json_stream_text(&sources->stream, &entry);
	array_next(sources);

	struct str source = buffer_str(&entry);

	if (!str_starts_with(source, "/") && !memmem(source.data, source.len, "://", 3))
		buffer_append_str(&path, text_of(reading, SOURCE_ROOT));
	if (path.len && !str_ends_with(buffer_str(&path), "/"))
		buffer_append_str(&path, STR("/"));
	buffer_append_str(&path, source);

	char *shown =
		source.len ? reading->reader->find_source(reading->reader, buffer_str(&path), text)
			   : NULL;

	buffer_free(&entry);
	buffer_free(&path);
	return shown;
}

/* For the lookups that one source has. */
static void read_source(struct reading *reading, struct array *sources, struct array *contents,
			struct lookup **mapped, size_t count)
{
	uint32_t index = mapped[0]->mapping.source;
	bool has_content = array_seek(contents, index);
	struct byte_stream on_disk = { .range.fd = -1 };
	char *file = take_source(reading, sources, index, has_content ? NULL : &on_disk.range);

	for (size_t i = 0; file && i < count; i++) {
		mapped[i]->file = must_strdup(file);
		mapped[i]->line = text_line(mapped[i]->mapping.original) + 1;
	}
	if (file && has_content) {
		byte_stream_take(&contents->stream);
		if (!read_headers(text_cursor_open(&contents->stream, true), mapped, count))
			json_stream_end_string(&contents->stream);
		array_next(contents);
	} else if (on_disk.range.fd >= 0) {
		read_headers(text_cursor_open(&on_disk, false), mapped, count);
		close(on_disk.range.fd);
	}
	byte_stream_free(&on_disk);
	free(file);
}

static void read_sources(struct reading *reading, struct lookup **mapped, size_t count)
{
	struct array sources = array_open(reading, SOURCES),
		     contents = array_open(reading, CONTENTS);

	qsort(mapped, count, sizeof(struct lookup *), by_original);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && mapped[end]->mapping.source == mapped[first]->mapping.source)
			end++;
		read_source(reading, &sources, &contents, mapped + first, end - first);
	}
	array_close(reading, &sources);
	array_close(reading, &contents);
}

/* A bundle's top level is no one source's. */
static void map_top_level(struct reading *reading, struct lookup *lookup)
{
	struct array sources = array_open(reading, SOURCES);
	char *file = take_source(reading, &sources, 0, NULL);

	if (sources.has_item)
		free(file);
	else
		lookup->file = file;
	lookup->line = 1;
	array_close(reading, &sources);
}

/* For a map that is no index map, and whose members have been found. */
static void read_plain_map(struct reading *reading, text_position start, struct lookups lookups)
{
	if (!reading->members[MAPPINGS] || !reading->members[SOURCES]) {
		byte_stream_fail(&reading->stream, "it lacks \"mappings\" or \"sources\"");
		return;
	}

	struct lookup **mapped = must_alloc((lookups.count + 1) * sizeof(struct lookup *));
	size_t count = 0;

	byte_stream_seek(&reading->stream, reading->members[MAPPINGS]);
	mappings_read(&reading->stream, start, lookups,
		      reading->fit.cursor.stream ? &reading->fit : NULL);
	EACH_LOOKUP(lookup, lookups)
	if (lookup->has_mapping && !reading->stream.problem)
		mapped[count++] = lookup;
	read_names(reading, mapped, count);
	read_sources(reading, mapped, count);
	free(mapped);
}

static void find_members(struct reading *reading, uint64_t offset)
{
	memset(reading->members, 0, sizeof(reading->members));
	byte_stream_seek(&reading->stream, offset);
	json_stream_find(&reading->stream, member_keys, reading->members);
}

struct section {
	text_position start;
	uint64_t map_offset; /* 0 if it has none */
};

static struct section take_section(struct byte_stream *stream)
{
	uint64_t members[2] = { 0 }, parts[2] = { 0 };
	uint32_t numbers[2] = { 0 };

	json_stream_find(stream, (const char *const[]){ "offset", "map", NULL }, members);

	uint64_t end = byte_stream_offset(stream);

	if (!members[0])
		byte_stream_fail(stream, "a section has no \"offset\"");
	byte_stream_seek(stream, members[0]);
	json_stream_find(stream, (const char *const[]){ "line", "column", NULL }, parts);
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		byte_stream_seek(stream, parts[i]);
		numbers[i] = json_stream_count(stream);
	}
	byte_stream_seek(stream, end);
	return (struct section){ text_position_of(numbers[0], numbers[1]), members[1] };
}

/* Takes the lookups before `end` from `waiting`. */
static void read_section(struct reading *reading, struct section section, text_position end,
			 struct lookups *waiting)
{
	struct lookups own = { waiting->items, 0 };

	for (; waiting->count && waiting->items->position < end; waiting->count--, waiting->items++)
		own.count++;
	if (!own.count || !section.map_offset)
		return;
	find_members(reading, section.map_offset);
	read_plain_map(reading, section.start, own);
}

static void read_index_map(struct reading *reading, struct lookups lookups)
{
	struct array sections = array_open(reading, SECTIONS);
	struct section previous = { 0 };

	for (; sections.has_item; array_next(&sections)) {
		struct section section = take_section(&sections.stream);

		read_section(reading, previous, section.start, &lookups);
		previous = section;
	}
	read_section(reading, previous, UINT64_MAX, &lookups);
	array_close(reading, &sections);
}

/* Up to the first dot, since a later step of a build may add ".min" or a hash, or change ".js". */
static struct str stem_of(struct str path)
{
	struct str name = str_last_part(path);

	name = str_take_until(&name, '?');
	return str_take_until(&name, '.');
}

static const char *check_identity(struct reading *reading)
{
	const struct map_reader *reader = reading->reader;
	struct str text = text_of(reading, DEBUG_ID);

	if (text.len && reader->debug_id.len)
		return str_equal(text, reader->debug_id) ? NULL
							 : "its \"debugId\" is another script's";
	text = text_of(reading, FILE_NAME);
	/* An inline map goes with its script when that is renamed. */
	if (text.len && reader->map.fd != reader->script.fd &&
	    !str_equal(stem_of(text), stem_of(reader->script_name)))
		return "its \"file\" is another script";
	byte_stream_seek(&reading->stream, reading->members[VERSION]);
	return reading->members[VERSION] && json_stream_peek(&reading->stream) != '"' &&
			       json_stream_count(&reading->stream) != 3
		       ? "its \"version\" is not 3"
		       : NULL;
}

/* A map may start with a BOM, or with a line that keeps browsers from running it. */
static uint64_t skip_prefix(struct byte_stream *stream)
{
	if (byte_stream_peek(stream) == 0x1f)
		byte_stream_fail(stream, "it is compressed");
	if (byte_stream_peek(stream) == (uint8_t)*UTF8_BOM)
		byte_stream_seek(stream, strlen(UTF8_BOM));
	if (byte_stream_peek(stream) == ')')
		for (int byte = 0; byte != '\n' && byte != BYTE_STREAM_END;)
			byte = byte_stream_take(stream);
	return byte_stream_offset(stream);
}

static const char *read_map(struct reading *reading, struct lookups lookups)
{
	find_members(reading, skip_prefix(&reading->stream));

	const char *problem = reading->stream.problem ? NULL : check_identity(reading);

	if (problem || reading->stream.problem)
		return problem ? problem : reading->stream.problem;
	if (reading->members[SECTIONS]) {
		read_index_map(reading, lookups);
		return reading->stream.problem;
	}
	read_plain_map(reading, 0, lookups);
	if (lookups.count && lookup_is_top_level(lookups.items))
		map_top_level(reading, lookups.items);
	return reading->stream.problem;
}

/* A few may be odd, such as those of code that the script evaluates. */
static bool fits_profile(struct lookups lookups)
{
	size_t misplaced = 0;

	EACH_LOOKUP(lookup, lookups)
	misplaced += lookup->is_misplaced;
	return 4 * misplaced <= lookups.count;
}

/* A compiler adds functions that the source lacks, so with a script that the map fits, more of them
 * may be contradicted. */
static bool fits_sources(struct lookups lookups, bool has_script)
{
	size_t mapped = 0, confirmed = 0, contradicted = 0;

	EACH_LOOKUP(lookup, lookups)
	{
		mapped += lookup->has_mapping;
		confirmed += lookup->is_confirmed;
		contradicted += lookup->is_contradicted;
	}
	return has_script ? contradicted <= 2 + 2 * confirmed
			  : mapped && 2 * contradicted <= confirmed;
}

static void clear(struct lookup *lookup)
{
	free(lookup->file);
	free(lookup->original_name);
	*lookup = (struct lookup){ .position = lookup->position, .name = lookup->name };
}

const char *map_reader_run(struct map_reader *reader, struct lookups lookups)
{
	struct reading reading = { reader,
				   { .range = reader->map },
				   .script.range = reader->script };
	bool has_script = reader->script.end;

	if (has_script)
		script_check_functions(reader->script, lookups);
	if (has_script && !reader->is_proven)
		reading.fit.cursor = text_cursor_open(&reading.script, false);

	const char *problem = reader->is_proven || fits_profile(lookups)
				      ? read_map(&reading, lookups)
				      : "the script is not the one that was profiled";

	if (!problem && !reader->is_proven &&
	    !(script_fit_is_good(&reading.fit) && fits_sources(lookups, has_script)))
		problem = NOT_THE_SCRIPTS;
	EACH_LOOKUP(lookup, lookups)
	if (problem || lookup->is_contradicted || (lookup->is_async_body && !lookup->is_confirmed))
		clear(lookup);
	byte_stream_free(&reading.stream);
	byte_stream_free(&reading.script);
	buffer_free(&reading.text);
	return problem;
}

void lookups_clear(struct lookups lookups)
{
	EACH_LOOKUP(lookup, lookups)
	clear(lookup);
}
