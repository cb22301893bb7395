#include "lib/read/firefox/location.h"

#include <inttypes.h>

#include "lib/base/alloc.h"

#define FIRST_VERSION_WITHOUT_ENTRY_PREFIX 14
#define FIRST_VERSION_WITH_SOURCE_SUFFIX 32

static int by_start(const void *a, const void *b)
{
	int64_t first = ((const struct library *)a)->start,
		second = ((const struct library *)b)->start;

	return ASCENDING(first, second);
}

void locations_read_libraries(struct locations *locations, struct document *document,
			      const char *at)
{
	enum {
		START,
		END,
		OFFSET,
		NAME,
		COUNT
	};
	struct json_scanner scanner = document_scan_at(document, at);

	JSON_EACH_ITEM(&scanner) {
		const char *found[COUNT] = { 0 };

		document_find(document, &scanner,
			      (const char *const[]){ "start", "end", "offset", "name", NULL },
			      found);

		struct str name = document_text_at(document, found[NAME]);

		ARRAY_RESERVE(locations->libraries, locations->capacity, locations->count + 1);
		locations->libraries[locations->count++] = (struct library){
			document_integer_at(document, found[START], 0),
			document_integer_at(document, found[END], 0),
			document_integer_at(document, found[OFFSET], 0),
			catalog_add_text(origin_catalog(document->origin), str_last_part(name)),
		};
	}
	if (locations->count)
		qsort(locations->libraries, locations->count, sizeof(struct library), by_start);
}

static int compare_address(const void *address, const void *entry)
{
	const struct library *library = entry;

	return (*(const int64_t *)address >= library->end) -
	       (*(const int64_t *)address < library->start);
}

static bool read_address(struct str text, uint64_t *address)
{
	if (!str_starts_with(text, "0x") || text.len < 3 || text.len > 18)
		return false;
	*address = 0;
	for (size_t i = 2; i < text.len; i++) {
		if (hex_digit(text.data[i]) < 0)
			return false;
		*address = *address << 4 | (uint64_t)hex_digit(text.data[i]);
	}
	return true;
}

/* Unlike an address, "libxul.so+0x1f3" is the same in every process and run. */
static uint32_t offset_frame(struct catalog *catalog, uint32_t library, uint64_t offset)
{
	char *name =
		must_format("%.*s+0x%" PRIx64, STR_ARG(catalog_text(catalog, library)), offset);
	struct frame frame = { .name = catalog_add_text(catalog, str_of(name)), .file = library };

	free(name);
	return catalog_add_frame(catalog, frame);
}

static uint32_t address_frame(struct catalog *catalog, const struct locations *locations,
			      struct str text)
{
	uint64_t address;

	if (!locations->count || !read_address(text, &address))
		return 0;

	const struct library *library = bsearch(&address, locations->libraries, locations->count,
						sizeof(*library), compare_address);

	if (!library || !library->name)
		return 0;
	return offset_frame(catalog, library->name,
			    address - (uint64_t)library->start + (uint64_t)library->offset);
}

uint32_t frame_in_library(struct catalog *catalog, uint32_t frame, uint32_t library)
{
	if (!frame || !library)
		return frame;

	struct frame function = catalog_frame(catalog, frame);
	uint64_t offset;

	if (read_address(catalog_text(catalog, function.name), &offset))
		return offset_frame(catalog, library, offset);
	function.file = function.file ? function.file : library;
	return catalog_add_frame(catalog, function);
}

/* Removes `separator` and the digits after it from the end of `text`. */
static bool take_last_number(struct str *text, char separator, uint32_t *number)
{
	const char *digits = str_end(*text);
	int64_t value;

	while (digits > text->data && is_digit(digits[-1]))
		digits--;
	if (digits == text->data || digits[-1] != separator ||
	    !decimal_to_integer(str_between(digits, str_end(*text)), &value) || value > UINT32_MAX)
		return false;
	*number = (uint32_t)value;
	*text = str_between(text->data, digits - 1);
	return true;
}

/* Parses "url:line" or "url:line:column". In "a -> b", the URL is b. */
static bool read_url_and_line(struct str text, struct call_site *site)
{
	uint32_t last, before;

	if (!take_last_number(&text, ':', &last))
		return false;

	bool has_column = take_last_number(&text, ':', &before);

	for (const char *arrow; (arrow = memmem(text.data, text.len, " -> ", 4));)
		text = str_between(arrow + 4, str_end(text));
	site->file = text;
	site->line = has_column ? before : last;
	site->column = has_column ? last : 0;
	return true;
}

static const char *find_last(struct str text, struct str part)
{
	const char *last = NULL;

	for (const char *at; (at = memmem(text.data, text.len, part.data, part.len)); last = at)
		text = str_between(at + 1, str_end(text));
	return last;
}

/* Parses "f (in lib)", optionally followed by " + 12" or " (file:3)". */
static bool read_native(struct str text, struct call_site *site)
{
	const char *in = find_last(text, STR(" (in "));
	const char *close = in ? memchr(in, ')', (size_t)(str_end(text) - in)) : NULL;
	struct str rest = close ? str_between(close + 1, str_end(text)) : STR("");

	if (!close || (rest.len && !str_starts_with(rest, " + ") && !str_starts_with(rest, " (")))
		return false;
	site->name = str_between(text.data, in);
	site->file = str_between(in + 5, close);
	return true;
}

/* "f (url:3:9)" */
static bool read_script(struct str text, struct call_site *site)
{
	if (!str_ends_with(text, ")"))
		return false;
	for (size_t open = text.len - 1; open > 0; open--) {
		if (text.data[open] == '(' && text.data[open - 1] == ' ' &&
		    read_url_and_line(str_between(text.data + open + 1, str_end(text) - 1), site)) {
			site->name = (struct str){ text.data, open - 1 };
			return true;
		}
	}
	return false;
}

uint32_t location_frame(struct catalog *catalog, const struct locations *locations, struct str text)
{
	uint32_t frame = address_frame(catalog, locations, text), source;

	if (frame)
		return frame;
	if (locations->version < FIRST_VERSION_WITHOUT_ENTRY_PREFIX &&
	    str_starts_with(text, "AutoEntryScript "))
		text = str_after(text, strlen("AutoEntryScript "));

	struct call_site site = { .name = text, .file = STR("") };
	struct str bare = { text.data, text.len - 1 };

	if (locations->version < FIRST_VERSION_WITH_SOURCE_SUFFIX || !str_ends_with(text, "]") ||
	    !take_last_number(&bare, '[', &source))
		bare = text;
	if (read_native(text, &site) || read_script(bare, &site) || !read_url_and_line(bare, &site))
		return call_site_frame(catalog, site);

	char *name = must_format("(root scope) %.*s", STR_ARG(site.file));

	site.name = str_of(name);
	frame = call_site_frame(catalog, site);
	free(name);
	return frame;
}
