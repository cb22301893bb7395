#include "tests/fuzz/support/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz((struct str){ (const char *)data, size });
	return 0;
}

uint8_t take_byte(struct str *input)
{
	if (!input->len)
		return 0;
	*input = str_after(*input, 1);
	return (uint8_t)input->data[-1];
}

struct memory_file memory_file(struct str content)
{
	static struct memory_file file = { .fd = -1 };

	if (file.fd >= 0)
		close(file.fd);
	file.fd = memfd_create("input", MFD_CLOEXEC);
	REQUIRE(file.fd >= 0 && file_write(file.fd, content.data, content.len) == 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}
