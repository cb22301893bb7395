#include "daemon/base/libsystemd.h"

#include <stddef.h>

struct libsystemd libsystemd;

int libsystemd_load(struct error *error)
{
	static const char *const functions[] = { LIBSYSTEMD_FUNCTIONS(LIBRARY_NAME) NULL };
	static struct library library = { .file = LIBSYSTEMD,
					  .needed_for = "running under systemd",
					  .functions = functions,
					  .table = &libsystemd };

	return library_load(&library, error);
}
