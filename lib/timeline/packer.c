#include "lib/timeline/packer.h"

#include "lib/base/alloc.h"

struct packed_lane {
	int64_t end_ns;
	uint64_t group;
	uint32_t number;
};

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
	uint64_t known = group ? map_get(&packer->lane_of_group, group) : 0;

	if (known && end_ns <= packer->lanes[known - 1].end_ns)
		return packer->lanes[known - 1].number;

	struct packed_lane *lane = take_lane(packer, start_ns, last_number);

	if (!lane)
		return *last_number;

	uint32_t index = (uint32_t)(lane - packer->lanes);

	if (known)
		packer->lanes[known - 1].group = 0;
	if (lane->group)
		map_remove(&packer->lane_of_group, lane->group);
	if (group)
		map_set(&packer->lane_of_group, group, index + 1);
	lane->end_ns = end_ns;
	lane->group = group;
	if (end_ns != INT64_MAX)
		heap_push(&packer->busy, end_ns, index);
	return lane->number;
}

void packer_free(struct packer *packer)
{
	free(packer->lanes);
	heap_free(&packer->busy);
	free(packer->idle);
	map_free(&packer->lane_of_group);
	*packer = (struct packer){ 0 };
}
