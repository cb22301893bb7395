/* lib/sourcemap/mappings.h: decodes a map's `mappings` as they stream by. */
#pragma once

#include "lib/sourcemap/script.h"

/* Reads the string that is next, and gives each lookup its mapping. `start` is where the map's
 * section starts in the script. `fit` may be NULL. */
void mappings_read(struct byte_stream *stream, text_position start, struct lookups lookups,
		   struct script_fit *fit);
