/* The pipeline from read events to a route, as one segment with no checkpoint. */
#pragma once

#include "lib/pipeline/export.h"
#include "tests/unit/support/feed.h"

/* Adds the events' fates to the feed's counts, and fails the test unless those add up. */
void convert(struct feed *feed, struct export_route route, size_t memory_bytes);

void counts_add_source_counts(struct counts *counts, const struct source_counts *source_counts);
void assert_counts_add_up(const struct counts *counts);
