#include "daemon/net/allow_list.h"

#include <arpa/inet.h>
#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"

static struct in6_addr mapped(struct in_addr v4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), v4.s_addr } };
}

int allow_list_add(struct allow_list *list, const char *text, struct error *error)
{
	const char *slash = strchr(text, '/');
	char *host = must_format("%.*s", (int)strcspn(text, "/"), text);
	struct allowed_range range;
	struct in_addr v4;
	bool is_v4 = inet_pton(AF_INET, host, &v4) == 1,
	     valid = is_v4 || inet_pton(AF_INET6, host, &range.address) == 1;
	int64_t max_bits = is_v4 ? 32 : 128, bits = max_bits;

	free(host);
	if (!valid || (slash && (!decimal_to_integer(str_of(slash + 1), &bits) || bits < 0 ||
				 bits > max_bits)))
		return error_set(
			error, -EINVAL,
			"\"%s\" is no address or range; write one such as 10.1.2.3, 10.0.0.0/8 or fd00::/8",
			text);
	if (is_v4)
		range.address = mapped(v4);
	range.prefix_bits = (unsigned)(128 - max_bits + bits);
	ARRAY_RESERVE(list->ranges, list->capacity, list->count + 1);
	list->ranges[list->count++] = range;
	return 0;
}

static bool is_in_range(const struct allowed_range *range, struct in6_addr address)
{
	for (unsigned bit = 0; bit < range->prefix_bits; bit++)
		if ((range->address.s6_addr[bit / 8] ^ address.s6_addr[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

bool allow_list_allows(const struct allow_list *list, const struct address *peer)
{
	for (size_t i = 0; i < list->count; i++)
		if (is_in_range(&list->ranges[i], peer->any.sa_family == AF_INET
							  ? mapped(peer->v4.sin_addr)
							  : peer->v6.sin6_addr))
			return true;
	return !list->count;
}
