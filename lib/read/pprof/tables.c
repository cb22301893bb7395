#include "lib/read/pprof/tables.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/read/call_tree.h"
#include "lib/read/demangle.h"

/* The kernel maps about this much of a file for each page that is touched. */
#define MAPPED_AROUND_BYTES (64 * KiB)
#define MAX_JUMPS 128
/* Ids may be this far ahead of their count and still be indexes. */
#define MAX_DENSE_LEAD 65536

struct pprof_numbers pprof_numbers_of(struct str message)
{
	struct pprof_numbers numbers = { 0 };

	for (struct wire wire = wire_of(message); wire.at < wire.end;) {
		struct wire_field field = wire_field(&wire);

		if ((field.tag & 7) == WIRE_VARINT && field.tag >> 3 < COUNT_OF(numbers.of))
			numbers.of[field.tag >> 3] = field.number;
	}
	return numbers;
}

static void set_id(struct pprof_ids *ids, uint64_t id, uint32_t value)
{
	if (id < ids->capacity || id < ids->count + MAX_DENSE_LEAD) {
		ARRAY_RESERVE(ids->dense, ids->capacity, id + 1);
		ids->dense[id] = value;
	} else {
		map_set(&ids->sparse, id, value);
	}
	ids->count++;
}

static uint32_t offset_of(const struct pprof_tables *tables, const char *at)
{
	return (uint32_t)(at - tables->document->text.data);
}

static struct str bytes_at(const struct pprof_tables *tables, uint32_t offset)
{
	struct wire wire = wire_of(str_after(tables->document->text, offset));

	return wire_bytes(&wire, wire_varint(&wire));
}

void pprof_add_string(struct pprof_tables *tables, const char *at)
{
	ARRAY_RESERVE(tables->strings, tables->string_capacity, tables->string_count + 1);
	tables->strings[tables->string_count++] = offset_of(tables, at);
}

/* Strings are read in any order, so the pages of a large table are released by a count of jumps. */
struct str pprof_string(struct pprof_tables *tables, uint64_t index)
{
	if (!index || index >= tables->string_count)
		return STR("");

	uint32_t offset = tables->strings[index];

	if (offset - tables->strings[0] > 2 * DOCUMENT_RESIDENT_BYTES) {
		tables->jumps +=
			offset / MAPPED_AROUND_BYTES != tables->last_string / MAPPED_AROUND_BYTES;
		tables->last_string = offset;
		if (tables->jumps == MAX_JUMPS) {
			document_release(tables->document, tables->document->released_at);
			tables->jumps = 0;
		}
	}
	return bytes_at(tables, offset);
}

/* As in pprof, a pattern must match the whole name. */
static struct pattern *compile(struct pprof_tables *tables, uint64_t string, const char *field)
{
	struct str text = pprof_string(tables, string);
	struct origin *origin = tables->document->origin;
	struct pattern *pattern = NULL;
	struct error error;

	if (!text.len)
		return NULL;

	char *whole = must_format("^(?:%.*s)$", STR_ARG(text));

	if (pattern_compile(str_of(whole), &pattern, &(size_t){ 0 }, &error)) {
		error_set(&error, 0, "%s is not a valid pattern, so no frames are dropped", field);
		origin->report(origin, (struct position){ 0 }, error.text);
		pattern = NULL;
	}
	free(whole);
	return pattern;
}

/* The patterns see a name without its parameters. */
static struct str without_parameters(struct str name)
{
	name = str_after(name, str_starts_with(name, "."));
	for (size_t i = 0; i < name.len; i++) {
		struct str before = { name.data, i }, rest = str_after(name, i);

		if (name.data[i] == '(' && !str_starts_with(rest, "(anonymous namespace)") &&
		    !(str_ends_with(before, "operator") && str_starts_with(rest, "()")))
			return before;
	}
	return name;
}

static bool matches(struct pprof_tables *tables, const struct pattern *pattern, struct str name)
{
	if (!pattern)
		return false;

	enum pattern_result result =
		pattern_find(pattern, &tables->matcher, without_parameters(name));

	tables->document->origin->counts->reasons[REASON_PATTERN_GAVE_UP] +=
		result == PATTERN_GAVE_UP;
	return result == PATTERN_YES;
}

static uint32_t add_frame(struct pprof_tables *tables, uint64_t line)
{
	return call_site_frame(origin_catalog(tables->document->origin),
			       (struct call_site){ .name = buffer_str(&tables->name),
						   .file = buffer_str(&tables->file),
						   .line = line > INT32_MAX ? 0 : (uint32_t)line });
}

