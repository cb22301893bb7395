#include "lib/write/pprof/profile.h"

#include "lib/base/arithmetic.h"

uint16_t pprof_profile_type(struct pprof_profile *profile, struct pprof_type type)
{
	for (uint16_t i = 0; i < profile->type_count; i++)
		if (profile->types[i].text == type.text && profile->types[i].unit == type.unit &&
		    profile->types[i].heap == type.heap)
			return i;
	if (type.text && profile->type_count >= PPROF_MAX_NAMED_TYPES)
		return pprof_profile_type(profile, (struct pprof_type){ .unit = type.unit });
	profile->types[profile->type_count] = type;
	return profile->type_count++;
}

void pprof_profile_flush(struct pprof_profile *profile)
{
	struct buffer *out = &profile->rows.recent;

	for (uint32_t i = 0; i < profile->keys.count; i++) {
		struct str key = interner_text(&profile->keys, i);

		buffer_append(out, &profile->sums[i], sizeof(*profile->sums));
		buffer_commit(out, put_varint(buffer_room(out, VARINT_MAX_BYTES), key.len));
		buffer_append_str(out, key);
		spill_flush_if_full(&profile->rows);
		profile->sums[i] = (struct pprof_sum){ 0 };
	}
	interner_free(&profile->keys);
}

void pprof_profile_add(struct pprof_profile *profile, const struct pprof_row *row,
		       struct str trace_id, struct str stack, struct pprof_sum sum)
{
	profile->key.len = 0;
	buffer_append(&profile->key, row, sizeof(*row));
	buffer_append(&profile->key, &(uint8_t){ (uint8_t)trace_id.len }, 1);
	buffer_append_str(&profile->key, trace_id);
	buffer_append_str(&profile->key, stack);

	uint32_t id = intern_text(&profile->keys, buffer_str(&profile->key));

	ARRAY_RESERVE(profile->sums, profile->capacity, id + 1ul);
	profile->sums[id].count += sum.count;
	profile->sums[id].amount = saturating_sum(profile->sums[id].amount, sum.amount);
	if (interner_memory_bytes(&profile->keys) > PPROF_MAX_SUMS_BYTES)
		pprof_profile_flush(profile);
}

void pprof_profile_free(struct pprof_profile *profile)
{
	services_free(&profile->services);
	buffer_free(&profile->key);
	free(profile->sums);
}
