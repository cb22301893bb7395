/* Repeatable random numbers. Seeds count from 1, or from TRACED_TEST_SEED to repeat or explore. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buffer.h"

/* Runs the body once for each of `count` seeds. */
#define EACH_SEED(count) for (unsigned round_ = 0; random_begin_round(round_, count); round_++)
bool random_begin_round(unsigned round, unsigned count);
/* Prints the seed if a failure has left EACH_SEED early. */
void random_report_unfinished_seed(void);

uint64_t random_bits(void);
uint64_t random_below(uint64_t limit);
/* Both ends included. */
int64_t random_between(int64_t low, int64_t high);
/* Every length up to `max_bits` is as likely, so small and large values both come up. */
uint64_t random_magnitude(unsigned max_bits);
int64_t random_signed(void);
void random_shuffle(void *items, size_t count, size_t item_bytes);
void random_append_letters(struct buffer *out, size_t len);

#define RANDOM_ITEM(array) ((array)[random_below(COUNT_OF(array))])

static inline bool one_in(uint64_t count)
{
	return !random_below(count);
}
