/* lib/rules/evaluator.h: evaluates one expression on the events of one catalog. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/event.h"
#include "lib/rules/comparing.h"
#include "lib/rules/rule.h"

enum truth {
	TRUTH_NO,
	TRUTH_UNKNOWN, /* depends on a field that this kind of event never has */
	TRUTH_PENDING, /* depends on the end of a slice that is still open */
	TRUTH_YES,
};

struct evaluator {
	struct evaluation *shared;
	const struct expression *expression;
	struct comparison *comparisons;
	/* May be set after evaluator_init(). An open piece is then judged by the args that it has
	 * and by its process's own events, so a silent process does not age it. */
	bool takes_piece_as_is;
	bool has_durations;     /* the expression compares `dur` */
	int64_t assumed_age_ns; /* if it is not 0, an open piece is taken to be this old */
	/* Events come thread by thread, so a result that depends only on the thread is cached. */
	uint32_t thread;
	enum truth truth_of_thread;
	struct map services;          /* by a resource's text: 1 + the text of its service.name */
	uint32_t texts_without_error; /* the catalog had no "error" when it had this many */
	const struct event *span;     /* whose own event is being evaluated */
};

void evaluator_init(struct evaluator *evaluator, struct evaluation *shared,
		    const struct expression *expression);
/* An open piece is TRUTH_YES or TRUTH_NO only if its end cannot change that: the end makes the
 * slice longer, and may add args or an error. The args of its begin are taken to stay. */
enum truth evaluate(struct evaluator *evaluator, const struct event *event);
/* The shortest of the expression's durations from which on an open piece matches, or 0 if none. */
int64_t evaluator_matching_age_ns(struct evaluator *evaluator, const struct event *piece);
/* Whether an open piece has reached that age. */
bool evaluator_matches_by_age(struct evaluator *evaluator, const struct event *piece);
/* `expression` may be NULL. */
bool expression_has_durations(const struct expression *expression);
/* Whether the rule can keep a slice that is still open, once that is old enough. */
bool rule_matches_by_age(const struct rule *rule);
/* For an event that came inside `span`. A comparison holds if it does for either of them, except
 * that the kind is the event's. */
enum truth evaluate_own_event(struct evaluator *evaluator, const struct event *event,
			      const struct event *span);
/* Whether the result is TRUTH_NO for every event with this name and category. */
bool evaluator_rules_out(struct evaluator *evaluator, const struct event *event);
void evaluator_free(struct evaluator *evaluator);
