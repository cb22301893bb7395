/* daemon/outputs/fault_guard.h: remembers that finishing a segment crashed the daemon.
 *
 * Otherwise one segment that meets a fault of ours would stop every later start. Being killed is
 * no fault of the segment's, and is not counted. */
#pragma once

#include <stdint.h>

#define FAULTS_BEFORE_SETTING_ASIDE 2

/* Returns how often it has crashed on this segment, and counts a crash from now until the end. */
unsigned fault_guard_begin(const char *state_dir, uint64_t segment);
/* On the same thread. Forgets the count. */
void fault_guard_end(void);
