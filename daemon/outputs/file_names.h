/* daemon/outputs/file_names.h: the names and modes of finished files. */
#pragma once

#include "daemon/outputs/output.h"
#include "lib/scan/finished_files.h"
