#include "lib/layout/packer.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"

struct packed_lane {
	int64_t end_ns;
	uint64_t group;
	uint32_t number;
	uint32_t next; /* in its bucket, plus one */
};

/* So many that a bucket is mostly empty, which the CPU can predict. */
#define BUCKETS_PER_LANE 8

/* Returns the link that points to the group's lane, or else the null link at the end of its bucket.
 */
ALWAYS_INLINE uint32_t *link_to(struct packer *packer, uint64_t group)
{
	uint32_t *link = &packer->buckets[hash_mix(group, (uintptr_t)packer) & packer->bucket_mask];

	while (*link && packer->lanes[*link - 1].group != group)
		link = &packer->lanes[*link - 1].next;
	return link;
}

ALWAYS_INLINE void join_group(struct packer *packer, struct packed_lane *lane, uint64_t group)
{
	lane->group = group;
	lane->next = 0;
	if (group)
		*link_to(packer, group) = (uint32_t)(lane - packer->lanes) + 1;
}

ALWAYS_INLINE void leave_group(struct packer *packer, struct packed_lane *lane)
{
	if (lane->group)
		*link_to(packer, lane->group) = lane->next;
	lane->group = 0;
}

static COLD void grow_buckets(struct packer *packer)
{
	packer->bucket_mask = packer->bucket_mask * 2 + 1;
	free(packer->buckets);
	packer->buckets = must_alloc((packer->bucket_mask + 1) * sizeof(*packer->buckets));
	for (size_t i = 0; i < packer->count; i++)
		join_group(packer, &packer->lanes[i], packer->lanes[i].group);
}

/* The lowest idle lane is taken first, so that the first lanes are the fullest. */
static struct packed_lane *take_lane(struct packer *packer, int64_t start_ns, uint32_t *last_number)
{
	while (packer->busy.count && packer->busy.items[0].key <= start_ns) {
		uint32_t index = heap_pop(&packer->busy);

		packer->idle[index / 64] |= UINT64_C(1) << index % 64;
		packer->first_idle_word = MIN(packer->first_idle_word, index / 64);
	}
	for (; packer->first_idle_word * 64 < packer->count; packer->first_idle_word++) {
		uint64_t *word = &packer->idle[packer->first_idle_word];

		if (*word) {
			size_t index =
				packer->first_idle_word * 64 + (unsigned)__builtin_ctzll(*word);

			*word &= *word - 1;
			return &packer->lanes[index];
		}
	}
	++*last_number;
	if (packer->count == PACKER_MAX_LANES)
		return NULL;
	ARRAY_RESERVE(packer->lanes, packer->capacity, packer->count + 1);
	ARRAY_RESERVE(packer->idle, packer->idle_capacity, packer->count / 64 + 1);
	packer->lanes[packer->count].number = *last_number;
	return &packer->lanes[packer->count++];
}

uint32_t packer_place(struct packer *packer, int64_t start_ns, int64_t end_ns, uint64_t group,
		      uint32_t *last_number)
{
	if (unlikely(packer->count * BUCKETS_PER_LANE >= packer->bucket_mask))
		grow_buckets(packer);

	uint32_t known = group ? *link_to(packer, group) : 0;

	if (known && end_ns <= packer->lanes[known - 1].end_ns)
		return packer->lanes[known - 1].number;

	struct packed_lane *lane = take_lane(packer, start_ns, last_number);

	if (!lane)
		return *last_number;

	uint32_t index = (uint32_t)(lane - packer->lanes);

	if (known)
		leave_group(packer, &packer->lanes[known - 1]);
	leave_group(packer, lane);
	join_group(packer, lane, group);
	lane->end_ns = end_ns;
	if (end_ns != INT64_MAX)
		heap_push(&packer->busy, end_ns, index);
	return lane->number;
}

void packer_free(struct packer *packer)
{
	free(packer->lanes);
	heap_free(&packer->busy);
	free(packer->idle);
	free(packer->buckets);
	*packer = (struct packer){ 0 };
}
