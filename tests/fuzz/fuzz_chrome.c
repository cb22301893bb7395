/* Chrome trace events, in any container. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&chrome_reader, input);
}
