/* lib/read/pprof/tables.h: a profile's strings, and the frames of each of its locations. */
#pragma once

#include "lib/base/pattern.h"
#include "lib/protobuf/pprof_fields.h"
#include "lib/protobuf/wire_field.h"
#include "lib/read/document.h"

/* Of strings, mappings, functions, locations and their lines together. */
#define PPROF_MAX_ENTRIES 4000000
/* Set in a frame that drop_frames matches and keep_frames does not. */
#define PPROF_FRAME_DROPPED (UINT32_C(1) << 31)

#define PPROF_BYTES_TAG(field) WIRE_TAG(field, WIRE_BYTES)

/* The varint fields of a small message, by their number. */
struct pprof_numbers {
	uint64_t of[8];
};

/* Values other than 0 by id. Most writers count their ids from 1, and those need no hashing. */
struct pprof_ids {
	uint32_t *dense;
	size_t capacity, count;
	struct map sparse;
};

/* Set `document` and zero the rest. */
struct pprof_tables {
	struct document *document;
	uint32_t *strings; /* offsets in the document, of their lengths */
	size_t string_count, string_capacity;
	uint32_t last_string;
	unsigned jumps;
	struct pprof_ids mappings;  /* offsets too */
	struct pprof_ids functions; /* frames */
	struct pprof_ids locations; /* indexes in `frames` */
	uint32_t *frames;           /* each location's, innermost first, and then a 0 */
	size_t frame_count, frame_capacity;
	struct pattern *drop, *keep;
	struct matcher matcher;
	struct buffer name, file;
};

struct pprof_numbers pprof_numbers_of(struct str message);
/* `at` is the length that precedes the string. */
void pprof_add_string(struct pprof_tables *tables, const char *at);
/* Empty if there is no such string. It may not be UTF-8. */
struct str pprof_string(struct pprof_tables *tables, uint64_t index);
/* Call once all strings are added. The arguments are the profile's two patterns, as strings. */
void pprof_read_locations(struct pprof_tables *tables, uint64_t drop, uint64_t keep);
void pprof_tables_free(struct pprof_tables *tables);

/* 0 if the id is unknown. */
ALWAYS_INLINE uint32_t pprof_ids_get(const struct pprof_ids *ids, uint64_t id)
{
	return likely(id < ids->capacity && ids->dense[id]) ? ids->dense[id]
							    : (uint32_t)map_get(&ids->sparse, id);
}
