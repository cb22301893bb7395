/* Secrets in the elements of XML. */
#include "lib/redact/scan.h"

/* Each unclosed element costs a search to the end of the text. Past this many, the rest of the text
 * is redacted. */
#define MAX_UNCLOSED_ELEMENTS 8

static const char *end_tag_after(const struct scan *scan, const char *at, struct str name)
{
	for (; (at = memmem(at, (size_t)(scan->reader.end - at), "</", 2)); at += 2)
		if (!strncmp(at + 2, name.data, name.len) && !is_name_byte(at[2 + name.len]))
			return at;
	return NULL;
}

/* <KEY>VALUE</KEY>, and <name>KEY</name><value>VALUE</value>. The end tag tells an element from
 * the argument of a template. */
void scan_elements(struct scan *scan)
{
	unsigned unclosed_count = 0;
	bool is_named = false;

	for (const char *at = scan->text.data;
	     (at = memchr(at, '<', (size_t)(scan->reader.end - at)));) {
		struct str name = name_at(++at), local = name;

		if (*str_end(name) == ':') {
			local = name_at(str_end(name) + 1);
			name = str_between(at, str_end(local));
		}

		const char *start = str_end(name) + strcspn(str_end(name), "<>");

		if (!name.len || *start++ != '>' || start[-2] == '/')
			continue;

		enum key_kind kind = redaction_kind_of_key(scan->redaction, local);
		bool is_secret = kind >= KEY_WORD || (kind == KEY_PASS && scan->saw_user) ||
				 (is_named && (kind == KEY_VALUE || str_is(name, "string")));

		scan->saw_user |= kind == KEY_USER;
		is_named = kind == KEY_NAME &&
			   redaction_kind_of_label(scan->redaction, name_at(start));
		if (!is_secret)
			continue;

		const char *end = end_tag_after(scan, start, name);

		/* An element that was cut short is secret to its end. */
		if (!end && (++unclosed_count > MAX_UNCLOSED_ELEMENTS || !*strchrnul(start, '<')))
			end = scan->reader.end;
		if (end)
			at = scan_found(scan, str_between(start, end));
	}
}
