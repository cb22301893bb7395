/* lib/read/heap_sample.h: emits the samples of a heap profile, for the readers that have them. */
#pragma once

#include "lib/model/heap_profile.h"
#include "lib/read/origin.h"

#define HEAP_SAMPLE_MAX_BYTES (EVENT_MAX_NS / 1000)

/* Names a thread that has the id of heap_thread_identity(), and gives its unit. */
void origin_describe_heap(struct origin *origin, uint32_t thread, struct heap_thread heap);
/* `sample` has its thread, time and count. `bytes` is at most HEAP_SAMPLE_MAX_BYTES. */
void origin_emit_heap_sample(struct origin *origin, struct event sample, uint64_t bytes,
			     struct str stack);
