/* lib/fleet/import.h: reads an open batch into a batch, as a reader would a stream. */
#pragma once

#include "lib/fleet/batch.h"
#include "lib/read/origin.h"

/* Passes over its first `skipped` events. Call between origin_begin_chunk() and its end. */
void batch_import(const struct batch *batch, uint64_t skipped, struct origin *origin);
