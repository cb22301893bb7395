/* lib/write/perfetto_interning.h: gives Perfetto's interning ids, and defines each at its first
 * use.
 *
 * An id is the catalog's number plus one. New definitions gather in `pending`,
 * which the packet that uses them must carry as its interned data. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/args.h"

#define PERFETTO_MIN_UNSHARED_BYTES 40

enum interned_use {
	USE_CATEGORY,
	USE_NAME,
	USE_ARG_KEY,
	USE_ARG_VALUE,
	USE_MAPPING
};

/* Set `catalog` and zero the rest. */
struct perfetto_interning {
	const struct catalog *catalog;
	struct buffer pending, text;
	uint8_t *text_uses; /* a bit for each use that a text is defined for */
	bool *frame_defined;
	size_t text_capacity, frame_capacity;
	struct map iid_of_stack; /* by hash; it forgets, and a stack is then defined again */
	uint32_t stack_count;
	struct interner shown_keys;
	/* May be NULL. The latest long strings that the catalog lacks, by hash; `iid` is 0 for one
	 * seen only once. */
	struct recent_value {
		uint64_t hash, iid;
	} * values;
	uint32_t value_count;
};

/* For a new sequence of one thread's slices. Only such a one has `values`. */
void perfetto_interning_forget(struct perfetto_interning *interning);
void perfetto_interning_free(struct perfetto_interning *interning);
void perfetto_define_text(struct perfetto_interning *interning, enum interned_use use,
			  uint32_t text);
uint64_t perfetto_stack_iid(struct perfetto_interning *interning, struct str stack);

/* 0 if the string is better written out. */
uint64_t perfetto_unshared_value_iid(struct perfetto_interning *interning, struct str value);

ALWAYS_INLINE uint64_t perfetto_text_iid(struct perfetto_interning *interning,
					 enum interned_use use, uint32_t text)
{
	if (unlikely(text >= interning->text_capacity || !(interning->text_uses[text] >> use & 1)))
		perfetto_define_text(interning, use, text);
	return text + 1u;
}

/* Of a string. Shared ones have odd ids, so as to leave room for the others. */
ALWAYS_INLINE uint64_t perfetto_value_iid(struct perfetto_interning *interning, struct arg arg)
{
	if (arg.shared)
		return 2 * perfetto_text_iid(interning, USE_ARG_VALUE, arg.shared) - 1;
	return interning->values && arg.text.len >= PERFETTO_MIN_UNSHARED_BYTES
		       ? perfetto_unshared_value_iid(interning, arg.text)
		       : 0;
}
