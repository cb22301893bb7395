/* Frames and stacks, and the symbols that a symbolizer has appended to the file.
 *
 * An address stands for one frame, or for several if functions were inlined there. Such a list is
 * encoded in 64 bits: its length in the upper half, and its index in `inlined_frames` in the
 * lower. */
#include <inttypes.h>

#include "lib/read/call_tree.h"
#include "lib/read/perfetto/trace.h"

/* The most frames at one address; further callers are left out. */
#define MAX_INLINED_FRAMES 64

static uint32_t add_frame(struct perfetto_trace *trace, ProtobufCBinaryData function,
			  ProtobufCBinaryData file, uint32_t line)
{
	struct frame frame = { .name = perfetto_add_text(trace, str_of_bytes(function)),
			       .line = line };

	frame.file = perfetto_add_text(trace, str_of_bytes(file));
	return catalog_add_frame(origin_catalog(trace->origin), frame);
}

static uint64_t hash_of_build_id(ProtobufCBinaryData build_id)
{
	return build_id.len ? hash_str(str_of_bytes(build_id), 0) : 0;
}

/* `module` is the hash of a build id, or the text of a path. */
static uint64_t symbol_at(const struct perfetto_trace *trace, uint64_t module, uint64_t address)
{
	return module ? map_get(&trace->symbol_of_address, hash_pair(address, module)) : 0;
}

/* Line numbers are dropped: each belongs to one instruction, and would split its function into
 * several frames. */
void perfetto_read_symbols(struct perfetto_trace *trace, const Pf__ModuleSymbols *module)
{
	struct buffer *frames = &trace->inlined_frames;
	uint64_t key = module->build_id.len ? hash_of_build_id(module->build_id)
					    : perfetto_add_text(trace, str_of_bytes(module->path));

	for (size_t i = 0; i < module->n_addresses; i++) {
		const Pf__AddressSymbols *symbols = module->addresses[i];
		uint64_t index = frames->len / sizeof(uint32_t), count = 0;

		for (size_t j = MIN(symbols->n_lines, MAX_INLINED_FRAMES); j--;) {
			const Pf__SourceLine *line = symbols->lines[j];

			if (!line->function.len)
				continue;

			uint32_t frame = add_frame(trace, line->function,
						   line->file.len ? line->file : module->path, 0);

			buffer_append(frames, &frame, sizeof(frame));
			count++;
		}
		if (count)
			map_set(&trace->symbol_of_address, hash_pair(symbols->address, key),
				count << 32 | index);
	}
}

static void intern_mapping(struct perfetto_trace *trace, const Pf__Mapping *mapping)
{
	trace->text.len = 0;
	for (size_t i = 0; i < mapping->n_path_iids && trace->text.len < MiB; i++) {
		struct str part = perfetto_text(
			trace, perfetto_interned(trace, INTERNED_PATH, mapping->path_iids[i]));

		if (!mapping->is_relative && (trace->is_ours || !str_starts_with(part, "/")))
			buffer_append_str(&trace->text, STR("/"));
		buffer_append_str(&trace->text, part);
	}
	perfetto_set_interned(
		trace, INTERNED_MAPPING, mapping->iid,
		catalog_add_text(origin_catalog(trace->origin), buffer_str(&trace->text)));
	perfetto_set_interned(
		trace, INTERNED_MAPPING_BUILD_ID, mapping->iid,
		map_get(&trace->sequence->interned[INTERNED_BUILD_ID], mapping->build_id_iid));
}

static uint32_t name_of_address(struct perfetto_trace *trace, uint32_t path, uint64_t address)
{
	trace->json.len = 0;
	buffer_format(&trace->json, "%.*s%s0x%" PRIx64,
		      STR_ARG(str_last_part(perfetto_text(trace, path))), path ? "+" : "", address);
	return perfetto_add_text(trace, buffer_str(&trace->json));
}

