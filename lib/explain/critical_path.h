/* lib/explain/critical_path.h: walks back from a request's end, through whatever it waited for. */
#pragma once

#include "lib/explain/explanation.h"

/* Fills in the explanation of its request, which has been started at its root. */
void explain_request(struct explanation *explanation);
