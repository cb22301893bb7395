/* lib/search/summary_entries.h: requests and traces while a summary is being made: how they are
 * encoded, and which are the slowest. `services` leads to the texts that they refer to. */
#pragma once

#include "lib/search/summary_layout.h"
#include "lib/write/services.h"

#define MAX_SLOWEST SUMMARY_PAGE_MAX_ENTRIES
#define LABEL_SLOTS 64

struct entry {
	int64_t start_ns, dur_ns;
	union {
		struct trace_id id;
		struct str id_name; /* owned, once the entry is in a run or among the slowest */
	};
	uint32_t name, service, host;
	uint8_t flags;
};

struct slowest {
	int64_t min_ns; /* a shorter span cannot join them */
	size_t count;
	struct entry heap[MAX_SLOWEST]; /* the least slow first */
};

/* Set `out` and zero the rest. */
struct page_encoder {
	struct buffer *out;
	const struct entry *last;
	int64_t start_ns;
	uint32_t entry_count, label_count;
	struct label {
		uint32_t name, service, host, number; /* from 1 */
	} labels[LABEL_SLOTS];
};

static inline bool entry_is_named(const struct entry *entry)
{
	return (entry->flags & ENTRY_ID_MASK) == ENTRY_NAMED_ID;
}

static inline struct str entry_id(const struct entry *entry)
{
	unsigned form = entry->flags & ENTRY_ID_MASK;
	struct str all = STR_OF_VALUE(entry->id);

	return form == ENTRY_NAMED_ID   ? entry->id_name
	       : form == ENTRY_SHORT_ID ? str_after(all, sizeof(uint64_t))
	       : form == ENTRY_LONG_ID  ? all
					: STR("");
}

/* The copy owns the name of its trace, until entries_free(). */
struct entry entry_copy(const struct entry *entry);
void entries_free(struct entry *entries, size_t count);
/* The entry must stay in place until the next is encoded. */
void entry_encode(const struct services *services, struct page_encoder *page,
		  const struct entry *entry);

void slowest_add(const struct services *services, struct slowest *slowest,
		 const struct entry *entry);
/* Puts the slowest first. Nothing may be added afterwards. */
void slowest_sort(struct services *services, struct slowest *slowest);
/* Appends a page of those that there are between the two places. */
void slowest_encode(const struct services *services, const struct slowest *slowest,
		    struct buffer *out, size_t from, size_t to);
