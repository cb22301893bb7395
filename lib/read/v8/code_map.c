#include "lib/read/v8/code_map.h"

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"

/* With its place in the index and malloc's headers. */
#define BYTES_PER_CODE 80
#define BYTES_PER_FUNCTION (sizeof(struct function) + 16)
#define BYTES_PER_SFI 48
#define MAX_TEXT_BYTES (16 * KiB)
#define MIN_CODES_TO_EVICT 64

/* The last code that overlaps that range, or NULL. `size` is not 0. */
static struct code *find_overlap(const struct code_map *map, uint64_t start, uint32_t size)
{
	struct code *code =
		address_index_floor(&map->index, start + MIN(size - 1, UINT64_MAX - start));

	return code && (code->start >= start || start - code->start < code->size) ? code : NULL;
}

static struct code *find_start(const struct code_map *map, uint64_t start)
{
	struct code *code = find_overlap(map, start, 1);

	return code && code->start == start ? code : NULL;
}

struct code *code_map_find(struct code_map *map, uint64_t address)
{
	struct code *code = find_overlap(map, address, 1);

	if (code)
		code_map_note_use(map, code);
	return code;
}

void code_map_init(struct code_map *map, struct origin *origin)
{
	struct read_context *context = origin->context;

	if (!context->code_maps)
		context->code_maps = must_alloc(sizeof(*context->code_maps));
	*map = (struct code_map){ .origin = origin,
				  .shared = context->code_maps,
				  .next = context->code_maps->first };
	map->shared->first = map;
	code_map_forget_callers(map);
}

static void release_function(struct code_map *map, struct function *function)
{
	if (!function || --function->references)
		return;
	origin_release(map->origin, BYTES_PER_FUNCTION + function->name_len + function->file_len);
	free(function);
}

static void release_inlining(struct code_map *map, struct code *code)
{
	if (!code->inlining)
		return;
	for (uint32_t i = 0; i < code->inlining->call_count; i++)
		release_function(map, code->inlining->calls[i].function);
	origin_release(map->origin, code->inlining->bytes);
	free(code->inlining);
	code->inlining = NULL;
}

static void take_out(struct code_map *map, struct code *code)
{
	address_index_remove(&map->index, code->start);
	map->count--;
	if (code->flags & CODE_CACHED)
		code_map_forget_callers(map);
}

static void remove_code(struct code_map *map, struct code *code)
{
	take_out(map, code);
	release_inlining(map, code);
	release_function(map, code->function);
	origin_release(map->origin, BYTES_PER_CODE);
	free(code);
}

static void remove_overlaps(struct code_map *map, uint64_t start, uint32_t size)
{
	for (struct code *old; (old = find_overlap(map, start, size));)
		remove_code(map, old);
	if (start - map->copy_start < map->copy_bytes || map->copy_start - start < size)
		code_map_forget_callers(map);
}

static void put_in(struct code_map *map, struct code *code)
{
	remove_overlaps(map, code->start, code->size);
	address_index_add(&map->index, code->start, code);
	code->flags &= 0xf & ~CODE_CACHED;
	map->count++;
}

static struct function *function_in(uint64_t map_value)
{
	return (struct function *)map_value; // NOLINT(performance-no-int-to-ptr)
}

struct function *code_map_function(const struct code_map *map, uint64_t sfi)
{
	return function_in(map_get(&map->function_of_sfi, sfi));
}

static void forget_sfi(struct code_map *map, uint64_t sfi)
{
	struct function *function = code_map_function(map, sfi);

	if (!function)
		return;
	map_remove(&map->function_of_sfi, sfi);
	origin_release(map->origin, BYTES_PER_SFI);
	release_function(map, function);
}

/* V8 does not log the death of a function, so one that has no code left is taken to be dead. */
static void forget_functions_without_code(struct code_map *map)
{
	struct map old = map->function_of_sfi;

	map->function_of_sfi = (struct map){ 0 };
	for (size_t i = 0; i < old.capacity; i++) {
		struct function *function = function_in(old.slots[i].value);

		if (function && function->references > 1) {
			map_set(&map->function_of_sfi, old.slots[i].key, old.slots[i].value);
		} else if (function) {
			origin_release(map->origin, BYTES_PER_SFI);
			release_function(map, function);
		}
	}
	map_free(&old);
}

struct visiting {
	void (*visit)(void *context, const struct code *code);
	void *context;
};

static void visit_item(void *context, void *code)
{
	const struct visiting *visiting = context;

	visiting->visit(visiting->context, code);
}

void code_map_visit(const struct code_map *map,
		    void (*visit)(void *context, const struct code *code), void *context)
{
	address_index_visit(&map->index, visit_item, &(struct visiting){ visit, context });
}

static void collect(void *next, const struct code *code)
{
	*(*(const struct code ***)next)++ = code;
}

/* Builtins are evicted last, because they are logged only once and may be needed at any time. */
static int by_eviction_order(const void *left, const void *right, void *map)
{
	const struct code *codes[] = { *(struct code *const *)left, *(struct code *const *)right };
	int ages[2];

	for (int i = 0; i < 2; i++)
		ages[i] = codes[i]->flags & CODE_BUILTIN
				  ? -1
				  : (int)((((struct code_map *)map)->clock - codes[i]->used_at) &
					  0xfffffff);
	return ages[1] - ages[0];
}

