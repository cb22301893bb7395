/* lib/base/suggest.h: finds the word that someone most likely meant. */
#pragma once

#include "lib/base/buffer.h"

/* The index of `word` among `words`, which end with NULL, or -1. */
int word_index(struct str word, const char *const *words);
/* Appends `did you mean "x"?` with the nearest of `words`, and all of them if none is near. */
void suggest_word(struct buffer *out, struct str word, const char *const *words);
