/* lib/explain/explainer.h: picks the requests of a timeline, one a trace, and explains each.
 *
 * In a recording without ids, an outermost slice and all that it encloses stand for a trace. */
#pragma once

#include "lib/explain/explanation.h"
#include "lib/rules/expression.h"
#include "lib/search/summary.h"

struct explain_query {
	const struct expression *filter; /* NULL for the entry spans */
	struct summary_window window;
	/* May be NULL. It passes the events of the traces to explain. */
	struct event_filter *traces;
	/* May be NULL. The slices without ids are taken, and if it has a name, only this one. */
	const struct summary_request *slice;
	/* The request is the outermost span around the slowest, and is taken even if it is open. */
	bool takes_outermost;
	/* A trace in which the filter matches nothing gives its slowest entry span. */
	bool takes_others;
	/* A callee that only its clock puts in the window is left to the window of its caller. */
	bool skips_skewed;
	const char *scratch_dir;
};

/* Embed it in the caller's state. */
struct explanation_visitor {
	/* Texts of the labeller and frames of the catalog stay valid after the call. */
	void (*visit)(struct explanation_visitor *visitor, struct explanation *explanation,
		      const struct summary_request *request, bool is_match);
};

/* Takes a closed timeline, which cannot be drained again, and a labeller of its tracks. Returns 0
 * or a negative errno from the scratch files. */
int explain_timeline(const struct explain_query *query, struct timeline *timeline,
		     struct labeller *labeller, struct explanation_visitor *visitor);
