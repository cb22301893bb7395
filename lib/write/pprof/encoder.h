/* lib/write/pprof/encoder.h: writes a profile as protobuf. */
#pragma once

#include "lib/write/pprof/profile.h"

/* Empties the profile's rows. */
void pprof_encode(struct pprof_profile *profile);
