/* Makes a stack sample of a tick, resolving its addresses against the code map as it is now. */
#include "lib/read/v8/log.h"

/* Node 20 runs its builtins from an unlogged copy at the end of the code range. */
#define MAJOR_WITH_COPIED_BUILTINS 11
#define CODE_RANGE_BYTES (512 * MiB)
#define BUILTINS_ALIGNMENT (256 * KiB)

static const char idle[] = "(idle)";

/* The stack being made, leaf first. */
struct frames {
	uint32_t items[V8_MAX_FRAMES];
	size_t count;
	struct catalog *catalog;
};

ALWAYS_INLINE void push(struct frames *frames, uint32_t frame)
{
	if (likely(frames->count < V8_MAX_FRAMES))
		frames->items[frames->count++] = frame;
}

static void push_label(struct frames *frames, const char *label)
{
	push(frames, label_frame(frames->catalog, label));
}

/* The label for a VM state, or NULL if that state needs no frame of its own. */
static const char *state_label(const struct v8_log *log, int64_t state)
{
	static const char gc[] = "(garbage collector)", compiler[] = "(compiler)",
			  parser[] = "(parser)", bytecode[] = "(bytecode compiler)";
	static const char *const in_2013[11] = { NULL, gc, compiler, compiler };
	static const char *const to_v6[11] = { NULL, gc,   compiler, NULL,
					       NULL, idle, parser,   bytecode };
	static const char *const to_v8[11] = { NULL,     gc,   parser, bytecode,
					       compiler, NULL, NULL,   idle };
	static const char *const today[11] = { NULL,     gc,          parser, bytecode,
					       compiler, NULL,        NULL,   "(atomics wait)",
					       idle,     "(logging)", idle };
	int64_t version = log->major * 100 + log->minor;

	if (state < 0 || state >= (int64_t)COUNT_OF(today))
		return NULL;
	return (!version ? in_2013 : version < 603 ? to_v6 : version < 900 ? to_v8 : today)[state];
}

static struct code *find_copied_builtin(struct v8_log *log, uint64_t address)
{
	uint64_t size = (log->builtins_end - log->builtins_start + BUILTINS_ALIGNMENT - 1) /
			BUILTINS_ALIGNMENT * BUILTINS_ALIGNMENT;
	uint64_t offset = address - (log->code_range + CODE_RANGE_BYTES - size);

	if (log->major != MAJOR_WITH_COPIED_BUILTINS || !log->code_range || offset >= size)
		return NULL;
	return code_map_find(&log->code, log->builtins_start + offset);
}

ALWAYS_INLINE struct code *find_code(struct v8_log *log, uint64_t address)
{
	struct code *code = code_map_find(&log->code, address);

	return likely(code) ? code : find_copied_builtin(log, address);
}

