/* lib/model/translator.h: copies events from one catalog's numbers to another's. */
#pragma once

#include "lib/model/batch.h"

/* Set `from` and `to` and zero the rest. Neither catalog may be reset while it is in use. */
struct translator {
	const struct catalog *from;
	struct catalog *to;
	struct {
		uint32_t *ids; /* 0 until first needed */
		size_t capacity;
	} known[TABLE_COUNT];
};

uint32_t translate_id(struct translator *translator, enum catalog_table table, uint32_t id);
/* Appends the copy to `out` and returns it. */
struct event *translate_event(struct translator *translator, const struct event *event,
			      struct buffer *out);
void translator_free(struct translator *translator);
