#include "lib/read/reader.h"

const struct reader pprof_reader = { .name = "pprof" };
