/* daemon/outputs/output_set.h: the outputs of a configuration: opens them, and keeps each one's
 * cursor and counts across a reload. All but the first two functions are for the loop. */
#pragma once

#include "daemon/outputs/output.h"

struct output_set {
	struct output_context *context;
	struct config *config;
	struct output *items[CONFIG_MAX_OUTPUTS]; /* in the order of `config` */
	size_t count;
	struct rule_counts rule_counts[RULES_MAX]; /* of the top-level rules */
};

#define EACH_OUTPUT(output, set)                                  \
	for (struct output *const *at_ = (set)->items, *(output); \
	     at_ < (set)->items + (set)->count && ((output) = *at_); at_++)

/* Both block on the outputs' disks, and return 0 or a negative errno. Close the set either way.
 * `last_segment` is raised to the highest number that any output has used. */
int output_set_open(struct output_set *set, struct output_context *context, struct config *config,
		    uint64_t *last_segment, struct error *error);
/* Fails if an output of `config` could not be opened. */
int outputs_check(const struct config *config, struct error *error);

/* Configures each output, and marks it as needing a check. */
void output_set_start(struct output_set *set);
/* A new output starts at the lowest cursor, since it may be replacing the slowest output. */
void output_set_configure(struct output_set *set, struct config *config);
/* The lowest cursor. */
uint64_t output_set_first_needed(const struct output_set *set);
/* Adds "rules" and "outputs". */
void output_set_describe(const struct output_set *set, uint64_t open_segment,
			 struct json_object *status);
/* Tells the outputs to end their background jobs: see `stopping_count`. */
void output_set_stop(struct output_set *set);
void output_set_close(struct output_set *set);

/* Says in `error` how long the output has hung, and returns that text. */
const char *output_hang(const struct output *output, struct error *error);
/* For an output that was removed from its set, once it is no longer busy. */
void output_free(struct output *output);
void rule_counts_add(struct rule_counts *sums, const struct rule_counts *more);
