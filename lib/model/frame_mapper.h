/* lib/model/frame_mapper.h: gives the frames of compiled scripts their original names. */
#pragma once

#include "lib/model/catalog.h"

#define SCRIPT_ID_NONE UINT32_MAX

/* Which files of this host may be taken for a process's scripts. */
struct script_access {
	uint32_t user, group; /* who must be able to read them; either may be SCRIPT_ID_NONE */
	int64_t since_ns;     /* a file that changed later is not what the process runs */
};

/* A frame, and the one to show for it. */
struct frame_change {
	uint32_t from, to;
};

struct frame_mapper {
	/* Sets `to` of those frames of a process that have an original. It may reorder them,
	 * and overwrite those that have none. It waits for the disk. */
	void (*map)(struct frame_mapper *mapper, struct catalog *catalog, uint32_t process,
		    struct script_access access, struct frame_change *frames, size_t count);
	/* Follows the last process of a catalog. */
	void (*finish)(struct frame_mapper *mapper);
};

/* As the number of PROPERTY_SCRIPT_USER, which is 0 for no user. */
static inline int64_t script_user_number(struct script_access access)
{
	return access.user == SCRIPT_ID_NONE
		       ? 0
		       : (int64_t)((uint64_t)(access.user + 1) << 32 | access.group);
}

static inline struct script_access script_access_of(int64_t user_number, int64_t since_ns)
{
	return (struct script_access){ (uint32_t)((uint64_t)user_number >> 32) - 1,
				       (uint32_t)user_number, since_ns };
}
