/* tests/fuzz/support/reader.h: the whole of a reader's target. */
#pragma once

#include "tests/fuzz/support/pipeline.h"

/* The first byte of `input` chooses the mode and the rules, the second the size of a chunk. */
void fuzz_reader(const struct reader *reader, struct str input);
