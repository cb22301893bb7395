/* lib/rules/evaluator.h: evaluates one expression on the events of one catalog. */
#pragma once

#include "lib/model/track_table.h"
#include "lib/rules/expression.h"

enum truth {
	TRUTH_NO,
	TRUTH_UNKNOWN, /* depends on a field that this kind of event never has */
	TRUTH_PENDING, /* depends on the duration of a slice that is still open */
	TRUTH_YES,
};

/* What the evaluators of one thread share. Set the first two and zero the rest. */
struct evaluation {
	struct catalog *catalog;
	const struct track_table *track_table;
	struct matcher matcher;
	uint64_t patterns_given_up;
};

struct evaluator {
	struct evaluation *shared;
	const struct expression *expression;
	struct comparison *comparisons;
	/* Events come thread by thread, so a result that depends only on the thread is cached. */
	uint32_t thread;
	enum truth truth_of_thread;
};

void evaluator_init(struct evaluator *evaluator, struct evaluation *shared,
		    const struct expression *expression);
enum truth evaluate(struct evaluator *evaluator, const struct event *event);
/* Whether the result is TRUTH_NO for every event with this name and category. */
bool evaluator_rules_out(struct evaluator *evaluator, const struct event *event);
void evaluator_free(struct evaluator *evaluator);

/* A pattern that hits its match limit does not match, and is counted. */
bool evaluation_finds(struct evaluation *shared, const struct pattern *pattern, struct str text);
