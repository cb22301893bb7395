#include "lib/read/perf/frames.h"

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/base/utf8.h"
#include "lib/read/call_tree.h"
#include "lib/read/demangle.h"
#include "lib/read/perf/header.h"

#define UNKNOWN "[unknown]"

void perf_stack_begin(struct perf_stack *stack)
{
	uint32_t generation = origin_catalog(stack->origin)->generation;

	if (stack->generation != generation)
		interner_free(&stack->lines);
	stack->generation = generation;
	stack->count = stack->inlined_count = 0;
	stack->has_more = false;
}

/* Both a symbol and a library may hold brackets, so this goes from the right. A symbol's own
 * parameters have no space before them. */
static struct str take_library(struct str *text)
{
	size_t depth = 0;

	for (size_t i = str_ends_with(*text, ")") ? text->len : 0; i--;) {
		depth += text->data[i] == ')';
		if (text->data[i] != '(' || --depth)
			continue;
		if (i && !perf_is_blank(text->data[i - 1]))
			break;

		struct str library = { text->data + i + 1, text->len - i - 2 };

		*text = perf_trim_end((struct str){ text->data, i });
		return library;
	}
	return STR("");
}

static struct str without_offset(struct str symbol)
{
	struct str before = symbol;

	while (before.len && hex_digit(str_end(before)[-1]) >= 0)
		before.len--;
	return str_ends_with(before, "+0x") ? (struct str){ before.data, before.len - 3 } : symbol;
}

/* An unknown symbol is named after its library, so that those of two libraries stay apart. */
static struct perf_line parse_line(struct perf_stack *stack, struct str text)
{
	struct str library = take_library(&text), symbol = without_offset(text);
	bool is_inlined = str_is(library, "inlined");

	stack->name.len = stack->file.len = 0;
	if (!is_inlined && !str_is(library, UNKNOWN))
		utf8_append_repaired(&stack->file, library);
	library = buffer_str(&stack->file);
	if (symbol.len && !str_is(symbol, UNKNOWN))
		demangle_append(&stack->name, symbol);
	else if (library.len)
		buffer_format(&stack->name, *library.data == '[' ? "%.*s" : "[%.*s]",
			      STR_ARG(str_last_part(library)));
	else
		buffer_append_str(&stack->name, STR(UNKNOWN));
	return (struct perf_line){ call_site_frame(
					   origin_catalog(stack->origin),
					   (struct call_site){ .name = buffer_str(&stack->name),
							       .file = library }),
				   is_inlined };
}

static struct perf_line find_line(struct perf_stack *stack, struct str text)
{
	uint32_t id = interner_probe(&stack->lines, text, false);

	if (likely(id != INTERNER_MISSING))
		return stack->known[id];
	if (interner_memory_bytes(&stack->lines) > PERF_MAX_KNOWN_BYTES)
		interner_free(&stack->lines);
	id = interner_add(&stack->lines, text);
	ARRAY_RESERVE(stack->known, stack->capacity, id + 1ul);
	return stack->known[id] = parse_line(stack, text);
}

/* perf prints no library for an inlined function. It is that of the function that holds it. */
static void give_library(struct perf_stack *stack, uint32_t holder)
{
	struct catalog *catalog = origin_catalog(stack->origin);

	for (size_t i = stack->count - stack->inlined_count; i < stack->count; i++) {
		struct frame frame = catalog_frame(catalog, stack->frames[i]);

		frame.file = catalog_frame(catalog, holder).file;
		stack->frames[i] = catalog_add_frame(catalog, frame);
	}
}

bool perf_stack_add(struct perf_stack *stack, struct str line)
{
	uint64_t address;
	const char *end = hex_take_digits(line.data, &address);

	if (end == line.data || end > str_end(line) ||
	    (end < str_end(line) && !perf_is_blank(*end)))
		return false;
	if (stack->count == STACK_MAX_DEPTH - 1) {
		stack->has_more = true;
		return true;
	}

	struct perf_line known =
		find_line(stack, perf_skip_blanks(str_between(end, str_end(line))));

	if (unlikely(stack->inlined_count)) {
		if (address == stack->inlined_address && !known.is_inlined)
			give_library(stack, known.frame);
		if (address != stack->inlined_address || !known.is_inlined)
			stack->inlined_count = 0;
	}
	stack->inlined_count += known.is_inlined;
	stack->inlined_address = address;
	stack->frames[stack->count++] = known.frame;
	return true;
}

struct str perf_stack_end(struct perf_stack *stack)
{
	struct buffer *out = &stack->origin->context->args;

	if (!stack->count)
		stack->frames[stack->count++] = label_frame(origin_catalog(stack->origin), UNKNOWN);
	stack_set_folded(stack->origin, out, stack->frames, stack->count, stack->has_more);
	return buffer_str(out);
}

void perf_stack_free(struct perf_stack *stack)
{
	interner_free(&stack->lines);
	free(stack->known);
	buffer_free(&stack->name);
	buffer_free(&stack->file);
}
