#include "daemon/commands/summary.h"

#include <stdio.h>

#include "lib/base/decimal.h"
#include "lib/base/units.h"

#define MAX_SHOWN_NAME_BYTES 160

enum exit_status summary_load(struct summary *summary, const struct arguments *arguments,
			      int filter_option, char *const *paths, size_t count)
{
	struct export_file file = { .format = &stats_format, .fd = -1, .sink = &summary->stats };
	struct export_route route = { .files = &file, .file_count = 1 };
	enum exit_status status =
		filtering_init(&summary->filtering, arguments, NULL, NULL, filter_option);

	summary->stats = (struct stats){ 0 };
	loader_init(&summary->loader);
	if (status)
		return status;
	if (!loader_load(&summary->loader, paths, count) ||
	    !loader_export(&summary->loader, &summary->filtering, &route))
		return EXIT_FAILED;
	loader_log_reasons(&summary->loader);
	return EXIT_DONE;
}

void summary_free(struct summary *summary)
{
	stats_free(&summary->stats);
	filtering_free(&summary->filtering);
	loader_free(&summary->loader);
}

bool summary_read_rows(const char *text, bool is_json, size_t *rows)
{
	int64_t number = is_json ? INT64_MAX : SUMMARY_DEFAULT_ROWS;

	if (text && (!decimal_to_integer(str_of(text), &number) || number < 1))
		return false;
	*rows = (size_t)number;
	return true;
}

static void print_text(struct str text)
{
	struct str shown = utf8_prefix(text, MAX_SHOWN_NAME_BYTES);
	struct buffer printable = { 0 };

	utf8_append_printable(&printable, shown);
	printf("%.*s%s", STR_ARG(buffer_str(&printable)), shown.len < text.len ? "..." : "");
	buffer_free(&printable);
}

void print_span_name(struct str name, bool is_async)
{
	print_text(name.len ? name : STR(UNNAMED_SLICE));
	puts(is_async ? " (async)" : "");
}

void print_function_name(struct str name, struct str file, uint32_t line)
{
	print_text(name.len ? name : STR(UNNAMED_FUNCTION));
	if (file.len) {
		fputs("  ", stdout);
		print_text(file);
	}
	printf(file.len && line ? ":%u\n" : "\n", line);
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
