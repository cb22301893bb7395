#include "lib/read/firefox/stacks.h"

#include "lib/base/alloc.h"

/* Of the processed format. Frames have flags from version 71, and functions from 75. */
#define RESOURCE_LIBRARY 1
#define FRAME_HAS_ADDRESS 2
#define FUNCTION_HAS_RESOURCE 4
#define FUNCTION_HAS_SOURCE 8
#define FUNCTION_HAS_LINE 16
#define FUNCTION_HAS_COLUMN 32

static void read_strings(struct stacks *stacks, const char *at)
{
	struct json_scanner scanner = document_scan_at(stacks->document, at);

	stacks->string_count = 0;
	JSON_EACH_ITEM(&scanner) {
		ARRAY_RESERVE(stacks->strings, stacks->string_capacity, stacks->string_count + 1);
		stacks->strings[stacks->string_count++] = (struct stacks_string){ scanner.at, 0 };
		json_skip(&scanner);
		document_progress(stacks->document, scanner.at);
	}
}

struct str stacks_string(const struct stacks *stacks, int64_t row)
{
	return document_text_at(stacks->document, (uint64_t)row < stacks->string_count
							  ? stacks->strings[row].at
							  : NULL);
}

uint32_t stacks_text(struct stacks *stacks, int64_t row)
{
	if ((uint64_t)row >= stacks->string_count)
		return 0;
	if (!stacks->strings[row].text)
		stacks->strings[row].text = catalog_add_text(
			origin_catalog(stacks->document->origin), stacks_string(stacks, row));
	return stacks->strings[row].text;
}

static void read_sources(struct stacks *stacks, const char *at)
{
	struct table table;

	stacks->sources.count = 0;
	for (table_open(&table, stacks->document, at, (const char *const[]){ "filename", NULL });
	     table_next(&table);)
		numbers_add(&stacks->sources, stacks_text(stacks, cell_index(&table, 0)));
}

static uint32_t cell_position(const struct table *table, int column)
{
	return (uint32_t)MAX(0, MIN(cell_index(table, column), UINT32_MAX));
}

static void read_libraries(struct stacks *stacks, const char *at)
{
	struct json_scanner scanner = document_scan_at(stacks->document, at);

	stacks->libraries.count = 0;
	JSON_EACH_ITEM(&scanner) {
		const char *name = NULL;

		document_find(stacks->document, &scanner, (const char *const[]){ "name", NULL },
			      &name);
		numbers_add(
			&stacks->libraries,
			catalog_add_text(origin_catalog(stacks->document->origin),
					 str_last_part(document_text_at(stacks->document, name))));
	}
}

/* Gives each resource its library's name, or 0 if it is not a library. */
static void read_resources(struct stacks *stacks, const char *at, struct numbers *resources)
{
	enum {
		LIBRARY,
		NAME,
		TYPE
	};
	struct table table;

	for (table_open(&table, stacks->document, at,
			(const char *const[]){ "lib", "name", "type", NULL });
	     table_next(&table);) {
		uint32_t library = numbers_get(&stacks->libraries, cell_index(&table, LIBRARY));

		if (!library && cell_index(&table, TYPE) == RESOURCE_LIBRARY)
			library = stacks_text(stacks, cell_index(&table, NAME));
		numbers_add(resources, library);
	}
}

/* In a table with flags, a cell whose flag is not set holds 0 in place of null. */
static void clear_unless_flagged(struct table *table, int flags_column, int column, int64_t flag)
{
	if (table->has_column[flags_column] && !(cell_index(table, flags_column) & flag))
		table->cells[column] = (struct cell){ 0 };
}

struct functions {
	struct numbers frames, libraries;
};

static void read_functions(struct stacks *stacks, const char *const *parts,
			   struct functions *functions)
{
	enum {
		NAME,
		FILE_NAME,
		SOURCE,
		LINE,
		COLUMN,
		RESOURCE,
		FLAGS
	};
	static const char *const columns[] = { "name",         "fileName", "source", "lineNumber",
					       "columnNumber", "resource", "flags",  NULL };
	struct catalog *catalog = origin_catalog(stacks->document->origin);
	struct numbers resources = { 0 };
	struct table table;

