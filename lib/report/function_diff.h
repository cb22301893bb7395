/* lib/report/function_diff.h: the part of a diff that compares the functions in samples. */
#pragma once

#include "lib/report/change.h"

bool functions_are_comparable(const struct stats *before, const struct stats *after);
/* Appends a `struct change` for each one that is more than noise. */
void diff_functions(struct buffer *changes, struct recording before, struct recording after);
