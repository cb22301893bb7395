/* daemon/query/filtering.h: a command's rules: those of -c, --rules-of, --filter and --tree. */
#pragma once

#include "daemon/config/config.h"
#include "lib/base/error.h"
#include "lib/pipeline/export.h"
#include "lib/redact/rule_redactor.h"

struct filtering {
	struct config *config;
	const struct rules *output_rules; /* may be NULL */
	struct rule_counts common_counts[RULES_MAX], output_counts[RULES_MAX];
	struct rule_redactor rule_redactor;
	struct redactor *redactor; /* for the catalog */
};

/* Call these four in this order. `file` may be NULL. Free it even after a failure. */
int filtering_init(struct filtering *filtering, const char *file, struct error *error);
/* Also applies the rules of the output with that directory, or with NULL those of an only output.
 * -ENOENT if there is no such directory. */
int filtering_choose_output(struct filtering *filtering, const char *dir);
int filtering_add(struct filtering *filtering, enum rule_kind kind, const char *expression,
		  struct error *error);
/* Checks the rules together, and makes the redactor. */
int filtering_complete(struct filtering *filtering, struct error *error);

/* Gives an export the rules. Fails if there are too many. */
int filtering_apply(struct filtering *filtering, struct export_options *options,
		    struct export_route *route, struct error *error);
bool filtering_has_rules(const struct filtering *filtering);
/* Says what each rule matched. */
void filtering_report(const struct filtering *filtering);
void filtering_free(struct filtering *filtering);
