/* Only the tree is read. The sizes in "samples" add up to more, and may name no node. */
#include "lib/read/v8/heapprofile.h"

#include "lib/read/heap_sample.h"
#include "lib/read/reader.h"

/* The daemon holds all samples of an event at once, and a small tree can have many deep stacks.
 * Past this, a sample keeps only its own function. */
#define MAX_LIVE_STACK_BYTES (4 * MiB)

static void fold_callers(struct origin *origin, struct buffer *stack)
{
	uint32_t frames[2] = { 0 }, frame;

	EACH_FRAME(frame, buffer_str(stack))
		frames[0] = frame;
	stack_set_folded(origin, stack, frames, 1, true);
}

static void emit(struct heap_profile *profile, struct node_hits bytes)
{
	struct origin *origin = profile->origin;
	struct buffer *stack = &origin->context->args;
	struct event sample = { .count = profile->document || !profile->sample_count };

	if (!profile->sample_count++) {
		profile->thread =
			origin_thread(origin, profile->pid, heap_thread_identity(profile->heap));
		origin_describe_heap(origin, profile->thread, profile->heap);
	}
	if (sample.count)
		origin_count_received(origin);
	sample.thread = profile->thread;
	sample.ts_ns = origin_time(origin, profile->ts_ns);
	call_tree_stack(&profile->nodes, bytes.node, stack);
	profile->stack_bytes += stack->len;
	if (origin->context->live && profile->stack_bytes > MAX_LIVE_STACK_BYTES)
		fold_callers(origin, stack);
	origin_emit_heap_sample(origin, sample, bytes.count, buffer_str(stack));
	origin_describe_process(origin);
	event_buffer_flush_if_full(origin->context->event_buffer);
}

static void put_size(struct node_sizes *sizes, struct node_hits bytes)
{
	struct heap_profile *profile = CONTAINER_OF(sizes, struct heap_profile, sizes);

	if (bytes.count > HEAP_SAMPLE_MAX_BYTES)
		profile->is_too_large = true;
	else
		emit(profile, bytes);
}

/* Returns whether there was one. */
static bool read_tree(struct heap_profile *profile, struct json_scanner *scanner,
		      const char **problem)
{
	bool has_tree = false;
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key) {
		char first = has_tree ? '\0' : json_peek(scanner);

		if (first == '{' && str_is(key.raw, "profile")) {
			has_tree = read_tree(profile, scanner, problem);
		} else if (first == '{' ? str_is(key.raw, "head")
					: first == '[' && str_is(key.raw, "nodes")) {
			has_tree = true;
			if (v8_profile_read_sizes(&profile->nodes, scanner, profile->document,
						  &profile->sizes))
				*problem = "the heap profile's call tree is too large to keep";
		} else {
			document_skip(profile->document, scanner);
		}
	}
	return has_tree;
}

const char *heap_profile_read(struct heap_profile *profile, struct json_scanner *scanner,
			      struct document *document)
{
	const char *problem = NULL;

	profile->nodes.origin = profile->origin;
	profile->sizes.put = put_size;
	profile->document = document;
	if (!read_tree(profile, scanner, &problem))
		problem = "a heap profile needs a \"head\" or \"nodes\"";
	if (profile->is_too_large)
		problem = "a \"selfSize\" in the heap profile is out of range";
	/* That nothing is in use any more is a result too. */
	if (!problem && !scanner->error && !profile->sample_count && !document)
		emit(profile, (struct node_hits){ UINT64_MAX / 2, 0 });
	call_tree_free(&profile->nodes);
	return problem;
}

static const char *find_key(const struct json_scanner *value, const char *key)
{
	const char *at = memmem(value->at, (size_t)(value->end - value->at), key, strlen(key));

	return at ? at : value->end;
}

/* An old .cpuprofile has a "head" too. The members may come in any order, with all of the tree
 * before the first that tells, so the text is searched. */
static bool recognises_member(struct str key, struct json_scanner *value)
{
	if (json_peek(value) != '{' || !(str_is(key, "head") || str_is(key, "profile")))
		return false;

	const char *hits = find_key(value, "\"hitCount\"");

	return find_key(value, "\"selfSize\"") < hits ||
	       (str_is(key, "head") && hits == value->end &&
		find_key(value, "\"callFrame\"") < value->end &&
		find_key(value, "\"startTime\"") == value->end);
}

static void read_document(struct document *document)
{
	struct heap_profile profile = { .origin = document->origin,
					.pid.number = document->origin->default_pid,
					.heap.kind = HEAP_LIVE };
	struct json_scanner scanner = document_scan(document);
	const char *problem = heap_profile_read(&profile, &scanner, document);

	document_check(document, &scanner, problem);
}

const struct reader heapprofile_reader = {
	.name = "heapprofile",
	.without_events = "a heap profile in which nothing was sampled",
	.recognises_member = recognises_member,
	.read_document = read_document,
};
