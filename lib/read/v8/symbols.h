/* lib/read/v8/symbols.h: the function symbols of an ELF file on this host.
 *
 * Only addresses are kept in memory; a name is read from the file when asked for. All logs that
 * name the same file share one table, on any thread. Only two functions here wait for the disk. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

struct symbol_table;

/* Asks for the function at one offset of one file. */
struct symbol_query {
	/* If set, the table is opened first. The file must not have changed since `recorded_ns`,
	 * and its code must end where that of the mapping did, `mapped_bytes` from its start. */
	char *path;
	int64_t recorded_ns;
	uint64_t mapped_bytes;
	size_t max_bytes; /* for all tables together */

	struct symbol_table *table; /* a reference, or NULL */
	uint64_t offset;

	/* The answer. The name is demangled, and empty if there is none. */
	struct buffer name;
	uint64_t function_offset;
	uint32_t function_bytes;
};

/* Blocks on the disk. */
void symbol_query_run(struct symbol_query *query);
void symbol_query_free(struct symbol_query *query);

/* Moves an offset of the file to the start of the function that holds it. False if none does. */
bool symbol_table_find(const struct symbol_table *table, uint64_t *offset);
struct symbol_table *symbol_table_retain(struct symbol_table *table);
/* NULL is none. The table stays until symbol_tables_close_unused(). */
void symbol_table_release(struct symbol_table *table);

/* The memory of the tables that have a reference. */
size_t symbol_tables_bytes(void);
/* Blocks on the disk. */
void symbol_tables_close_unused(void);
