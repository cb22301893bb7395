#include "lib/read/reader.h"

const struct reader perf_reader = { .name = "perf" };
