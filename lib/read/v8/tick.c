/* Makes a stack sample of a tick, resolving its addresses against the code map as it is now. */
#include "lib/read/v8/callers.h"

static const char idle[] = "(idle)";

static void push_label(struct tick_frames *frames, const char *label)
{
	tick_frames_push(frames, label_frame(frames->catalog, label));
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

static void push_leaf(struct v8_log *log, struct tick_frames *frames, uint64_t address)
{
	const struct code *code = v8_find_code(log, address);
	uint32_t native = code ? 0 : natives_frame(&log->natives, address);

	if (code)
		tick_frames_push_code(frames, code, address);
	else if (native)
		tick_frames_push(frames, native);
	else
		push_label(frames, "(unknown)");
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
	return !natives_covers(&log->natives, leaf) || v8_find_code(log, leaf) ||
	       natives_prefetch(&log->natives, leaf);
}

bool v8_read_tick(struct v8_log *log, struct str fields)
{
	struct str line = fields;
	struct tick_frames frames;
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
		tick_frames_push_code(&frames, caller, top_of_stack - 1);

	struct str stack =
		v8_stack_of_tick(log, line, fields, in_callback ? top_of_stack : pc, &frames);

	if (!stack.len) {
		push_label(&frames, "(interpreter)");
		stack = v8_stack_of_tick(log, line, STR(""), 0, &frames);
	}
	/* An idle tick weighs nothing, so that it is a gap in a flame graph. */
	v8_emit(log,
		(struct event){ .kind = EVENT_SAMPLE,
				.flags = EVENT_NOMINAL,
				.ts_ns = ts_ns,
				.dur_ns = label == idle ? 0 : log->interval_ns },
		stack, false);
	return true;
}
