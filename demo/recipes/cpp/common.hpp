// Two builds to compare: with -DVALIDATE, every file pays for a heavy header.
#pragma once

#include <string>
#ifdef VALIDATE
#include <regex>
#endif
