#include "daemon/base/lazy.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/log.h"

void *lazy_symbol(const char *library, const char *name)
{
	void *loaded = dlopen(library, RTLD_LAZY), *symbol = loaded ? dlsym(loaded, name) : NULL;

	if (!symbol) {
		log_error("%s", dlerror());
		_exit(EXIT_FAILURE);
	}
	return symbol;
}
