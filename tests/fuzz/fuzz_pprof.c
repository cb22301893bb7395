/* pprof's protobuf. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&pprof_reader, input);
}
