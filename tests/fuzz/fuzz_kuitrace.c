/* A kui recording. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&kuitrace_reader, input);
}