/* A frame is a function, so it has the function's first line and not the line that was running. */
static void read_function(struct pprof_tables *tables, struct str message)
{
	struct pprof_numbers function = pprof_numbers_of(message);
	struct str name = pprof_string(tables, function.of[PPROF_FUNCTION_NAME]);

	tables->name.len = tables->file.len = 0;
	demangle_append(&tables->name,
			name.len ? name
				 : pprof_string(tables, function.of[PPROF_FUNCTION_SYSTEM_NAME]));
	utf8_append_repaired(&tables->file, pprof_string(tables, function.of[PPROF_FUNCTION_FILE]));
	name = buffer_str(&tables->name);
	if (!name.len)
		return;

	bool is_dropped =
		matches(tables, tables->drop, name) && !matches(tables, tables->keep, name);

	set_id(&tables->functions, function.of[PPROF_FUNCTION_ID],
	       add_frame(tables, function.of[PPROF_FUNCTION_START_LINE]) |
		       (is_dropped ? PPROF_FRAME_DROPPED : 0));
}

/* Names an address by its offset in its file, which is the same in every run. */
static uint32_t frame_of_address(struct pprof_tables *tables, struct pprof_numbers location)
{
	uint32_t offset = pprof_ids_get(&tables->mappings, location.of[PPROF_LOCATION_MAPPING]);
	struct pprof_numbers mapping =
		pprof_numbers_of(offset ? bytes_at(tables, offset) : STR(""));
	uint64_t address = location.of[PPROF_LOCATION_ADDRESS];

	tables->name.len = tables->file.len = 0;
	utf8_append_repaired(&tables->file, pprof_string(tables, mapping.of[PPROF_MAPPING_FILE]));
	if (tables->file.len) {
		address += mapping.of[PPROF_MAPPING_OFFSET] - mapping.of[PPROF_MAPPING_START];
		buffer_format(&tables->name, "%.*s+",
			      STR_ARG(str_last_part(buffer_str(&tables->file))));
	}
	buffer_format(&tables->name, "0x%" PRIx64, address);
	return add_frame(tables, 0);
}

static void push_frame(struct pprof_tables *tables, uint32_t frame)
{
	ARRAY_RESERVE(tables->frames, tables->frame_capacity, tables->frame_count + 1);
	tables->frames[tables->frame_count++] = frame;
}

static void read_location(struct pprof_tables *tables, struct str message)
{
	struct pprof_numbers location = pprof_numbers_of(message);
	struct wire wire = wire_of(message);
	size_t first = tables->frame_count;

	for (struct wire_field line;
	     wire_find(&wire, PPROF_BYTES_TAG(PPROF_LOCATION_LINE), &line);) {
		uint32_t frame = pprof_ids_get(
			&tables->functions, pprof_numbers_of(line.bytes).of[PPROF_LINE_FUNCTION]);

		if (frame)
			push_frame(tables, frame);
	}
	if (tables->frame_count == first)
		push_frame(tables, frame_of_address(tables, location));
	push_frame(tables, 0);
	set_id(&tables->locations, location.of[PPROF_LOCATION_ID], (uint32_t)first);
}

void pprof_read_locations(struct pprof_tables *tables, uint64_t drop, uint64_t keep)
{
	struct document *document = tables->document;

	tables->keep = compile(tables, keep, "keep_frames");
	if (tables->keep || !pprof_string(tables, keep).len)
		tables->drop = compile(tables, drop, "drop_frames");
	push_frame(tables, 0);
	for (struct wire wire = wire_of(document->text); wire.at < wire.end;) {
		uint64_t tag = wire_varint(&wire);
		uint32_t offset = offset_of(tables, wire.at);
		struct str bytes = wire_value(&wire, tag).bytes;

		if (tag == PPROF_BYTES_TAG(PPROF_FUNCTION))
			read_function(tables, bytes);
		else if (tag == PPROF_BYTES_TAG(PPROF_MAPPING))
			set_id(&tables->mappings, pprof_numbers_of(bytes).of[PPROF_MAPPING_ID],
			       offset);
		document_progress(document, wire.at);
	}
	for (struct wire wire = wire_of(document->text); wire.at < wire.end;) {
		struct wire_field field = wire_field(&wire);

		if (field.tag == PPROF_BYTES_TAG(PPROF_LOCATION))
			read_location(tables, field.bytes);
		document_progress(document, wire.at);
	}
}

static void free_ids(struct pprof_ids *ids)
{
	free(ids->dense);
	map_free(&ids->sparse);
}

void pprof_tables_free(struct pprof_tables *tables)
{
	free(tables->strings);
	free(tables->frames);
	free_ids(&tables->mappings);
	free_ids(&tables->functions);
	free_ids(&tables->locations);
	pattern_free(tables->drop);
	pattern_free(tables->keep);
	matcher_free(&tables->matcher);
	buffer_free(&tables->name);
	buffer_free(&tables->file);
}
