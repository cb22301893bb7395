/* lib/read/demangle.h: turns the symbols of C++ and Rust into names, with libiberty. */
#pragma once

#include "lib/base/buffer.h"

/* Appends the name as valid UTF-8, without parameters or Rust's hash. A symbol that is not mangled
 * is appended as it is, and so is an ending such as "@plt". */
void demangle_append(struct buffer *out, struct str symbol);
