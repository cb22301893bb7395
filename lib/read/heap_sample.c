#include "lib/read/heap_sample.h"

#include <stdio.h>

void origin_describe_heap(struct origin *origin, uint32_t thread, struct heap_thread heap)
{
	char name[64];

	snprintf(name, sizeof(name), heap.tid ? "%s of thread %u" : "%s",
		 heap.kind == HEAP_LIVE ? "live heap" : "allocations", heap.tid);
	origin_emit_property(origin, thread, PROPERTY_THREAD_NAME, str_of(name));
	origin_emit_unit(origin, thread, UNIT_BYTES);
}

/* It names no span, so that nothing gives it to a request by its time. */
void origin_emit_heap_sample(struct origin *origin, struct event sample, uint64_t bytes,
			     struct str stack)
{
	struct __attribute__((packed)) {
		uint8_t no_span[EVENT_FIELD_HEAD_BYTES], head[EVENT_FIELD_HEAD_BYTES];
		struct weight weight;
	} fields = { { EVENT_FIELD_NO_SPAN, EVENT_FIELD_TYPE_BYTES, 0 },
		     { EVENT_FIELD_WEIGHT, EVENT_FIELD_TYPE_BYTES, sizeof(struct weight) },
		     { (double)bytes, UNIT_BYTES } };

	sample.kind = EVENT_SAMPLE;
	origin_emit(origin, sample, stack,
		    &(struct event_extras){ .fields = STR_OF_VALUE(fields) });
}
