/* daemon/sources/nats/host_offsets.h: takes a host's batches into the intake, each event once.
 *
 * How far each run of a host has got is a source offset, and so is stored in the same block as its
 * events.
 */
#pragma once

#include "daemon/intake/intake.h"
#include "lib/fleet/batch.h"

/* Past this, the run that has been silent longest is forgotten. Its live steps count apart. */
#define MAX_REMEMBERED_RUNS 16384

/* `stored_ns` is when the broker got it. Returns false if all of it is a repeat. */
bool host_offsets_take(struct intake *intake, const struct batch *batch, int64_t stored_ns);
/* Counts a message that is not a batch as rejected. */
void host_offsets_reject(struct intake *intake, const char *source);
