/* lib/write/perfetto/interning.h: gives Perfetto's interning ids, and defines each at its first
 * use.
 *
 * A text's id is the catalog's number plus `first_iid`. New definitions gather in `pending`,
 * which the packet that uses them must carry as its interned data. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/catalog.h"

enum interned_use {
	USE_CATEGORY,
	USE_NAME,
	USE_ARG_KEY,
	USE_ARG_VALUE,
	USE_MAPPING,
	USE_RESOURCE,
	USE_SCOPE,
	USE_SHOWN_RESOURCE
};

/* Set the first group and zero the rest. */
struct perfetto_interning {
	const struct catalog *catalog;
	uint32_t first_iid; /* 1 if there are stacks */
	bool is_lossless; /* names and values that Perfetto shows otherwise keep their originals */

	struct buffer pending, text;
	uint8_t *text_uses; /* a bit for each use that a text is defined for */
	bool *frame_defined;
	size_t text_capacity, frame_capacity;
	struct map iid_of_stack; /* by hash; it forgets, and a stack is then defined again */
	uint32_t stack_count;
	/* The stack that was defined last, and its frames as fields. For each offset in it at which
	 * a frame ends, `field_ends` has that frame's end in the fields. */
	struct buffer last_stack, last_fields;
	uint32_t *field_ends;
	size_t field_end_capacity;
	struct interner shown_keys;
};

/* For a new sequence of one thread's slices. */
void perfetto_interning_forget(struct perfetto_interning *interning);
void perfetto_interning_free(struct perfetto_interning *interning);
void perfetto_define_text(struct perfetto_interning *interning, enum interned_use use,
			  uint32_t text);
/* Defines an arg's key or value that is not in the catalog, under an id that no text has. */
void perfetto_define_own(struct perfetto_interning *interning, enum interned_use use, uint64_t iid,
			 struct str text);
/* Marks a text as defined for `use`, and says whether it was not before. */
bool perfetto_is_first_use(struct perfetto_interning *interning, enum interned_use use,
			   uint32_t text);
uint64_t perfetto_stack_iid(struct perfetto_interning *interning, struct str stack);

ALWAYS_INLINE uint64_t perfetto_text_iid(struct perfetto_interning *interning,
					 enum interned_use use, uint32_t text)
{
	if (unlikely(text >= interning->text_capacity || !(interning->text_uses[text] >> use & 1)))
		perfetto_define_text(interning, use, text);
	return text + interning->first_iid;
}
