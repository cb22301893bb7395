#include "lib/json/lenient.h"

#include "lib/base/suggest.h"

bool json_has_member(struct json_scanner *scanner, const char *const *keys)
{
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key) {
		if (word_index(key.raw, keys) >= 0)
			return true;
		json_skip(scanner);
	}
	return false;
}
