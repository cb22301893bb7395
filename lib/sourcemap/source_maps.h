/* lib/sourcemap/source_maps.h: the frame mapper that follows source maps.
 *
 * An original frame has no column. Only frames with one are looked up, so none is mapped twice,
 * whichever format it has been through. */
#pragma once

#include "lib/sourcemap/copies.h"
#include "lib/sourcemap/name_cache.h"
#include "lib/sourcemap/script_job.h"

/* A format for the arguments of `warn`. */
#define SOURCE_MAP_WARNING "the source map of %s is not used: %s"

/* Embed it in the caller's state. */
struct source_maps {
	struct frame_mapper mapper;
	struct name_cache cache;
	struct copies copies;      /* may be listed; they are tried first */
	struct redactor *redactor; /* may be set, for a catalog that has none */
	/* Says once that the map of `script` is not used. */
	void (*warn)(struct source_maps *maps, const char *script, const char *problem);
	/* May be set. Precedes the work on each process that has frames in scripts. */
	void (*prepare)(struct source_maps *maps);
	/* May be set, to call script_job_run(). If it gives the job up, it returns false and frees
	 * it. */
	bool (*run)(struct source_maps *maps, struct script_job *job);

	struct name_cache on_disk; /* the scripts' versions, for one catalog */
};

void source_maps_init(struct source_maps *maps,
		      void (*warn)(struct source_maps *, const char *, const char *));
/* Of what it remembers. Call it before mapping. */
void source_maps_limit(struct source_maps *maps, size_t max_bytes);
void source_maps_free(struct source_maps *maps);
