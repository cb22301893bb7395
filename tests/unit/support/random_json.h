/* Random JSON text, and damage to it. */
#pragma once

#include "lib/base/buffer.h"

/* Appends a value nested at most `depth` deep, with any of `spaces` between its tokens. */
void random_json(struct buffer *out, unsigned depth, const char *spaces);
/* Replaces, inserts or removes something at one place at or after `start`. */
void random_mutation(struct buffer *text, size_t start);
