/* lib/write/perfetto/samples.h: writes a sampled stack as Perfetto's PerfSample packets. */
#pragma once

#include "lib/write/perfetto/sequence.h"

void perfetto_write_sample(struct perfetto_sequence *sequence, const struct event *sample,
			   int64_t shift_ns);
