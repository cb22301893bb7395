/* daemon/base/lazy.h: calls into a shared library that is loaded at the first such call.
 *
 * The HTTP, NATS and systemd libraries each bring several others, which cost every start time and
 * every process memory, although most use none of them. */
#pragma once

/* Each place that calls it keeps the address. Threads that race to look it up all find the same. */
#define LAZY_FUNCTION(library, name)                            \
	({                                                      \
		static void *_Atomic address_;                  \
		if (!address_)                                  \
			address_ = lazy_symbol(library, #name); \
		(__typeof__(name) *)address_;                   \
	})

/* For any thread. A library that is not installed ends the process, as it would at its start. */
void *lazy_symbol(const char *library, const char *name);
