/* daemon/query/filtering.h: a command's rules: those of -c, --rules-of, --filter and --tree. */
#pragma once

#include "daemon/cli/command.h"
#include "daemon/config/config.h"
#include "lib/pipeline/export.h"
#include "lib/redact/rule_redactor.h"

#define FILTER_OPTION                                                              \
	{                                                                          \
		0, "filter", "EXPR", "keep only what matches, such as 'dur > 1ms'" \
	}
#define TREE_OPTION                                                                         \
	{                                                                                   \
		0, "tree", "EXPR", "keep matching slices with all inside them, samples too" \
	}

struct filtering {
	struct config *config;
	const struct rules *output_rules; /* may be NULL */
	struct rule_counts common_counts[RULES_MAX], output_counts[RULES_MAX];
	struct rule_redactor rule_redactor;
	struct redactor *redactor; /* for the catalog */
};

/* `file` and `output_dir` may be NULL. Logs a failure. */
enum exit_status filtering_init(struct filtering *filtering, const struct arguments *arguments,
				const char *file, const char *output_dir);
/* Gives an export the rules. Logs and returns false if there are too many. */
bool filtering_apply(struct filtering *filtering, struct export_options *options,
		     struct export_route *route);
bool filtering_has_rules(const struct filtering *filtering);
/* Says what each rule matched. */
void filtering_report(const struct filtering *filtering);
void filtering_free(struct filtering *filtering);
