#include "lib/read/v8/tick_frames.h"

/* Node 20 runs its builtins from an unlogged copy at the end of the code range. */
#define MAJOR_WITH_COPIED_BUILTINS 11
#define CODE_RANGE_BYTES (512 * MiB)
#define BUILTINS_ALIGNMENT (256 * KiB)

static struct code *find_copied_builtin(struct v8_log *log, uint64_t address)
{
	uint64_t size = (log->builtins_end - log->builtins_start + BUILTINS_ALIGNMENT - 1) /
			BUILTINS_ALIGNMENT * BUILTINS_ALIGNMENT;
	uint64_t start = log->code_range + CODE_RANGE_BYTES - size, offset = address - start;

	if (log->major != MAJOR_WITH_COPIED_BUILTINS || !log->code_range || offset >= size)
		return NULL;
	log->code.copy_start = start;
	log->code.copy_bytes = size;
	return code_map_find(&log->code, log->builtins_start + offset);
}

struct code *v8_find_code(struct v8_log *log, uint64_t address)
{
	struct code *code = code_map_find(&log->code, address);

	return likely(code) ? code : find_copied_builtin(log, address);
}

static void push_inlined(struct tick_frames *frames, const struct inlining *inlining,
			 uint64_t offset)
{
	const struct inlined_range *range = inlining->ranges;
	uint32_t count = inlining->range_count;

	if (!count || range->offset > offset)
		return;
	for (uint32_t half; (half = count / 2); count -= half)
		range = range[half].offset <= offset ? range + half : range;
	for (uint32_t call = range->call; call; call = inlining->calls[call - 1].caller)
		if (inlining->calls[call - 1].function)
			tick_frames_push(frames, function_frame(inlining->calls[call - 1].function,
								frames->catalog));
}

void tick_frames_push_code(struct tick_frames *frames, const struct code *code, uint64_t address)
{
	if (code->flags & CODE_HIDDEN)
		return;
	if (code->inlining)
		push_inlined(frames, code->inlining, address - code->start);
	tick_frames_push(frames, function_frame(code->function, frames->catalog));
}
