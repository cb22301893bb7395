/* A Perfetto file. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&perfetto_reader, input);
}
