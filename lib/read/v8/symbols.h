/* lib/read/v8/symbols.h: the function symbols of an ELF file on this host.
 *
 * Only addresses are kept in memory; a name is read from the file when asked for.
 * Logs that name the same file share one table. */
#pragma once

#include "lib/read/origin.h"

struct symbol {
	uint64_t offset; /* in the file */
	uint32_t size;
};

/* NULL unless `path` is an ELF file that has not changed since the stream was recorded, and whose
 * code ends where that of the mapping did, `mapped_bytes` from the start of the file. */
struct symbol_table *symbol_table_open(struct origin *origin, const char *path,
				       uint64_t mapped_bytes);
/* Finds the function that holds a file offset, and appends its demangled name. */
bool symbol_table_find(const struct symbol_table *table, uint64_t offset, struct symbol *symbol,
		       struct buffer *name);
void symbol_table_close(struct symbol_table *table);
