/* daemon/base/problem.h: for calling a function that returns an allocated message when it fails. */
#pragma once

#include <errno.h>
#include <stdlib.h>

#include "lib/base/error.h"

/* Returns 0 for NULL. Otherwise it moves the message into `error`, and returns -EINVAL. */
static inline int error_of_problem(struct error *error, char *problem)
{
	if (!problem)
		return 0;
	error_set(error, -EINVAL, "%s", problem);
	free(problem);
	return -EINVAL;
}
