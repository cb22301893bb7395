/* lib/report/proportions.h: whether the error rate or the p99 of two series of slices differ by
 * more than chance. Neither test assumes a distribution. */
#pragma once

#include "lib/report/stats.h"

struct series {
	const struct stats *stats;
	const struct span_stats *span;
};

struct proportion {
	double hits, count;
};

bool proportion_exceeds(struct proportion high, struct proportion low);
bool error_rates_differ(struct series a, struct series b);
bool p99s_differ(struct series a, struct series b);
