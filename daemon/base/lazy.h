/* daemon/base/lazy.h: calls into a shared library that is loaded at the first such call.
 *
 * The HTTP and NATS libraries each bring a TLS library, which together cost every start 2 ms and
 * every process 4 MiB, although most use neither. */
#pragma once

#define LAZY_FUNCTION(library, name) ((__typeof__(name) *)lazy_symbol(library, #name))

/* For any thread. A library that is not installed ends the process, as it would at its start. */
void *lazy_symbol(const char *library, const char *name);
