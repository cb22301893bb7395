/* Folded stacks. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&folded_reader, input);
}
