/* lib/read/firefox/table.h: the rows of a table, whether it is Gecko's {schema, data} or the
 * processed format's list for each column. */
#pragma once

#include "lib/read/document.h"

#define TABLE_MAX_COLUMNS 8
#define TABLE_MAX_POSITIONS 32

struct cell {
	const char *at;            /* NULL if it is null or missing */
	struct json_number number; /* `raw` is empty unless the cell is a number */
};

struct table {
	struct document *document;
	struct cell cells[TABLE_MAX_COLUMNS]; /* of the current row, in the order asked for */
	bool has_column[TABLE_MAX_COLUMNS];

	size_t column_count;
	bool has_schema;
	uint8_t column_at[TABLE_MAX_POSITIONS]; /* by position in a row: the column + 1 */
	struct json_scanner cursors[TABLE_MAX_COLUMNS];
	bool has_more[TABLE_MAX_COLUMNS];
};

/* `columns` end with NULL. A missing table has no rows. */
void table_open(struct table *table, struct document *document, const char *at,
		const char *const *columns);
bool table_next(struct table *table);

/* -1 if the cell holds no integer. */
ALWAYS_INLINE int64_t cell_index(const struct table *table, int column)
{
	return json_number_or(table->cells[column].number, -1);
}

/* Converts from milliseconds. */
static inline bool cell_ns(const struct table *table, int column, int64_t *ns)
{
	return json_number_scaled(table->cells[column].number, 6, ns);
}

/* Catalog numbers, by row. A zeroed list is empty. */
struct numbers {
	uint32_t *items;
	size_t count, capacity;
};

void numbers_add(struct numbers *numbers, uint32_t number);

/* 0 for a missing row. */
ALWAYS_INLINE uint32_t numbers_get(const struct numbers *numbers, int64_t row)
{
	return (uint64_t)row < numbers->count ? numbers->items[row] : 0;
}