static uint64_t frames_of(struct perfetto_trace *trace, const Pf__Frame *interned)
{
	struct frame frame = {
		.name = perfetto_interned(trace, INTERNED_FUNCTION, interned->function_name_iid),
		.file = perfetto_interned(trace, INTERNED_MAPPING, interned->mapping_iid)
	};

	if (trace->is_ours) {
		frame.line = (uint32_t)interned->rel_pc;
		frame.column = (uint32_t)(interned->rel_pc >> 32);
		if (frame.file && str_starts_with(perfetto_text(trace, frame.name), "(anonymous)"))
			frame.name = 0;
	} else if (interned->has_rel_pc) {
		uint64_t build_id = map_get(&trace->sequence->interned[INTERNED_MAPPING_BUILD_ID],
					    interned->mapping_iid);
		uint64_t symbol = symbol_at(trace, build_id, interned->rel_pc);

		if (symbol || (symbol = symbol_at(trace, frame.file, interned->rel_pc)))
			return symbol;
		if (!frame.name)
			frame.name = name_of_address(trace, frame.file, interned->rel_pc);
	}
	if (interned->has_source_path_iid)
		frame.file =
			perfetto_interned(trace, INTERNED_SOURCE_PATH, interned->source_path_iid);
	return frame.name || frame.file ? catalog_add_frame(origin_catalog(trace->origin), frame)
					: 0;
}

/* `frames` are given root first. The result is valid until the next call. */
static struct str make_stack(struct perfetto_trace *trace, struct buffer *frames)
{
	trace->stack.len = 0;
	if (frames->len)
		stack_set_from_root(trace->origin, &trace->stack, (const uint32_t *)frames->data,
				    frames->len / sizeof(uint32_t));
	frames->len = 0;
	return buffer_str(&trace->stack);
}

static void intern_stack(struct perfetto_trace *trace, const Pf__Callstack *interned)
{
	struct buffer *stacks = &trace->sequence->stacks, *frames = &trace->frames;

	for (size_t i = 0; i < interned->n_frame_iids; i++) {
		uint64_t found = map_get(&trace->sequence->interned[INTERNED_FRAME],
					 interned->frame_iids[i]);
		uint32_t frame = found ? (uint32_t)found
				       : label_frame(origin_catalog(trace->origin), "(unknown)");

		if (found >> 32)
			buffer_append(frames, trace->inlined_frames.data + frame * sizeof(frame),
				      (found >> 32) * sizeof(frame));
		else
			buffer_append(frames, &frame, sizeof(frame));
	}

	struct str stack = make_stack(trace, frames);

	perfetto_set_interned(trace, INTERNED_STACK, interned->iid,
			      stack.len ? stacks->len + 1 : 0);
	buffer_commit(stacks, put_varint(buffer_room(stacks, VARINT_MAX_BYTES), stack.len));
	buffer_append_str(stacks, stack);
}

void perfetto_intern_stacks(struct perfetto_trace *trace, const Pf__InternedData *data)
{
	for (size_t i = 0; i < data->n_build_ids; i++)
		perfetto_set_interned(trace, INTERNED_BUILD_ID, data->build_ids[i]->iid,
				      hash_of_build_id(data->build_ids[i]->text));
	for (size_t i = 0; i < data->n_mappings; i++)
		intern_mapping(trace, data->mappings[i]);
	for (size_t i = 0; i < data->n_frames; i++)
		perfetto_set_interned(trace, INTERNED_FRAME, data->frames[i]->iid,
				      frames_of(trace, data->frames[i]));
	for (size_t i = 0; i < data->n_callstacks; i++)
		intern_stack(trace, data->callstacks[i]);
	for (size_t i = 0; i < data->n_source_locations; i++) {
		const Pf__SourceLocation *location = data->source_locations[i];

		perfetto_set_interned(
			trace, INTERNED_LOCATION, location->iid,
			add_frame(trace, location->function, location->file, location->line));
	}
}

struct str perfetto_stack(struct perfetto_trace *trace, const Pf__InlineCallstack *inline_stack,
			  uint64_t iid, bool with_lines)
{
	if (inline_stack) {
		for (size_t i = 0; i < inline_stack->n_frames; i++) {
			const Pf__SourceLine *line = inline_stack->frames[i];
			uint32_t frame =
				line->function.len || line->file.len
					? add_frame(trace, line->function, line->file,
						    with_lines ? line->line : 0)
					: label_frame(origin_catalog(trace->origin), "(unknown)");

			buffer_append(&trace->frames, &frame, sizeof(frame));
		}
		return make_stack(trace, &trace->frames);
	}

	size_t index = map_get(&trace->sequence->interned[INTERNED_STACK], iid);

	if (!index)
		return STR("");

	const char *stack = trace->sequence->stacks.data + index - 1;
	size_t len = take_varint(&stack);

	return (struct str){ stack, len };
}
