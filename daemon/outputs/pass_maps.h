/* daemon/outputs/pass_maps.h: source maps for passes.
 *
 * Scripts lie on senders' disks, so each is read on a thread that a pass can leave behind. What was
 * learnt is saved in the state directory, for the next start and for commands that read the spool.
 * Only the worker for passes may call these. */
#pragma once

#include "daemon/outputs/spool_view.h"
#include "lib/model/frame_mapper.h"

struct pass_maps;

struct pass_maps *pass_maps_new(void);
/* The result serves until pass_maps_end(). */
struct frame_mapper *pass_maps_begin(struct pass_maps *maps, const struct spool_view *spool);
void pass_maps_end(struct pass_maps *maps);
void pass_maps_free(struct pass_maps *maps);
