#include "lib/read/v8/log_name.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/base/file.h"

#define PREFIX "isolate-0x"

struct search {
	const char *dir;
	int64_t birth_ns;
	bool found_main;
};

/* The main isolate is on the heap that follows the program; threads get theirs near the stack. */
static bool is_on_main_heap(uint64_t address)
{
	return address < 0x700000000000 || (address >= 0x800000000000 && address < 0xff0000000000);
}

static int64_t birth_of(const char *dir, const char *name)
{
	char *path = must_format("%s/%s", dir, name);
	int fd = open(path, O_PATH | O_CLOEXEC);
	int64_t birth_ns = file_birth_ns(fd);

	if (fd >= 0)
		close(fd);
	free(path);
	return birth_ns;
}

/* With another allocator all isolates look alike, and the main one is the oldest. */
static void see_sibling(void *context, const char *name)
{
	struct search *search = context;

	search->found_main = search->found_main ||
			     is_on_main_heap(strtoull(name + strlen(PREFIX), NULL, 16)) ||
			     birth_of(search->dir, name) < search->birth_ns;
}

struct v8_log_name v8_log_name(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	struct v8_log_name result = { 0 };
	char *end;

	if (!str_starts_with(str_of(name), PREFIX))
		return result;

	uint64_t address = strtoull(name + strlen(PREFIX), &end, 16);
	long long pid = end[0] == '-' && is_digit(end[1]) ? strtoll(end + 1, &end, 10) : 0;

	result.pid = *end == '-' && pid <= INT32_MAX ? pid : 0;
	if (!result.pid || is_on_main_heap(address))
		return result;

	char *copy = must_strdup(path), *siblings = must_format(PREFIX "*-%lld-*", pid);
	struct search search = { .dir = dirname(copy) };

	search.birth_ns = birth_of(search.dir, name);
	file_list(search.dir, siblings, see_sibling, &search);
	if (search.found_main)
		snprintf(result.worker, sizeof(result.worker), "0x%" PRIx64, address);
	free(siblings);
	free(copy);
	return result;
}
