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

/* A library's range can start inside the library before it, so the one that ends first is right. */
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

bool natives_covers(const struct natives *natives, uint64_t address)
{
	return find_library(natives, address);
}

static struct symbol_query make_query(const struct origin *origin, struct wanted_name wanted)
{
	const struct library *library = wanted.library;

	return (struct symbol_query){
		.path = library->tried ? NULL : must_strdup(library->path),
		.recorded_ns = origin->recorded_ns,
		.mapped_bytes = library->end - library->start,
		.max_bytes = origin->context->max_symbol_bytes,
		.table = library->tried ? symbol_table_retain(library->symbols) : NULL,
		.offset = wanted.offset,
	};
}

void natives_make_queries(const struct natives *natives, struct symbol_query *queries)
{
	for (size_t i = 0; i < natives->wanted_count; i++)
		queries[i] = make_query(natives->known.origin, natives->wanted[i]);
}

static struct code *add_answer(struct natives *natives, struct library *library,
			       const struct symbol_query *query)
{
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

void natives_take_answers(struct natives *natives, const struct symbol_query *queries)
{
	/* The name that is needed now goes in last, so that the others cannot evict it. */
	while (--natives->wanted_count)
		add_answer(natives, natives->wanted[natives->wanted_count].library,
			   &queries[natives->wanted_count]);
	natives->waits_left--;
	/* Asking again for a name that cannot be read or kept would bring the same answer. */
	if (!add_answer(natives, natives->wanted[0].library, queries) && queries->function_bytes)
		natives->waits_left = 0;
}

static bool find_function(struct wanted_name *wanted)
{
	return wanted->library->symbols &&
	       symbol_table_find(wanted->library->symbols, &wanted->offset);
}

bool natives_prefetch(struct natives *natives, uint64_t address)
{
	struct library *library =
		code_map_find(&natives->known, address) ? NULL : find_library(natives, address);
	struct wanted_name wanted = { library, library ? address - library->start : 0 };

	if (!library || !find_function(&wanted))
		return true;
	for (size_t i = 0; i < natives->wanted_count; i++)
		if (natives->wanted[i].library == library &&
		    natives->wanted[i].offset == wanted.offset)
			return true;
	natives->wanted[natives->wanted_count++] = wanted;
	return natives->wanted_count < NATIVES_QUERIES_PER_WAIT;
}

static struct code *look_up(struct natives *natives, struct library *library, uint64_t address)
{
	const struct origin *origin = natives->known.origin;
	struct wanted_name wanted = { library, address - library->start };

	if (!origin->path || natives->wanted_count || !natives->waits_left ||
	    (library->tried && !find_function(&wanted)))
		return NULL;
	if (origin->context->live) {
		natives->wanted[natives->wanted_count++] = wanted;
		return NULL;
	}

	struct symbol_query query = make_query(origin, wanted);

	symbol_query_run(&query);

	struct code *code = add_answer(natives, library, &query);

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
	return library && !natives->wanted_count ? library_frame(library, catalog) : 0;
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
