#include "lib/read/foreign.h"

#include "lib/base/compiler.h"

static bool is_http(struct str head)
{
	static const char *const starts[] = { "GET /",    "POST /",   "PUT /",
					      "HEAD /",   "DELETE /", "PATCH /",
					      "OPTIONS ", "CONNECT ", "PRI * HTTP/" };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (str_starts_with(head, starts[i]))
			return true;
	return false;
}

static bool is_binary(struct str head)
{
	/* Logs hold colour codes and record separators. */
	static const char in_text[] = "\t\n\f\r\x1b\x1e";

	for (size_t i = 0; i < head.len; i++)
		if ((unsigned char)head.data[i] < ' ' &&
		    !memchr(in_text, head.data[i], sizeof(in_text) - 1))
			return true;
	return false;
}

const char *foreign_format(struct str head)
{
	if (is_http(head))
		return "this is HTTP, not a trace: write the events to the socket with no request around them";
	if (str_starts_with(head, "\x16\x03"))
		return "this is TLS, not a trace: connect without it";
	if (str_starts_with(head, "\x1f\x8b"))
		return "this is gzip data: unpack it first";
	if (str_starts_with(head, "\xff\xfe") || str_starts_with(head, "\xfe\xff"))
		return "this is UTF-16 text: send UTF-8";
	/* JSON is taken on its first byte, however little has arrived. */
	if (*head.data != '{' && *head.data != '[' && is_binary(head))
		return "this is binary data, not a trace in a known format";
	return NULL;
}
