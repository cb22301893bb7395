#include "lib/read/v8/natives.h"

#include <limits.h>

#include "lib/base/alloc.h"
#include "lib/read/v8/symbols.h"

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

static struct code *look_up(struct natives *natives, struct library *library, uint64_t address)
{
	struct origin *origin = natives->known.origin;
	struct buffer *name = &origin->context->event_buffer->scratch;
	struct symbol symbol;

	if (!library->tried)
		library->symbols =
			symbol_table_open(origin, library->path, library->end - library->start);
	library->tried = true;
	name->len = 0;
	if (!library->symbols ||
	    !symbol_table_find(library->symbols, address - library->start, &symbol, name))
		return NULL;
	return code_map_add(
		&natives->known, library->start + symbol.offset, symbol.size,
		(struct call_site){ .name = buffer_str(name), .file = str_of(library->path) }, 0);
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
	return code      ? function_frame(code->function, catalog)
	       : library ? library_frame(library, catalog)
			 : 0;
}

void natives_free(struct natives *natives)
{
	for (size_t i = 0; i < natives->count; i++) {
		symbol_table_close(natives->libraries[i].symbols);
		free(natives->libraries[i].path);
	}
	free(natives->libraries);
	origin_release(natives->known.origin, natives->reserved_bytes);
	code_map_free(&natives->known);
}
