/* A Gecko or processed Firefox profile. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&firefox_reader, input);
}
