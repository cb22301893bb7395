/* lib/explain/named_args.h: an event's args, by the text of their keys. */
#pragma once

#include "lib/model/args.h"
#include "lib/model/event.h"

/* Its type is ARG_END, and its text empty, if there is none. */
static inline struct arg arg_named(const struct catalog *catalog, const struct event *event,
				   const char *key)
{
	uint32_t text = catalog_find_text(catalog, str_of(key));
	struct arg arg = text ? args_find(catalog, event_args(event), text) : (struct arg){ 0 };

	if (arg.type != ARG_STRING && arg.type != ARG_NUMBER)
		arg.text = STR("");
	return arg;
}

/* The first string under one of `keys`, which end with NULL. Valid until a text is added. */
static inline struct str first_string_arg(const struct catalog *catalog, const struct event *event,
					  const char *const *keys)
{
	struct str text = STR("");

	for (; *keys && !text.len; keys++)
		text = arg_named(catalog, event, *keys).text;
	return text;
}

/* A string as a text of the catalog, or 0. */
static inline uint32_t text_of_arg(struct catalog *catalog, const struct event *event,
				   const char *key)
{
	struct arg arg = arg_named(catalog, event, key);

	return arg.shared || !arg.text.len ? arg.shared : catalog_add_own_text(catalog, arg.text);
}
