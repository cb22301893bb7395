#include "lib/read/v8/natives.h"

#include <limits.h>

#include "lib/base/alloc.h"

void natives_init(struct natives *natives, struct origin *origin)
{
	*natives = (struct natives){ 0 };
	code_map_init(&natives->known, origin);
}

void natives_add_library(struct natives *natives, struct str path, uint64_t start, uint64_t end)
{
	size_t bytes = 2 * sizeof(struct library) + path.len;

	for (size_t i = 0; i < natives->count; i++) {
		if (natives->libraries[i].start == start &&
		    str_is(path, natives->libraries[i].path)) {
			natives->libraries[i].end = MAX(natives->libraries[i].end, end);
			return;
		}
	}
	if (natives->count == NATIVES_MAX_LIBRARIES || path.len > PATH_MAX ||
	    !origin_reserve(natives->known.origin, bytes)) {
		natives->known.origin->counts->reasons[REASON_CODE_FORGOTTEN]++;
		return;
	}
	natives->reserved_bytes += bytes;
	ARRAY_RESERVE(natives->libraries, natives->capacity, natives->count + 1);
	natives->libraries[natives->count++] = (struct library){
		.path = must_format("%.*s", STR_ARG(path)), .start = start, .end = end
	};
}

/* A range can reach back over its neighbour, so the one that ends first is the right one. */
static struct library *find_library(const struct natives *natives, uint64_t address)
{
	struct library *found = NULL;

	for (size_t i = 0; i < natives->count; i++) {
		struct library *library = &natives->libraries[i];

		if (address >= library->start && address < library->end &&
		    (!found || library->end < found->end))
			found = library;
	}
	return found;
}

void natives_make_query(const struct natives *natives, struct symbol_query *query)
{
	const struct origin *origin = natives->known.origin;
	const struct library *library = natives->waits_for;

	*query = (struct symbol_query){
		.path = library->tried ? NULL : must_strdup(library->path),
		.recorded_ns = origin->recorded_ns,
		.mapped_bytes = library->end - library->start,
		.max_bytes = origin->context->max_symbol_bytes,
		.table = library->tried ? symbol_table_retain(library->symbols) : NULL,
		.offset = natives->wanted_address - library->start,
	};
}

static struct code *add_answer(struct natives *natives, const struct symbol_query *query)
{
	struct library *library = natives->waits_for;

	natives->waits_for = NULL;
	if (!library->tried && query->table) {
		library->symbols = symbol_table_retain(query->table);
		natives->known.origin->context->symbol_bytes = symbol_tables_bytes();
	}
	library->tried = true;
	if (!query->name.len)
		return NULL;
	return code_map_add(&natives->known, library->start + query->function_offset,
			    query->function_bytes,
			    (struct call_site){ .name = buffer_str(&query->name),
						.file = str_of(library->path) },
			    0);
}

void natives_take_answer(struct natives *natives, const struct symbol_query *query)
{
	natives->queries_left--;
	/* Asking again for a name that cannot be read or kept would bring the same answer. */
	if (!add_answer(natives, query) && query->function_bytes)
		natives->queries_left = 0;
}

static struct code *look_up(struct natives *natives, struct library *library, uint64_t address)
{
	const struct origin *origin = natives->known.origin;
	struct symbol_query query;

	if (!origin->path || natives->waits_for || !natives->queries_left ||
	    (library->tried && (!library->symbols ||
				!symbol_table_covers(library->symbols, address - library->start))))
		return NULL;
	natives->waits_for = library;
	natives->wanted_address = address;
	if (origin->context->live)
		return NULL;
	natives_make_query(natives, &query);
	symbol_query_run(&query);

	struct code *code = add_answer(natives, &query);

	symbol_query_free(&query);
	return code;
}

static uint32_t library_frame(struct library *library, struct catalog *catalog)
{
	if (library->generation != catalog->generation) {
		char *name =
			must_format(*library->path == '[' ? "%s" : "[%s]", basename(library->path));

		library->frame = call_site_frame(
			catalog,
			(struct call_site){ .name = str_of(name), .file = str_of(library->path) });
		library->generation = catalog->generation;
		free(name);
	}
	return library->frame;
}

uint32_t natives_frame(struct natives *natives, uint64_t address)
{
	struct catalog *catalog = origin_catalog(natives->known.origin);
	struct code *code = code_map_find(&natives->known, address);
	struct library *library = code ? NULL : find_library(natives, address);

	natives->known.clock++;
	if (library)
		code = look_up(natives, library, address);
	if (code)
		return function_frame(code->function, catalog);
	return library && !natives->waits_for ? library_frame(library, catalog) : 0;
}

void natives_free(struct natives *natives)
{
	for (size_t i = 0; i < natives->count; i++) {
		symbol_table_release(natives->libraries[i].symbols);
		free(natives->libraries[i].path);
	}
	free(natives->libraries);
	natives->known.origin->context->symbol_bytes = symbol_tables_bytes();
	if (!natives->known.origin->context->live)
		symbol_tables_close_unused();
	origin_release(natives->known.origin, natives->reserved_bytes);
	code_map_free(&natives->known);
}
