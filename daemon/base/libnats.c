#include "daemon/base/libnats.h"

#include <stddef.h>

struct libnats libnats;

int libnats_load(struct error *error)
{
	static const char *const functions[] = { LIBNATS_FUNCTIONS(LIBRARY_NAME) NULL };
	static struct library library = { .file = LIBNATS,
					  .needed_for = "a NATS broker",
					  .functions = functions,
					  .table = &libnats };

	return library_load(&library, error);
}
