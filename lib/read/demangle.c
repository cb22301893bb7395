#include "lib/read/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "lib/base/utf8.h"

/* libiberty recurses, and keeps its tables on the stack. */
#define MAX_SYMBOL_BYTES 1024
/* A symbol can refer back to its own parts, so that its name grows exponentially. */
#define MAX_NAME_BYTES (16 * KiB)

struct name {
	char text[MAX_NAME_BYTES];
	size_t len;
	jmp_buf too_long;
};

/* libiberty has no way to be stopped. Its callback functions hold no heap memory, except while they
 * print a Rust name that is not ASCII. */
static void append_piece(const char *text, size_t len, void *context)
{
	struct name *name = context;

	if (len > sizeof(name->text) - name->len)
		longjmp(name->too_long, 1);
	memcpy(name->text + name->len, text, len);
	name->len += len;
}

/* Rust comes first, because its legacy symbols are valid C++ too. */
static bool demangle(const char *symbol, struct name *name)
{
	if (setjmp(name->too_long))
		return false;
	name->len = 0;
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append_piece, name))
		return true;
	name->len = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append_piece, name);
}

void demangle_append(struct buffer *out, struct str symbol)
{
	struct str rest = symbol, mangled = str_take_until(&rest, '@');

	if (str_starts_with(mangled, "_") && mangled.len <= MAX_SYMBOL_BYTES) {
		char text[MAX_SYMBOL_BYTES + 1];
		struct name name;

		memcpy(text, mangled.data, mangled.len);
		text[mangled.len] = '\0';
		if (demangle(text, &name)) {
			utf8_append_repaired(out, (struct str){ name.text, name.len });
			symbol = str_after(symbol, mangled.len);
		}
	}
	utf8_append_repaired(out, symbol);
}
