#include "lib/base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sysexits.h>
#include <unistd.h>

/* Unused items are zeroed, which makes them resident, so a large array grows in smaller steps. */
#define LARGE_ARRAY_BYTES (256 * KiB)

void *must_have(void *memory)
{
	if (!memory) {
		fputs("traced: out of memory\n", stderr);
		_exit(EX_OSERR);
	}
	return memory;
}

void *must_alloc(size_t bytes)
{
	return must_have(calloc(1, bytes ? bytes : 1));
}

void *must_realloc(void *memory, size_t bytes)
{
	return must_have(realloc(memory, bytes ? bytes : 1));
}

char *must_strdup(const char *text)
{
	return must_have(strdup(text));
}

char *must_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int len = vasprintf(&text, format, arguments);
	va_end(arguments);
	return must_have(len < 0 ? NULL : text);
}

void *must_map(size_t bytes)
{
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must_have(memory == MAP_FAILED ? NULL : memory);
	/* One fault for 2 MiB costs a fraction of 512 small ones. */
	madvise(memory, bytes, MADV_HUGEPAGE);
	return memory;
}

void unmap(void *memory, size_t bytes)
{
	if (memory)
		munmap(memory, bytes);
}

void *array_grow(void *items, size_t *capacity, size_t count, size_t item_bytes)
{
	size_t step = *capacity / (*capacity * item_bytes < LARGE_ARRAY_BYTES ? 2 : 8);
	size_t grown = MAX(count + 8, *capacity + step);
	char *bytes = must_realloc(items, grown * item_bytes);

	memset(bytes + *capacity * item_bytes, 0, (grown - *capacity) * item_bytes);
	*capacity = grown;
	return bytes;
}
