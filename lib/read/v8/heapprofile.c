#include "lib/read/reader.h"

const struct reader heapprofile_reader = { .name = "heapprofile" };
