#include "daemon/terminal/printing.h"

#include <stdio.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/write/format.h"

#define MAX_SHOWN_NAME_BYTES 160

static void append_text(struct buffer *out, struct str text)
{
	struct str shown = utf8_prefix(text, MAX_SHOWN_NAME_BYTES);

	utf8_append_printable(out, shown);
	buffer_format(out, "%s", shown.len < text.len ? "..." : "");
}

void append_span_name(struct buffer *out, struct str name, bool is_async)
{
	append_text(out, name.len ? name : STR(UNNAMED_SLICE));
	buffer_format(out, "%s", is_async ? " (async)" : "");
}

void append_service(struct buffer *out, struct str service)
{
	if (service.len) {
		buffer_format(out, "  in ");
		append_text(out, service);
	}
}

void append_span_row(struct buffer *out, const struct stats *stats, const struct catalog *catalog,
		     const struct span_stats *span)
{
	append_span_name(out, catalog_text(catalog, span->name), span->is_async);
	append_service(out, stats_service_name(stats, span));
	if (span->errors)
		buffer_format(out, "  (%s error%s)", format_count(span->errors).text,
			      plural_s(span->errors));
}

void append_function_name(struct buffer *out, struct str name, struct str file, uint32_t line)
{
	append_text(out, name.len ? name : STR(UNNAMED_FUNCTION));
	if (file.len) {
		buffer_format(out, "  ");
		append_text(out, file);
	}
	if (file.len && line)
		buffer_format(out, ":%u", line);
}

void print_span_row(const struct stats *stats, const struct catalog *catalog,
		    const struct span_stats *span)
{
	struct buffer text = { 0 };

	append_span_row(&text, stats, catalog, span);
	puts(text.data);
	buffer_free(&text);
}

void print_function_name(struct str name, struct str file, uint32_t line)
{
	struct buffer text = { 0 };

	append_function_name(&text, name, file, line);
	puts(text.data);
	buffer_free(&text);
}

void print_rest(size_t count, size_t rows)
{
	if (count > rows)
		printf("and %s more; --top shows them\n", format_count(count - rows).text);
}

void print_json(struct json_object *report)
{
	puts(json_object_to_json_string_ext(report, JSON_C_TO_STRING_PRETTY |
							    JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(report);
}

/* Goes by the name, since the locale of a terminal at the far end of ssh may not be installed. */
bool is_locale_utf8(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		const char *name = getenv(variables[i]);

		if (name && *name)
			return strcasestr(name, "utf-8") || strcasestr(name, "utf8");
	}
	return false;
}

void append_duration_column(struct buffer *out, int64_t ns)
{
	struct quantity_text time = format_duration(ns);

	buffer_format(out, "%10s", time.text);
}

void print_page(struct buffer *page)
{
	fwrite(buffer_str(page).data, 1, page->len, stdout);
	buffer_free(page);
}
