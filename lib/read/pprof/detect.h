/* lib/read/pprof/detect.h: tells a pprof profile from other protobuf. It has no magic number. */
#pragma once

#include "lib/base/str.h"

bool pprof_recognises_file(struct str head);