static void evict(struct code_map *map, size_t evict_count)
{
	struct code **codes = must_alloc(map->count * sizeof(struct code *)), **next = codes;

	code_map_visit(map, collect, &next);
	if (evict_count < map->count)
		qsort_r(codes, map->count, sizeof(struct code *), by_eviction_order, map);
	for (size_t i = 0; i < evict_count; i++)
		remove_code(map, codes[i]);
	forget_functions_without_code(map);
	free(codes);
}

/* It may remove code, from this map too. */
static bool reserve(struct code_map *map, size_t bytes)
{
	while (!origin_reserve(map->origin, bytes)) {
		struct code_map *largest = map;

		for (struct code_map *other = map->shared->first; other; other = other->next)
			if (other->count > largest->count)
				largest = other;
		if (largest->count < MIN_CODES_TO_EVICT)
			return false;
		largest->origin->counts->reasons[REASON_CODE_FORGOTTEN] += largest->count / 4;
		evict(largest, largest->count / 4);
	}
	return true;
}

struct call_site function_site(const struct function *function)
{
	return (struct call_site){ { function->text, function->name_len },
				   { function->text + function->name_len, function->file_len },
				   function->line,
				   function->column };
}

static bool is_at(const struct function *function, struct call_site site)
{
	struct call_site own = function_site(function);

	return own.line == site.line && own.column == site.column &&
	       str_equal(own.name, site.name) && str_equal(own.file, site.file);
}

static struct function *new_function(struct call_site site)
{
	struct function *function = must_alloc(sizeof(*function) + site.name.len + site.file.len);

	*function = (struct function){ .references = 1,
				       .line = site.line,
				       .column = site.column,
				       .name_len = (uint16_t)site.name.len,
				       .file_len = (uint16_t)site.file.len };
	put_bytes(put_bytes(function->text, site.name.data, site.name.len), site.file.data,
		  site.file.len);
	return function;
}

struct code *code_map_add(struct code_map *map, uint64_t start, uint32_t size,
			  struct call_site site, uint64_t sfi)
{
	map->origin->counts->reasons[REASON_NAME_SHORTENED] +=
		MAX(site.name.len, site.file.len) > MAX_TEXT_BYTES;
	site.name = utf8_prefix(site.name, MAX_TEXT_BYTES);
	site.file = utf8_prefix(site.file, MAX_TEXT_BYTES);

	size_t function_bytes =
		BYTES_PER_FUNCTION + site.name.len + site.file.len + (sfi ? BYTES_PER_SFI : 0);

	size = MAX(size, 1);
	if (!reserve(map, BYTES_PER_CODE + function_bytes)) {
		/* Remove the old code too, so that its name is not shown for the new code. */
		remove_overlaps(map, start, size);
		map->origin->counts->reasons[REASON_CODE_FORGOTTEN]++;
		return NULL;
	}

	struct code *code = must_alloc(sizeof(*code));
	struct function *function = sfi ? code_map_function(map, sfi) : NULL;

	if (function && is_at(function, site)) {
		origin_release(map->origin, function_bytes);
		function->references++;
	} else {
		function = new_function(site);
		if (sfi) {
			forget_sfi(map, sfi);
			function->references++;
			map_set(&map->function_of_sfi, sfi, (uintptr_t)function);
		}
	}
	*code = (struct code){ .start = start,
			       .size = size,
			       .used_at = map->clock & 0xfffffff,
			       .function = function };
	put_in(map, code);
	if (map->function_of_sfi.count > 2 * map->count + 1024)
		forget_functions_without_code(map);
	return code;
}

bool code_map_move(struct code_map *map, uint64_t from, uint64_t to)
{
	struct code *code = find_start(map, from);

	if (!code)
		return false;
	take_out(map, code);
	code->start = to;
	put_in(map, code);
	return true;
}

bool code_map_delete(struct code_map *map, uint64_t start)
{
	struct code *code = find_start(map, start);

	if (code)
		remove_code(map, code);
	return code;
}

void code_map_move_sfi(struct code_map *map, uint64_t from, uint64_t to)
{
	uint64_t function = map_get(&map->function_of_sfi, from);

	/* An address of 0 means none. */
	if (!to) {
		forget_sfi(map, from);
		return;
	}
	map_remove(&map->function_of_sfi, from);
	forget_sfi(map, to);
	if (function)
		map_set(&map->function_of_sfi, to, function);
}

struct inlining *code_map_add_inlining(struct code_map *map, uint64_t start, uint32_t range_count,
				       uint32_t call_count)
{
	size_t bytes = sizeof(struct inlining) + call_count * sizeof(struct inlined_call) +
		       range_count * sizeof(struct inlined_range);

	if (!reserve(map, bytes))
		return NULL;

	struct code *code = find_start(map, start);

	if (!code) {
		origin_release(map->origin, bytes);
		return NULL;
	}
	if (code->flags & CODE_CACHED)
		code_map_forget_callers(map);
	release_inlining(map, code);
	code->inlining = must_alloc(bytes);
	*code->inlining =
		(struct inlining){ (uint32_t)bytes, range_count, call_count,
				   (struct inlined_range *)&code->inlining->calls[call_count] };
	return code->inlining;
}

void function_make_frame(struct function *function, struct catalog *catalog)
{
	function->frame = call_site_frame(catalog, function_site(function));
	function->generation = catalog->generation;
}

void code_map_free(struct code_map *map)
{
	struct code_map **link = &map->shared->first;

	evict(map, map->count);
	while (*link != map)
		link = &(*link)->next;
	*link = map->next;
}
