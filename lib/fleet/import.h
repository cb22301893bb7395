/* lib/fleet/import.h: reads an open parcel into a batch, as a reader would a stream. */
#pragma once

#include "lib/fleet/parcel.h"
#include "lib/read/origin.h"

/* Passes over its first `skipped` events. Call between origin_begin_chunk() and its end. */
void parcel_import(const struct parcel *parcel, uint64_t skipped, struct origin *origin);