static void push_inlined(struct frames *frames, const struct inlining *inlining, uint64_t offset)
{
	uint32_t low = 0, high = inlining->range_count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (inlining->ranges[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	for (uint32_t call = low ? inlining->ranges[low - 1].call : 0; call;
	     call = inlining->calls[call - 1].caller)
		if (inlining->calls[call - 1].function)
			push(frames,
			     function_frame(inlining->calls[call - 1].function, frames->catalog));
}

/* `address` is inside the instruction that runs, or that made the call. */
ALWAYS_INLINE void push_code(struct frames *frames, const struct code *code, uint64_t address)
{
	if (code->flags & CODE_HIDDEN)
		return;
	if (code->inlining)
		push_inlined(frames, code->inlining, address - code->start);
	push(frames, function_frame(code->function, frames->catalog));
}

static void push_leaf(struct v8_log *log, struct frames *frames, uint64_t address)
{
	const struct code *code = find_code(log, address);
	uint32_t native = code ? 0 : natives_frame(&log->natives, address);

	if (code)
		push_code(frames, code, address);
	else if (native)
		push(frames, native);
	else
		push_label(frames, "(unknown)");
}

/* A frame that starts with a sign is an offset from the last such frame, or from the leaf. */
static bool take_relative(struct str *fields, uint64_t *running)
{
	struct str field = v8_take_field(fields);
	uint64_t offset = 0;

	if (field.len < 2 || (*field.data != '+' && *field.data != '-'))
		return false;
	for (size_t i = v8_next_is_hex(str_after(field, 1)) ? 3 : 1; i < field.len; i++)
		offset = offset << 4 | (uint64_t)(hex_digit(field.data[i]) & 15);
	*running += *field.data == '+' ? offset : -offset;
	return true;
}

/* Callers that are not known are left out, as is the word "overflow". Notes in `starts` how much
 * text was left and how many frames there were at each caller. Returns the number of callers, or
 * SIZE_MAX if they cannot be reused. */
static size_t push_new_callers(struct v8_log *log, struct frames *frames, struct str fields,
			       uint64_t running, struct v8_caller starts[V8_MAX_CALLERS])
{
	size_t count = 0;
	bool is_reusable = true;

	while (fields.len) {
		uint64_t address;

		starts[count++ % V8_MAX_CALLERS] =
			(struct v8_caller){ (uint32_t)fields.len, (uint32_t)frames->count };
		if (unlikely(!v8_take_address(&fields, &address))) {
			struct str rest = fields;
			bool relative = take_relative(&rest, &running);

			fields = rest;
			if (!relative)
				continue;
			address = running;
			is_reusable = false;
		}

		const struct code *code = find_code(log, address);
		uint32_t native = code ? 0 : natives_frame(&log->natives, address);

		if (code)
			push_code(frames, code, address - 1);
		else if (native)
			push(frames, native);
	}
	return is_reusable ? count : SIZE_MAX;
}

/* It may be short by less than a word. */
static size_t common_suffix_bytes(struct str a, struct str b)
{
	const size_t word = sizeof(uint64_t);
	size_t len = 0, most = MIN(a.len, b.len);

	while (len + word <= most &&
	       load_u64(str_end(a) - len - word) == load_u64(str_end(b) - len - word))
		len += word;
	return len;
}

/* Keeps the callers that `fields` ends with too, comma included, and returns the innermost. */
static struct v8_caller keep_shared_callers(struct v8_callers *last, struct str fields,
					    const struct catalog *catalog)
{
	size_t shared_bytes = last->count && last->generation == catalog->generation
				      ? common_suffix_bytes(last->text, fields)
				      : 0;

	while (last->count && last->items[last->count - 1].text_bytes >= shared_bytes)
		last->count--;
	last->text = fields;
	last->generation = catalog->generation;
	return last->count ? last->items[last->count - 1] : (struct v8_caller){ 0 };
}

static void push_callers(struct v8_log *log, struct frames *frames, struct str fields,
			 uint64_t running)
{
	struct v8_callers *last = log->last_callers;
	struct v8_caller shared = keep_shared_callers(last, fields, frames->catalog);
	struct v8_caller starts[V8_MAX_CALLERS];
	uint32_t *shared_frames = last->frames + V8_MAX_FRAMES - shared.frame_count;
	size_t first = frames->count;
	size_t count = push_new_callers(log, frames,
					(struct str){ fields.data, fields.len - shared.text_bytes },
					running, starts);
	size_t added = frames->count - first;
	size_t copied = MIN(shared.frame_count, V8_MAX_FRAMES - frames->count);

	memcpy(frames->items + frames->count, shared_frames, copied * sizeof(uint32_t));
	frames->count += copied;
	if (count > V8_MAX_CALLERS - last->count || frames->count == V8_MAX_FRAMES) {
		last->count = 0;
		return;
	}
	memcpy(shared_frames - added, frames->items + first, added * sizeof(uint32_t));
	while (count--)
		last->items[last->count++] =
			(struct v8_caller){ starts[count].text_bytes + shared.text_bytes,
					    (uint32_t)frames->count - starts[count].frame_count };
}

/* The layout is detected from the line itself, because the oldest logs give no version. */
bool v8_take_tick_time(struct str *fields, uint64_t *pc, int64_t *ns)
{
	uint64_t sp;

	*ns = -1;
	if (!v8_take_address(fields, pc))
		return false;
	if (!v8_next_is_hex(*fields))
		return v8_take_time(fields, ns);
	if (!v8_take_address(fields, &sp))
		return false;

	struct str ahead = *fields;

	v8_take_field(&ahead);
	v8_take_field(&ahead);
	return !v8_next_is_hex(ahead) || v8_take_time(fields, ns);
}

bool v8_prefetch_tick(struct v8_log *log, struct str fields)
{
	uint64_t leaf;
	int64_t ts_ns, in_callback;

	if (!v8_take_tick_time(&fields, &leaf, &ts_ns) || !v8_take_integer(&fields, &in_callback) ||
	    (in_callback && !v8_take_address(&fields, &leaf)))
		return true;
	return !natives_covers(&log->natives, leaf) || find_code(log, leaf) ||
	       natives_prefetch(&log->natives, leaf);
}

bool v8_read_tick(struct v8_log *log, struct str fields)
{
	struct frames frames;
	uint64_t pc, top_of_stack;
	int64_t ts_ns, in_callback, state;

	if (!v8_take_tick_time(&fields, &pc, &ts_ns) || !v8_take_integer(&fields, &in_callback) ||
	    !v8_take_address(&fields, &top_of_stack) || !v8_take_integer(&fields, &state))
		return false;
	if (ts_ns < 0)
		ts_ns = (int64_t)log->tick_count * log->interval_ns;
	log->tick_count++;
	log->code.clock++;
	if (log->origin->replaying)
		return true;

	frames.count = 0;
	frames.catalog = origin_catalog(log->origin);

	push_leaf(log, &frames, in_callback ? top_of_stack : pc);

	const struct code *caller =
		in_callback || !top_of_stack ? NULL : code_map_find(&log->code, top_of_stack);
	const char *label = state_label(log, state);

	if (label)
		push_label(&frames, label);
	/* Code with no frame of its own still has its return address on top of the stack. */
	if (caller && caller->flags & CODE_JAVASCRIPT)
		push_code(&frames, caller, top_of_stack - 1);
	push_callers(log, &frames, fields, in_callback ? top_of_stack : pc);
	if (!frames.count)
		push_label(&frames, "(interpreter)");
	stack_set_reversed(&log->origin->context->args, frames.items, frames.count);
	/* An idle tick weighs nothing, so that it is a gap in a flame graph. */
	v8_emit(log,
		(struct event){ .kind = EVENT_SAMPLE,
				.flags = EVENT_NOMINAL,

				.ts_ns = ts_ns,
				.dur_ns = label == idle ? 0 : log->interval_ns },
		buffer_str(&log->origin->context->args), false);
	return true;
}
