/* daemon/outputs/files/files_output.h: the output that writes each segment as files. */
#pragma once

#include "daemon/outputs/output.h"

extern const struct output_kind files_output;
