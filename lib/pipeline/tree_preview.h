/* lib/pipeline/tree_preview.h: finds out beforehand when the spans that keep_tree will keep were
 * open.
 *
 * A pause is kept if it overlaps one of them, but a timeline gives its lanes before its traces. */
#pragma once

#include "lib/pipeline/open_route.h"

/* Drains the timeline once more if it may have both pauses and spans. Call it after the routes are
 * open. */
void preview_trees(struct exporter *exporter, struct timeline *timeline);
