#include "daemon/http/libmicrohttpd.h"

#include <stddef.h>

struct libmicrohttpd libmicrohttpd;

int libmicrohttpd_load(struct error *error)
{
	static const char *const functions[] = { LIBMICROHTTPD_FUNCTIONS(LIBRARY_NAME) NULL };
	static struct library library = { .file = LIBMICROHTTPD,
					  .needed_for = "serving HTTP",
					  .functions = functions,
					  .table = &libmicrohttpd };

	return library_load(&library, error);
}
