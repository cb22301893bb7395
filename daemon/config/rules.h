/* daemon/config/rules.h: reads the rules of a configuration. */
#pragma once

#include "daemon/config/setting.h"
#include "lib/redact/redaction.h"
#include "lib/rules/rule.h"

/* `redaction` is NULL for an output's rules, which come too late to redact. */
void config_read_rules(const struct setting *list, struct rules *rules,
		       struct redaction *redaction);
/* NULL if it is absent or wrong. */
struct expression *config_read_expression(const struct setting *setting);

/* Adds the rule for a --filter or --tree option. */
int config_add_filter(struct rules *rules, enum rule_kind kind, const char *expression,
		      struct error *error);

/* "10%" or "0.5 %" as a fraction from 0 to 1. */
bool parse_percentage(const char *text, double *share);
