/* lib/write/perfetto/heap.h: a lane of heap samples, as the heap dumps that Perfetto draws. */
#pragma once

#include "lib/write/perfetto/tracks.h"

struct perfetto_heap *perfetto_heap_begin(struct perfetto_tracks *tracks, uint32_t thread);
void perfetto_heap_add(struct perfetto_heap *heap, const struct event *sample);
/* Writes the last dump, and frees `heap`. */
void perfetto_heap_end(struct perfetto_heap *heap);
