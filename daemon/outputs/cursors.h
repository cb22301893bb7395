/* daemon/outputs/cursors.h: stores the next segment that each output needs. It blocks on the disk.
 */
#pragma once

#include "daemon/outputs/output_set.h"

/* Gives each output its cursor, from `first_segment` up to `open_segment`. */
void cursors_load(struct output_set *set, uint64_t first_segment, uint64_t open_segment);
/* One for each output of `config`. Returns 0 or a negative errno. */
int cursors_save(const struct config *config, const uint64_t *cursors);
