/* daemon/outputs/incidents/incidents_output.h: the output with a trigger, which writes only the
 * time around each event that matches. */
#pragma once

#include "daemon/outputs/output.h"

extern const struct output_kind incidents_output;
