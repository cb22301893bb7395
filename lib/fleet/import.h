/* lib/fleet/import.h: adds the events of an open batch to an event buffer, as a reader does. */
#pragma once

#include "lib/fleet/batch.h"
#include "lib/read/origin.h"

/* Skips the first `skipped` events. Call it between origin_begin_chunk() and origin_end_chunk(). */
void batch_import(const struct batch *batch, uint64_t skipped, struct origin *origin);
