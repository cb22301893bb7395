#include "lib/explain/span_label.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/base/decimal.h"
#include "lib/base/utf8.h"
#include "lib/explain/named_args.h"

#define MAX_TEXT_BYTES 400
/* A shorter word with letters and digits is taken for a name, such as "sha256". */
#define MIN_TOKEN_BYTES 8
#define UUID_BYTES 36
#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

void labeller_init(struct labeller *labeller, const struct track_table *track_table)
{
	*labeller = (struct labeller){ .services.track_table = track_table };
	intern_text(&labeller->texts, STR(""));
}

uint32_t labeller_add(struct labeller *labeller, struct str text)
{
	text = utf8_prefix(text, MAX_TEXT_BYTES);

	uint32_t id = interner_find_text(&labeller->texts, text);

	if (id != INTERNER_MISSING)
		return id;
	return intern_text(&labeller->texts,
			   interner_memory_bytes(&labeller->texts) < LABELLER_MAX_BYTES
				   ? text
				   : STR("(other)"));
}

static bool starts_with_uuid(struct str text)
{
	if (text.len < UUID_BYTES)
		return false;
	for (size_t i = 0; i < UUID_BYTES; i++)
		if (i == 8 || i == 13 || i == 18 || i == 23 ? text.data[i] != '-'
							    : hex_digit(text.data[i]) < 0)
			return false;
	return true;
}

/* The length of the word that `text` starts with. In a path, that is a whole segment. */
static size_t take_word(struct str text, bool is_segment, bool *is_id)
{
	size_t len = 0, digits = 0, hex_digits = 0;

	*is_id = starts_with_uuid(text);
	if (*is_id)
		return UUID_BYTES;
	for (; len < text.len && (isalnum((unsigned char)text.data[len]) ||
				  (is_segment && text.data[len] && strchr("-_%", text.data[len])));
	     len++) {
		digits += is_digit(text.data[len]);
		hex_digits += hex_digit(text.data[len]) >= 0;
	}

	bool is_version = digits == len - 1 && *text.data == 'v';

	*is_id = digits && (digits == len || (is_segment && !is_version) ||
			    (len >= MIN_TOKEN_BYTES && hex_digits == len));
	return len;
}

/* In a query, the strings are values too. */
static void append_without_ids(struct buffer *out, struct str text, bool is_query)
{
	char previous = 0;

	for (text = utf8_prefix(text, MAX_TEXT_BYTES); text.len;) {
		bool is_id;
		size_t len = take_word(text, previous == '/', &is_id);

		if (!len && is_query && *text.data == '\'') {
			struct str rest = str_after(text, 1);

			str_take_until(&rest, '\'');
			len = text.len - rest.len;
			is_id = true;
		}
		len = MAX(len, 1);
		buffer_append_str(out, !is_id || previous == '$' ? (struct str){ text.data, len }
				       : is_query                ? STR("?")
				       : previous == ':'         ? STR("id")
								 : STR(":id"));
		previous = text.data[len - 1];
		text = str_after(text, len);
	}
}

static uint32_t add_without_ids(struct labeller *labeller, struct str text, bool is_query)
{
	labeller->pattern.len = 0;
	append_without_ids(&labeller->pattern, text, is_query);
	return labeller_add(labeller, buffer_str(&labeller->pattern));
}

static struct str path_of_url(struct str url)
{
	url = str_take_until(&url, '?');
	url = str_take_until(&url, '#');

	const char *scheme_end =
		str_starts_with(url, "/") ? NULL : memmem(url.data, url.len, "://", 3);

	if (!scheme_end)
		return url;
	url = str_between(scheme_end + 3, str_end(url));

	const char *slash = memchr(url.data, '/', url.len);

	return slash ? str_between(slash, str_end(url)) : STR("/");
}

/* OpenTelemetry names an HTTP span by its method alone, unless it knows the route. */
static void append_name(struct buffer *out, const struct catalog *catalog, const struct event *span)
{
	struct str name = catalog_text(catalog, span->name),
		   method = first_string_arg(catalog, span,
					     KEYS("http.request.method", "http.method"));
	struct str word = str_starts_with(name, "HTTP ") ? str_after(name, strlen("HTTP ")) : name;
	struct str path = STR("");

	if (str_equal(word, method) || (!method.len && !memchr(word.data, ' ', word.len)))
		path = path_of_url(first_string_arg(catalog, span,
						    KEYS("http.route", "url.template", "url.path",
							 "http.target", "url.full", "http.url")));
	buffer_append_str(out, path.len ? word : name);
	if (path.len) {
		buffer_format(out, " ");
		append_without_ids(out, path, false);
	}
}

static uint32_t add_peer(struct labeller *labeller, const struct catalog *catalog,
			 const struct event *span)
{
	struct buffer *peer = &labeller->name;
	int64_t port = MAX(arg_named(catalog, span, "server.port").integer,
			   arg_named(catalog, span, "net.peer.port").integer);

	peer->len = 0;
	buffer_append_str(peer, first_string_arg(catalog, span,
						 KEYS("peer", "server.address", "net.peer.name")));
	if (peer->len && port > 0)
		buffer_format(peer, ":%" PRId64, port);
	return labeller_add(labeller, buffer_str(peer));
}

struct span_label label_span(struct labeller *labeller, const struct event *span)
{
	const struct catalog *catalog = labeller->services.track_table->catalog;
	uint32_t service = service_of_event(&labeller->services, span);
	struct span_label label = {
		.service = labeller_add(labeller, interner_text(&labeller->services.names, service))
	};

	label.host = labeller_add(
		labeller,
		catalog_text(catalog,
			     process_info_of(labeller->services.track_table, span->thread)->host));
	labeller->name.len = 0;
	append_name(&labeller->name, catalog, span);
	label.name = labeller_add(labeller, buffer_str(&labeller->name));
	label.pattern = add_without_ids(labeller, buffer_str(&labeller->name), false);
	label.query = add_without_ids(
		labeller, first_string_arg(catalog, span, KEYS("db.query.text", "db.statement")),
		true);
	if (span_context_of(span)->kind == SPAN_KIND_CLIENT)
		label.peer = add_peer(labeller, catalog, span);
	return label;
}

void labeller_free(struct labeller *labeller)
{
	interner_free(&labeller->texts);
	services_free(&labeller->services);
	buffer_free(&labeller->name);
	buffer_free(&labeller->pattern);
}
