#include "lib/explain/causes.h"

/* Another request is listed if it took at least this fraction of the time. */
#define LISTED_CULPRIT_DIVISOR 20
#define MIN_REPEATED_CALLS 4
#define MINOR_CAUSE_DIVISOR 5

const char *cause_kind_name(enum cause_kind kind)
{
	static const char *const names[] = { "cpu", "gc", "blocked", "wait", "unknown" };

	return names[kind];
}

static uint32_t index_of(struct causes *causes, struct cause_key key)
{
	uint64_t hash = hash_str(STR_OF_VALUE(key), 0), found = map_get(&causes->item_of_key, hash);

	if (found)
		return (uint32_t)found - 1;
	ARRAY_RESERVE(causes->items, causes->capacity, causes->count + 1);
	causes->items[causes->count] =
		(struct cause){ .key = key, .merged_into = (uint32_t)causes->count };
	map_set(&causes->item_of_key, hash, ++causes->count);
	return (uint32_t)causes->count - 1;
}

static void add_function(struct map *function_ns, uint64_t cause, uint32_t frame, int64_t ns)
{
	uint64_t key = cause << 32 | frame;

	map_set(function_ns, key, map_get(function_ns, key) + (uint64_t)ns);
}

void causes_add(struct causes *causes, const struct cause_part *part)
{
	if (part->ns <= 0)
		return;

	bool fits = causes->count < CAUSES_MAX ||
		    map_get(&causes->item_of_key, hash_str(STR_OF_VALUE(part->key), 0));
	uint32_t index =
		index_of(causes, fits ? part->key : (struct cause_key){ .kind = part->key.kind });
	struct cause *cause = &causes->items[index];

	cause->span =
		fits && (!cause->ns || cause->span == part->span) ? part->span : cause->key.pattern;
	cause->calls += part->call.first >= cause->last_call.after ||
			part->call.after <= cause->last_call.first;
	cause->last_call = part->call;
	cause_add_host(cause, part->host);
	cause->ns += part->ns;
	if (fits) {
		cause->by = cause->by ? cause->by : part->by;
		cause->running = cause->running ? cause->running : part->running;
		cause->is_call |= part->is_call;
	}
	if (part->allocation.bytes > cause->allocation.bytes)
		cause->allocation = part->allocation;
	if (part->frame)
		add_function(&causes->function_ns, index, part->frame, part->ns);
}

static void merge(struct causes *causes, size_t from, uint32_t into)
{
	struct cause *source = &causes->items[from], *target = &causes->items[into];
	bool is_same_span = source->key.pattern == target->key.pattern;

	if (is_same_span)
		target->span = !target->ns || target->span == source->span ? source->span
									   : target->key.pattern;
	cause_add_host(target, source->host);
	target->ns += source->ns;
	if (source->allocation.bytes > target->allocation.bytes && target->key.kind == CAUSE_GC)
		target->allocation = source->allocation;
	target->is_call |= source->is_call;
	if (is_same_span && !target->key.target)
		target->calls = MAX(target->calls, source->calls);
	source->ns = 0;
	source->merged_into = into;
}

static uint64_t callee_of(const struct cause *cause)
{
	return (uint64_t)cause->key.service << 32 | cause->key.callee;
}

/* The way to a callee and back, and its moments between waits, are part of its largest wait. Of
 * calls in a row, so is whatever small work each one takes. */
static bool is_part_of(const struct cause *cause, const struct cause *wait)
{
	if (wait->calls >= MIN_REPEATED_CALLS && cause->ns < wait->ns / MINOR_CAUSE_DIVISOR)
		return true;
	return cause->key.kind == CAUSE_WAIT && !cause->key.on && !cause->key.target &&
	       cause->key.pattern == wait->key.pattern &&
	       (!wait->key.target || cause->ns < wait->ns);
}

static void merge_callees(struct causes *causes)
{
	struct map largest = { 0 };

	for (size_t i = 0; i < causes->count; i++) {
		const struct cause *cause = &causes->items[i];
		uint64_t found = map_get(&largest, callee_of(cause));

		if (cause->key.kind == CAUSE_WAIT && cause->key.callee && cause->key.on &&
		    (!found || causes->items[found - 1].ns < cause->ns))
			map_set(&largest, callee_of(cause), i + 1);
	}
	for (size_t i = 0; i < causes->count; i++) {
		uint64_t found = map_get(&largest, callee_of(&causes->items[i]));

		if (found && found != i + 1 &&
		    is_part_of(&causes->items[i], &causes->items[found - 1]))
			merge(causes, i, (uint32_t)found - 1);
	}
	map_free(&largest);
}

/* On a busy thread, a request waits a little for each of many others. */
static void merge_small_culprits(struct causes *causes, int64_t request_ns)
{
	for (size_t i = 0; i < causes->count; i++) {
		struct cause_key key = causes->items[i].key;

		if (!key.by_trace || !causes->items[i].ns ||
		    causes->items[i].ns >= request_ns / LISTED_CULPRIT_DIVISOR)
			continue;
		key.by_trace = 0;

		uint32_t into = index_of(causes, key);

		merge(causes, i, into);
		causes->items[into].requests += key.kind == CAUSE_BLOCKED;
	}
}

static void rank_function(struct cause *cause, struct cause_function function)
{
	for (size_t i = 0; i < CAUSE_MAX_FUNCTIONS; i++) {
		struct cause_function ranked = cause->functions[i];

		if (function.ns > ranked.ns ||
		    (function.ns == ranked.ns && function.frame < ranked.frame)) {
			cause->functions[i] = function;
			function = ranked;
		}
	}
}

static void rank_functions(struct causes *causes)
{
	const struct map *parts = &causes->function_ns;
	struct map merged = { 0 };

	for (size_t i = 0; i < parts->capacity; i++)
		if (parts->slots[i].value)
			add_function(&merged, causes->items[parts->slots[i].key >> 32].merged_into,
				     (uint32_t)parts->slots[i].key, (int64_t)parts->slots[i].value);
	for (size_t i = 0; i < merged.capacity; i++)
		if (merged.slots[i].value &&
		    causes->items[merged.slots[i].key >> 32].key.kind != CAUSE_WAIT)
			rank_function(&causes->items[merged.slots[i].key >> 32],
				      (struct cause_function){ (uint32_t)merged.slots[i].key,
							       (int64_t)merged.slots[i].value });
	map_free(&merged);
}

static int compare_causes(const void *first, const void *second)
{
	const struct cause *a = first, *b = second;

	return a->ns != b->ns ? DESCENDING(a->ns, b->ns)
			      : ASCENDING(a->merged_into, b->merged_into);
}

void causes_finish(struct causes *causes, int64_t request_ns)
{
	if (!causes->count)
		return;
	merge_callees(causes);
	merge_small_culprits(causes, request_ns);
	rank_functions(causes);
	qsort(causes->items, causes->count, sizeof(*causes->items), compare_causes);
	while (!causes->items[causes->count - 1].ns)
		causes->count--;
}

void causes_clear(struct causes *causes)
{
	causes->count = 0;
	map_free(&causes->item_of_key);
	map_free(&causes->function_ns);
}

void causes_free(struct causes *causes)
{
	causes_clear(causes);
	free(causes->items);
}
