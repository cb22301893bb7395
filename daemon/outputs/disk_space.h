/* daemon/outputs/disk_space.h: tells a disk that is full from one that is too small. It blocks. */
#pragma once

#include "daemon/config/config.h"

/* Call it after a segment's files ran out of space. True if waiting would not help, because the
 * disks of the spool and the output are mostly empty, or have more room than `keep` may use. */
bool disks_are_too_small(const struct config *config, const struct output_config *output);
