#include "lib/model/heap_profile.h"

/* The made-up tids are the upper half of those that viewers accept. */
#define TIDS_OF_KIND ((int64_t)HEAP_MAX_TID + 1)

struct identity heap_thread_identity(struct heap_thread heap)
{
	return (struct identity){ .number = (heap.kind + 1) * TIDS_OF_KIND + heap.tid };
}

static struct heap_thread decode(struct identity id)
{
	if (id.text || id.number < 2 * TIDS_OF_KIND || id.number > INT32_MAX)
		return (struct heap_thread){ HEAP_NONE, 0 };
	return (struct heap_thread){ (enum heap_kind)(id.number / TIDS_OF_KIND - 1),
				     (uint32_t)(id.number % TIDS_OF_KIND) };
}

struct heap_thread heap_thread_of(const struct track_table *track_table, uint32_t thread)
{
	const struct thread_info *info = &track_table->threads[thread];

	/* Other samples in bytes have lengths. */
	return info->unit == UNIT_BYTES && !info->weight_ns
		       ? decode(catalog_thread(track_table->catalog, thread))
		       : (struct heap_thread){ HEAP_NONE, 0 };
}

struct heap_thread heap_thread_of_sample(const struct catalog *catalog, const struct event *sample)
{
	struct weight weight;

	return !sample->dur_ns && weight_of_sample(sample, &weight) && weight.unit == UNIT_BYTES
		       ? decode(catalog_thread(catalog, sample->thread))
		       : (struct heap_thread){ HEAP_NONE, 0 };
}

const char *heap_kind_name(enum heap_kind kind)
{
	return kind == HEAP_LIVE ? "live" : "allocated";
}
