/* lib/write/pprof/profile.h: adds up the rows of a pprof profile.
 *
 * A row has a value for every sample type, and those are known only at the end. So rows wait in a
 * spill buffer. pprof adds up equal rows, so the sums move there whenever they reach their limit.
 */
#pragma once

#include "lib/base/spill.h"
#include "lib/model/heap_profile.h"
#include "lib/write/format.h"
#include "lib/write/services.h"

#define PPROF_MAX_SUMS_BYTES (2 * MiB)
/* Samples of further types are written under the plain type of their unit. */
#define PPROF_MAX_NAMED_TYPES 16
#define PPROF_MAX_TYPES (PPROF_MAX_NAMED_TYPES + UNIT_BYTES + HEAP_ALLOCATED)

/* What a row has besides its trace id and its stack. It is part of a key, so it has no padding. */
struct __attribute__((packed)) pprof_row {
	uint64_t span_id;
	uint32_t labels; /* a text: see pprof_fields.h */
	uint32_t thread; /* 0 if it gives no labels */
	uint16_t type;
};

struct pprof_type {
	uint32_t text; /* see pprof_fields.h; 0 for the plain type of the unit */
	enum sample_unit unit;
	enum heap_kind heap;
};

/* Set `context`, `has_samples`, `services.track_table` and `rows.scratch_dir`, and zero the rest.
 */
struct pprof_profile {
	struct writer_context context;
	/* If not, a stack holds the results of the two functions below in place of frames. */
	bool has_samples;
	struct services services;
	struct pprof_type types[PPROF_MAX_TYPES];
	uint16_t type_count;
	struct interner keys; /* a row, the length of its trace id in a byte, that id as text, and
				 its stack */
	struct pprof_sum {
		int64_t count, amount; /* as sample_amount() gives it */
	} * sums;
	size_t capacity;
	struct buffer key;
	struct spill rows; /* each is a sum, the length of a key as a varint, and the key */
};

uint16_t pprof_profile_type(struct pprof_profile *profile, struct pprof_type type);
void pprof_profile_add(struct pprof_profile *profile, const struct pprof_row *row,
		       struct str trace_id, struct str stack, struct pprof_sum sum);
/* Moves the last sums to `rows`. */
void pprof_profile_flush(struct pprof_profile *profile);
void pprof_profile_free(struct pprof_profile *profile);
