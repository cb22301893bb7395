/* lib/base/checksum.h: xxHash of many bytes, with the widest vectors that the CPU has. */
#pragma once

#include <stdint.h>

#include "lib/base/str.h"

uint64_t checksum(struct str bytes);
