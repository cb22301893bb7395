/* The saved state is a run of varints and of texts after their length, stored behind a checksum. A
 * change here changes SPOOL_VERSION. */
#include "lib/read/v8/saved_state.h"

struct saving {
	struct buffer *out;
	struct map sfi_of_function;
};

static void put_number(struct buffer *out, uint64_t number)
{
	buffer_commit(out, put_varint(buffer_room(out, VARINT_MAX_BYTES), number));
}

static void put_text(struct buffer *out, struct str text)
{
	put_number(out, text.len);
	buffer_append_str(out, text);
}

static struct str take_text(const char **at)
{
	size_t len = take_varint(at);

	*at += len;
	return (struct str){ *at - len, len };
}

static void put_function(struct saving *saving, const struct function *function)
{
	struct call_site site = function_site(function);

	put_number(saving->out, map_get(&saving->sfi_of_function, (uintptr_t)function));
	put_number(saving->out, (uint64_t)site.line << 32 | site.column);
	put_text(saving->out, site.name);
	put_text(saving->out, site.file);
}

static struct call_site take_function(const char **at, uint64_t *sfi)
{
	*sfi = take_varint(at);

	uint64_t position = take_varint(at);
	struct call_site site = { .name = take_text(at),
				  .line = (uint32_t)(position >> 32),
				  .column = (uint32_t)position };

	site.file = take_text(at);
	return site;
}

static void put_code(void *context, const struct code *code)
{
	struct saving *saving = context;

	put_number(saving->out, code->size);
	put_number(saving->out, code->start);
	put_number(saving->out, code->flags & ~(unsigned)CODE_CACHED);
	put_function(saving, code->function);
}

/* After all code, since it names functions by their address. */
static void put_inlining(void *context, const struct code *code)
{
	struct saving *saving = context;
	const struct inlining *inlining = code->inlining;

	if (!inlining)
		return;
	put_number(saving->out, inlining->call_count);
	put_number(saving->out, inlining->range_count);
	put_number(saving->out, code->start);
	for (uint32_t i = 0; i < inlining->call_count; i++) {
		put_number(saving->out, map_get(&saving->sfi_of_function,
						(uintptr_t)inlining->calls[i].function));
		put_number(saving->out, inlining->calls[i].caller);
	}
	buffer_append(saving->out, inlining->ranges,
		      inlining->range_count * sizeof(*inlining->ranges));
}

void v8_save(const struct v8_log *log, struct buffer *out)
{
	const uint64_t numbers[] = {
		(uint64_t)log->major, (uint64_t)log->minor, (uint64_t)log->interval_ns,
		log->tick_count,      log->builtins_start,  log->builtins_end,
		log->code_range,      log->natives.count
	};
	const struct map *functions = &log->code.function_of_sfi;
	struct saving saving = { .out = out };

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		put_number(out, numbers[i]);
	for (size_t i = 0; i < log->natives.count; i++) {
		put_text(out, str_of(log->natives.libraries[i].path));
		put_number(out, log->natives.libraries[i].start);
		put_number(out, log->natives.libraries[i].end);
	}
	put_text(out, buffer_str(&log->labels));
	put_text(out, buffer_str(&log->program));

	for (size_t i = 0; i < functions->capacity; i++)
		if (functions->slots[i].value)
			map_set(&saving.sfi_of_function, functions->slots[i].value,
				functions->slots[i].key);
	code_map_visit(&log->code, put_code, &saving);
	put_number(out, 0);
	code_map_visit(&log->code, put_inlining, &saving);
	put_number(out, 0);
	map_free(&saving.sfi_of_function);
}

static void restore_inlining(struct v8_log *log, const char **at, uint32_t call_count)
{
	uint32_t range_count = (uint32_t)take_varint(at);
	struct inlining *inlining =
		code_map_add_inlining(&log->code, take_varint(at), range_count, call_count);

	for (uint32_t i = 0; i < call_count; i++) {
		struct inlined_call call = { .function = code_map_function(&log->code,
									   take_varint(at)) };

		call.caller = (uint32_t)take_varint(at);
		if (inlining && call.function)
			call.function->references++;
		if (inlining)
			inlining->calls[i] = call;
	}
	if (inlining)
		memcpy(inlining->ranges, *at, range_count * sizeof(*inlining->ranges));
	*at += range_count * sizeof(struct inlined_range);
}

void v8_restore(struct v8_log *log, const char *at)
{
	log->major = (int64_t)take_varint(&at);
	log->minor = (int64_t)take_varint(&at);
	log->interval_ns = (int64_t)take_varint(&at);
	log->tick_count = take_varint(&at);
	log->builtins_start = take_varint(&at);
	log->builtins_end = take_varint(&at);
	log->code_range = take_varint(&at);
	for (uint64_t count = take_varint(&at); count; count--) {
		struct str path = take_text(&at);
		uint64_t start = take_varint(&at);

		natives_add_library(&log->natives, path, start, take_varint(&at));
	}
	buffer_append_str(&log->labels, take_text(&at));
	buffer_append_str(&log->program, take_text(&at));

	for (uint64_t size, sfi; (size = take_varint(&at));) {
		uint64_t start = take_varint(&at), flags = take_varint(&at);
		struct call_site site = take_function(&at, &sfi);
		struct code *code = code_map_add(&log->code, start, (uint32_t)size, site, sfi);

		if (code)
			code->flags = flags & 0xf;
	}
	for (uint64_t call_count; (call_count = take_varint(&at));)
		restore_inlining(log, &at, (uint32_t)call_count);
}
