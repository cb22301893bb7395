#include "lib/model/weight.h"

bool weight_of_sample(const struct event *sample, struct weight *weight)
{
	struct str value = event_field_find(event_fields(sample), EVENT_FIELD_WEIGHT);

	if (value.len != sizeof(*weight))
		return false;
	memcpy(weight, value.data, sizeof(*weight));
	/* A collector does not check the values of fields, so one may be out of range, or NaN. */
	return weight->value >= 0 && weight->value <= WEIGHT_MAX;
}

int64_t weighted_sample_amount(const struct event *sample)
{
	struct weight weight;

	if (!weight_of_sample(sample, &weight))
		return sample->dur_ns;

	int64_t whole = (int64_t)weight.value;

	return whole * 1000 + (int64_t)((weight.value - (double)whole) * 1000 + 0.5);
}
