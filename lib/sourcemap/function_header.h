/* lib/sourcemap/function_header.h: finds a function and its name in original source.
 *
 * Each tool maps another part of a header: a modifier, `function`, the name, its end, the
 * parenthesis or the first parameter. So the parameters are found first, and the name from there.
 */
#pragma once

#include "lib/sourcemap/tokens.h"

struct function_header {
	uint32_t line; /* of the parameters, from 0 */
	bool knows_name;
	struct str name;     /* empty if it is anonymous; valid until the tokens move on */
	struct str accessor; /* "get", "set" or empty */
};

/* False if `position` is in no function's header. With `may_be_target` it may also be at what the
 * function is assigned to. */
bool function_header_find(struct tokens *tokens, text_position position, bool may_be_target,
			  struct function_header *header);
/* The same for an async function, in whose header or at whose body `position` is. */
bool function_header_find_async(struct tokens *tokens, text_position position,
				struct function_header *header);