	read_resources(stacks, parts[PART_RESOURCES], &resources);
	for (table_open(&table, stacks->document, parts[PART_FUNCTIONS], columns);
	     table_next(&table);) {
		clear_unless_flagged(&table, FLAGS, RESOURCE, FUNCTION_HAS_RESOURCE);
		clear_unless_flagged(&table, FLAGS, SOURCE, FUNCTION_HAS_SOURCE);
		clear_unless_flagged(&table, FLAGS, LINE, FUNCTION_HAS_LINE);
		clear_unless_flagged(&table, FLAGS, COLUMN, FUNCTION_HAS_COLUMN);

		struct frame frame = { .name = stacks_text(stacks, cell_index(&table, NAME)),
				       .line = cell_position(&table, LINE),
				       .column = cell_position(&table, COLUMN) };

		frame.file = table.has_column[SOURCE]
				     ? numbers_get(&stacks->sources, cell_index(&table, SOURCE))
				     : stacks_text(stacks, cell_index(&table, FILE_NAME));
		numbers_add(&functions->frames, frame.name || frame.file
							? catalog_add_frame(catalog, frame)
							: label_frame(catalog, ""));
		numbers_add(&functions->libraries,
			    numbers_get(&resources, cell_index(&table, RESOURCE)));
	}
	free(resources.items);
}

static void read_frames(struct stacks *stacks, const char *const *parts,
			const struct locations *locations, struct numbers *frames)
{
	enum {
		LOCATION,
		FUNCTION,
		LIBRARY,
		FLAGS
	};
	struct catalog *catalog = origin_catalog(stacks->document->origin);
	struct functions functions = { 0 };
	struct table table;

	read_functions(stacks, parts, &functions);
	for (table_open(&table, stacks->document, parts[PART_FRAMES],
			(const char *const[]){ "location", "func", "lib", "flags", NULL });
	     table_next(&table);) {
		clear_unless_flagged(&table, FLAGS, LIBRARY, FRAME_HAS_ADDRESS);

		int64_t function = cell_index(&table, FUNCTION);
		uint32_t library = numbers_get(&stacks->libraries, cell_index(&table, LIBRARY));

		numbers_add(frames,
			    table.cells[LOCATION].at
				    ? location_frame(
					      catalog, locations,
					      stacks_string(stacks, cell_index(&table, LOCATION)))
				    : frame_in_library(catalog,
						       numbers_get(&functions.frames, function),
						       library ? library
							       : numbers_get(&functions.libraries,
									     function)));
	}
	free(functions.frames.items);
	free(functions.libraries.items);
}

void stacks_read(struct stacks *stacks, const char *const *parts, const struct locations *locations)
{
	enum {
		FRAME,
		PREFIX,
		PREFIX_OFFSET
	};
	struct numbers frames = { 0 };
	struct table table;

	if (parts[PART_STRING_TABLE] || parts[PART_STRING_ARRAY])
		read_strings(
			stacks,
			parts[parts[PART_STRING_ARRAY] ? PART_STRING_ARRAY : PART_STRING_TABLE]);
	if (parts[PART_SOURCES])
		read_sources(stacks, parts[PART_SOURCES]);
	if (parts[PART_LIBRARIES])
		read_libraries(stacks, parts[PART_LIBRARIES]);
	if (!parts[PART_STACKS])
		return;
	read_frames(stacks, parts, locations, &frames);
	stacks->frames.count = stacks->callers.count = 0;
	for (table_open(&table, stacks->document, parts[PART_STACKS],
			(const char *const[]){ "frame", "prefix", "prefixOffset", NULL });
	     table_next(&table);) {
		int64_t row = (int64_t)stacks->frames.count,
			offset = cell_index(&table, PREFIX_OFFSET);
		int64_t caller = offset > 0 ? row - offset : cell_index(&table, PREFIX);

		numbers_add(&stacks->frames, numbers_get(&frames, cell_index(&table, FRAME)));
		numbers_add(&stacks->callers,
			    caller >= 0 && caller < UINT32_MAX ? (uint32_t)caller + 1 : 0);
	}
	free(frames.items);
}

size_t stacks_walk(const struct stacks *stacks, int64_t row, uint32_t *frames, bool *has_more)
{
	struct origin *origin = stacks->document->origin;
	size_t count = 0;
	bool is_known = true;

	do {
		uint32_t frame = numbers_get(&stacks->frames, row);

		is_known &= frame != 0;
		frames[count++] = frame ? frame : label_frame(origin_catalog(origin), "(unknown)");
		row = (int64_t)numbers_get(&stacks->callers, row) - 1;
	} while (row >= 0 && count < STACK_MAX_DEPTH - 1);
	origin->counts->reasons[REASON_UNKNOWN_NODE] += !is_known;
	*has_more = row >= 0;
	return count;
}

void stacks_get(const struct stacks *stacks, int64_t row, struct buffer *stack)
{
	uint32_t frames[STACK_MAX_DEPTH];
	bool has_more;
	size_t count = stacks_walk(stacks, row, frames, &has_more);

	stack_set_folded(stacks->document->origin, stack, frames, count, has_more);
}

void stacks_free(struct stacks *stacks)
{
	free(stacks->strings);
	free(stacks->sources.items);
	free(stacks->libraries.items);
	free(stacks->frames.items);
	free(stacks->callers.items);
}
