/* lib/redact/secret_spans.h: where the secrets are in a text, as byte offsets. */
#pragma once

#include <stddef.h>

struct secret_spans {
	struct secret_span {
		size_t start, end;
	} * items;
	size_t count, capacity;
};
