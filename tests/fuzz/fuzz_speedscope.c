/* A speedscope file. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&speedscope_reader, input);
}
