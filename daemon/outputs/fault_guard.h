/* daemon/outputs/fault_guard.h: remembers that finishing a segment crashed the daemon.
 *
 * Otherwise a segment that triggers a bug would crash every later start too. Being killed is not
 * the segment's fault, and is not counted. */
#pragma once

#include <stdint.h>

#define FAULTS_BEFORE_SETTING_ASIDE 2

/* Returns how often the daemon has crashed on this segment. A crash before fault_guard_end() adds
 * to that count. */
unsigned fault_guard_begin(const char *state_dir, uint64_t segment);
/* Call it on the same thread. It resets the count. */
void fault_guard_end(void);
