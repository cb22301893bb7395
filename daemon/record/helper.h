/* daemon/record/helper.h: what the recorder's two helper processes have in common. */
#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The one descriptor that a helper keeps. */
#define HELPER_FD 3

/* Closes the user's streams, whose readers would wait for us, and moves `keep` to HELPER_FD.
 * With another name, `pkill traced` hits only the recorder, which stops its helpers in order. */
static inline void helper_detach(const char *name, int keep)
{
	dup2(keep, HELPER_FD);

	int null = open("/dev/null", O_RDWR);

	for (int fd = 0; fd < HELPER_FD; fd++)
		dup2(null, fd);
	closefrom(HELPER_FD + 1);
	prctl(PR_SET_NAME, name);
}
