/* lib/sourcemap/lookup.h: one function of a script, and what its source map says of it. */
#pragma once

#include "lib/sourcemap/text_cursor.h"

#define NO_INDEX UINT32_MAX

/* One segment of a map's `mappings`. */
struct mapping {
	text_position generated, original;
	uint32_t source, name; /* or NO_INDEX */
};

struct lookup {
	/* As in the profile. Set these and zero the rest. */
	text_position position;
	char *name;

	/* The result. `file` is NULL if the frame stays as it is, and `original_name` if its name
	 * does. */
	char *file, *original_name;
	uint32_t line; /* from 1 */

	uint32_t name_index; /* of the mapping at the function's name, or NO_INDEX */
	struct mapping mapping;
	bool is_misplaced;  /* the script has no such function there */
	bool is_async_body; /* an anonymous generator, as older targets make of an async function */
	bool has_mapping;   /* one that is near enough to be in the function's header */
	bool is_confirmed;  /* the source has a function's header there */
	bool is_contradicted; /* it has something else */
};

/* They are in the order of their positions. */
struct lookups {
	struct lookup *items;
	size_t count;
};

#define EACH_LOOKUP(variable, lookups)                     \
	for (struct lookup * (variable) = (lookups).items; \
	     (variable) < (lookups).items + (lookups).count; (variable)++)

static inline bool lookup_is_top_level(const struct lookup *lookup)
{
	return !lookup->position && !*lookup->name;
}

/* V8 makes up such functions as <instance_members_initializer>, which have no header. */
static inline bool lookup_has_header(const struct lookup *lookup)
{
	return *lookup->name != '<' && !lookup_is_top_level(lookup);
}
