/* daemon/net/allow_list.h: the addresses that may connect. A zeroed list allows all. */
#pragma once

#include "daemon/net/address.h"

struct allow_list {
	struct allowed_range {
		struct in6_addr address; /* IPv4 is mapped into IPv6 */
		unsigned prefix_bits;
	} * ranges; /* to be freed */
	size_t count, capacity;
};

/* Adds "10.0.0.0/8", "fd00::/8" or one address. */
int allow_list_add(struct allow_list *list, const char *text, struct error *error);
bool allow_list_allows(const struct allow_list *list, const struct address *peer);
