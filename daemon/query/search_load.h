/* daemon/query/search_load.h: loads the parts of a search that a trace or a window needs.
 *
 * Unlike a selection, it has all that `traced find` can list: keep_trace does not thin out the
 * spool. */
#pragma once

#include "daemon/query/search.h"

/* Fills a new loader, which has its trace or window, and closes its timeline. No part may be a
 * pipe. The search's spool is used up. */
int search_load(struct search *search, struct loader *loader, struct error *error);
/* Puts a scratch file in the place of each part that can be read only once. */
int search_save_pipes(struct search *search, struct error *error);
