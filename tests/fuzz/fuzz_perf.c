/* The text of perf script. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&perf_reader, input);
}
