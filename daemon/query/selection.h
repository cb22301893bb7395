/* daemon/query/selection.h: loads what IN, WINDOW and --trace select, and reads no more files than
 * that takes. */
#pragma once

#include "daemon/query/loader.h"

struct selection {
	char *const *inputs; /* with none, the daemon's spool and files */
	size_t input_count;
	const char *control_path;                  /* NULL for the default */
	const char *trace;                         /* may be NULL */
	const char *sample_type, *source_maps_dir; /* may be NULL */
	struct time_window window; /* loading moves one that has no date into the recording */
	bool by_start;             /* see window_filter.h */
};

/* Fills a new loader and closes its timeline. `selection` must outlive the loader's exports. */
int selection_load(struct selection *selection, struct loader *loader, struct error *error);

static inline bool selection_is_partial(const struct selection *selection)
{
	return selection->trace || selection->window.is_given;
}
