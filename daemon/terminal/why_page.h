/* daemon/terminal/why_page.h: prints the explanation of one request. */
#pragma once

#include "lib/explain/explainer.h"

void print_explanation(const struct explanation *explanation, const struct summary_request *request,
		       bool is_json);
