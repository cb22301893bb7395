#include "lib/read/firefox/table.h"

#include "lib/base/alloc.h"
#include "lib/base/suggest.h"

static void read_schema(struct table *table, struct json_scanner *scanner,
			const char *const *columns)
{
	struct json_string key;

	table->has_schema = true;
	JSON_EACH_MEMBER(scanner, key) {
		int column = word_index(key.raw, columns);
		int64_t position = json_take_integer(scanner, -1);

		if (column >= 0 && position >= 0 && position < TABLE_MAX_POSITIONS) {
			table->column_at[position] = (uint8_t)(column + 1);
			table->has_column[column] = true;
		}
	}
}

static void start_cursor(struct table *table, size_t cursor, const char *at)
{
	table->cursors[cursor] = document_scan_at(table->document, at);
	table->has_more[cursor] = json_enter(&table->cursors[cursor], '[', ']');
}

void table_open(struct table *table, struct document *document, const char *at,
		const char *const *columns)
{
	struct json_scanner scanner = document_scan_at(document, at);
	const char *lists[TABLE_MAX_COLUMNS] = { 0 }, *rows = NULL;
	struct json_string key;

	*table = (struct table){ .document = document };
	while (columns[table->column_count])
		table->column_count++;
	JSON_EACH_MEMBER(&scanner, key) {
		int column = word_index(key.raw, columns);

		if (json_peek(&scanner) == '{' && str_is(key.raw, "schema")) {
			read_schema(table, &scanner, columns);
			continue;
		}
		if (column >= 0 && *scanner.at == '[')
			lists[column] = scanner.at;
		if (str_is(key.raw, "data"))
			rows = scanner.at;
		if (rows && table->has_schema)
			break;
		document_skip(document, &scanner);
	}
	if (table->has_schema)
		start_cursor(table, 0, rows);
	for (size_t i = 0; !table->has_schema && i < table->column_count; i++) {
		table->has_column[i] = lists[i];
		start_cursor(table, i, lists[i]);
	}
}

ALWAYS_INLINE struct cell take_cell(struct json_scanner *scanner)
{
	const char *at = json_peek(scanner) == 'n' ? NULL : scanner->at;

	return (struct cell){ at, json_take_number(scanner) };
}

static void take_row(struct table *table)
{
	struct json_scanner *scanner = &table->cursors[0];
	size_t position = 0;

	if (json_peek(scanner) != '[') {
		json_skip(scanner);
		return;
	}
	JSON_EACH_ITEM(scanner) {
		struct cell cell = take_cell(scanner);

		if (position < TABLE_MAX_POSITIONS && table->column_at[position])
			table->cells[table->column_at[position] - 1] = cell;
		position++;
	}
}

bool table_next(struct table *table)
{
	bool any = false;

	memset(table->cells, 0, table->column_count * sizeof(*table->cells));
	for (size_t i = 0; i < (table->has_schema ? 1 : table->column_count); i++) {
		if (!table->has_more[i])
			continue;
		if (table->has_schema)
			take_row(table);
		else
			table->cells[i] = take_cell(&table->cursors[i]);
		table->has_more[i] = json_continue(&table->cursors[i], ']');
		if (!any)
			document_progress(table->document, table->cursors[i].at);
		any = true;
	}
	return any;
}

void numbers_add(struct numbers *numbers, uint32_t number)
{
	ARRAY_RESERVE(numbers->items, numbers->capacity, numbers->count + 1);
	numbers->items[numbers->count++] = number;
}
