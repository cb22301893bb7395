/* V8's log. */
#include "tests/fuzz/support/reader.h"

void fuzz(struct str input)
{
	fuzz_reader(&v8_log_reader, input);
}
