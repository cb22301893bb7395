#include "daemon/base/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

static int fill_table(const struct library *library, struct error *error)
{
	void *handle = dlopen(library->file, RTLD_LAZY), *address = handle;

	for (size_t i = 0; address && library->functions[i]; i++) {
		address = dlsym(handle, library->functions[i]);
		memcpy((char *)library->table + i * sizeof(address), (void *)&address,
		       sizeof(address));
	}
	if (address)
		return 0;
	error_set(error, -ELIBACC, "cannot load %s, which is needed for %s: %s", library->file,
		  library->needed_for, dlerror());
	if (handle)
		dlclose(handle);
	return -ELIBACC;
}

int library_load(struct library *library, struct error *error)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&mutex);

	int err = library->is_loaded ? 0 : fill_table(library, error);

	library->is_loaded = !err;
	pthread_mutex_unlock(&mutex);
	return err;
}
