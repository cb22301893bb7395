/* tests/fuzz/support/fuzz.h: what every target needs. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/str.h"

/* Each target defines this, and libFuzzer calls it with every input. */
void fuzz(struct str input);

/* Unlike assert(), it stays under NDEBUG. */
#define REQUIRE(condition)                                                                      \
	((condition) ? (void)0                                                                  \
		     : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), \
			abort()))

/* Takes the first byte; 0 if there is none. */
uint8_t take_byte(struct str *input);

/* A file in memory with this content. There is only one, so it lasts until the next call. */
struct memory_file {
	int fd;
	char path[32];
} memory_file(struct str content);
