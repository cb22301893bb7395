/* lib/write/sample_repeats.h: repeats a sample to show its weight in a viewer that only counts
 * samples. */
#pragma once

#include "lib/model/track_table.h"

/* How many samples to write for this one, and how far apart. */
struct sample_repeats {
	int64_t count, step_ns;
} sample_repeats_of(const struct track_table *track_table, const struct event *sample);
