/* A .heapprofile document. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&heapprofile_reader, input);
}
