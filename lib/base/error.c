#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

int error_set(struct error *error, int err, const char *format, ...)
{
	struct error formatted;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(formatted.text, sizeof(formatted.text), format, arguments);
	va_end(arguments);
	*error = formatted;
	return err;
}
