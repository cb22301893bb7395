/* A .cpuprofile document. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&cpuprofile_reader, input);
}
