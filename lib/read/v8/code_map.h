/* lib/read/v8/code_map.h: which function's code lies at which address.
 *
 * Ranges never overlap: new code evicts what it covers, because V8 does not log dead code. When the
 * budget for tables is used up, the largest map evicts its least recently used code. */
#pragma once

#include "lib/read/call_tree.h"
#include "lib/read/v8/address_index.h"

#define CALLER_CACHE_BITS 13

/* Shared by the tiers of one function, and by code that has it inlined. */
struct function {
	uint32_t references;
	uint32_t frame, generation; /* the frame is valid in that generation of the catalog */
	uint32_t line, column;
	uint16_t name_len, file_len;
	char text[]; /* the name, then the file */
};

/* Which functions were inlined where, in one piece of optimised code. */
struct inlining {
	uint32_t bytes, range_count, call_count;
	struct inlined_range {
		uint32_t offset; /* in the code; the range runs to the next one's */
		uint32_t call;   /* 1 + an index in `calls`, or 0 outside any */
	} * ranges;
	struct inlined_call {
		struct function *function; /* NULL if unknown */
		uint32_t caller;           /* as `call` above, and always an earlier one */
	} calls[];
};

enum code_flag {
	CODE_JAVASCRIPT = 1 << 0,
	CODE_BUILTIN = 1 << 1,
	CODE_HIDDEN = 1 << 2, /* part of the interpreter: its time is its caller's */
	CODE_CACHED = 1 << 3, /* a cached caller may point to it */
};

struct code {
	uint64_t start;
	uint32_t size;
	uint32_t used_at : 28, flags : 4;
	struct function *function;
	struct inlining *inlining;
};

/* What the maps of all streams share. */
struct code_maps {
	struct code_map *first;
	uint64_t last_epoch;
	/* The frames of recent return addresses: see callers.c. */
	struct cached_caller {
		struct caller_text {
			uint64_t low, high;
		} text;
		uint64_t epoch; /* it is valid while a map has this one */
		struct code *code;
		char stack[15];
		uint8_t stack_bytes;
	} callers[1 << CALLER_CACHE_BITS];
};

struct code_map {
	struct origin *origin;
	struct code_maps *shared;
	struct code_map *next;
	struct address_index index;
	size_t count;
	uint32_t clock; /* the owner advances it, to tell recent use from old */
	uint64_t epoch;
	uint32_t generation;             /* of the catalog that cached callers refer to */
	uint64_t copy_start, copy_bytes; /* cached callers here point to code that is elsewhere */
	struct map function_of_sfi;      /* holds a reference to each */
};

void code_map_init(struct code_map *map, struct origin *origin);
void code_map_free(struct code_map *map);

/* `sfi` is the function's own address, or 0. Returns NULL if there is no room. */
struct code *code_map_add(struct code_map *map, uint64_t start, uint32_t size,
			  struct call_site site, uint64_t sfi);
/* Both are false if no code starts at that address. */
bool code_map_move(struct code_map *map, uint64_t from, uint64_t to);
bool code_map_delete(struct code_map *map, uint64_t start);
void code_map_move_sfi(struct code_map *map, uint64_t from, uint64_t to);
/* NULL if unknown. */
struct function *code_map_function(const struct code_map *map, uint64_t sfi);
/* Gives the code at `start` a table with room for that much, to fill in. NULL if that cannot be.
 * The caller takes a reference to each function that it enters. */
struct inlining *code_map_add_inlining(struct code_map *map, uint64_t start, uint32_t range_count,
				       uint32_t call_count);

void code_map_visit(const struct code_map *map,
		    void (*visit)(void *context, const struct code *code), void *context);
struct call_site function_site(const struct function *function);

/* The code that holds `address`, or NULL. */
struct code *code_map_find(struct code_map *map, uint64_t address);
void function_make_frame(struct function *function, struct catalog *catalog);

ALWAYS_INLINE void code_map_note_use(const struct code_map *map, struct code *code)
{
	code->used_at = map->clock & 0xfffffff;
}

ALWAYS_INLINE void code_map_forget_callers(struct code_map *map)
{
	map->epoch = ++map->shared->last_epoch;
}

ALWAYS_INLINE void code_map_use_catalog(struct code_map *map, const struct catalog *catalog)
{
	if (unlikely(map->generation != catalog->generation))
		code_map_forget_callers(map);
	map->generation = catalog->generation;
}

ALWAYS_INLINE uint32_t function_frame(struct function *function, struct catalog *catalog)
{
	if (unlikely(function->generation != catalog->generation))
		function_make_frame(function, catalog);
	return function->frame;
}
