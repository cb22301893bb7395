/* daemon/terminal/overview_page.h: prints what `traced why --all` has found. */
#pragma once

#include "lib/explain/overview.h"

void print_overview(const struct overview *overview, bool is_json);
