/* A speedscope file. Each profile becomes a thread, of slices or of weighted samples. */
#include "lib/base/alloc.h"
#include "lib/base/suggest.h"
#include "lib/read/call_tree.h"
#include "lib/read/reader.h"

struct speedscope_file {
	struct document *document;
	struct origin *origin;
	uint32_t *frames; /* by index in the file */
	size_t frame_count, frame_capacity;
	bool is_ours, has_lines;
	int64_t profile_count;

	/* Of the profile being read. */
	uint32_t thread;
	enum sample_unit unit;
	int scale; /* from its unit to nanoseconds */
	bool makes_samples, is_async;
	int64_t now_ns;
	uint32_t *stack;
	int64_t *opened_ns;
	size_t depth, stack_capacity, opened_capacity;
};

static bool recognises_member(struct str key, struct json_scanner *value)
{
	if (str_is(key, "$schema") && json_peek(value) == '"') {
		struct str schema = json_string(value).raw;

		return memmem(schema.data, schema.len, "speedscope", strlen("speedscope"));
	}
	if (str_is(key, "profiles"))
		return json_enter(value, '[', ']') &&
		       json_has_member(value,
				       (const char *const[]){ "unit", "startValue", "endValue",
							      "events", "samples", NULL });
	return str_is(key, "shared") &&
	       json_has_member(value, (const char *const[]){ "frames", NULL });
}

static uint32_t position_at(const struct document *document, const char *at)
{
	int64_t number = document_integer_at(document, at, 0);

	return number > 0 && number <= UINT32_MAX ? (uint32_t)number : 0;
}

static void read_frames(struct speedscope_file *file, const char *shared)
{
	enum {
		NAME,
		PATH,
		LINE,
		COLUMN,
		COUNT
	};
	struct document *document = file->document;
	struct catalog *catalog = origin_catalog(file->origin);
	const char *list = NULL;

	document_find_at(document, shared, (const char *const[]){ "frames", NULL }, &list);

	struct json_scanner scanner = document_scan_at(document, list);

	JSON_EACH_ITEM(&scanner) {
		const char *at[COUNT] = { 0 };

		document_find(document, &scanner,
			      (const char *const[]){ "name", "file", "line", "col", NULL }, at);

		struct frame frame = { .name = catalog_add_text(
					       catalog, document_text_at(document, at[NAME])),
				       .line = position_at(document, at[LINE]),
				       .column = position_at(document, at[COLUMN]) };

		frame.file = catalog_add_text(catalog, document_text_at(document, at[PATH]));
		if (file->is_ours && frame.file &&
		    str_is(catalog_text(catalog, frame.name), "(anonymous)"))
			frame.name = 0;
		file->has_lines |= frame.line > 0;
		ARRAY_RESERVE(file->frames, file->frame_capacity, file->frame_count + 1);
		file->frames[file->frame_count++] = frame.name || frame.file
							    ? catalog_add_frame(catalog, frame)
							    : label_frame(catalog, "");
		document_progress(document, scanner.at);
	}
	if (list)
		document_check(document, &scanner, NULL);
}

static uint32_t frame_numbered(const struct speedscope_file *file, int64_t index)
{
	return (uint64_t)index < file->frame_count ? file->frames[index] : 0;
}

static void reject(struct speedscope_file *file, const char *cause)
{
	origin_reject(file->origin, REASON_BAD_FIELD, (struct position){ 0 }, cause);
}

/* Attributes the time up to `end_ns` to the current stack. */
static void advance(struct speedscope_file *file, int64_t end_ns)
{
	struct buffer *stack = &file->origin->context->args;

	if (file->makes_samples && file->depth && end_ns > file->now_ns) {
		stack_set_from_root(file->origin, stack, file->stack, file->depth);
		origin_accept_sample(file->origin,
				     (struct event){ .kind = EVENT_SAMPLE,
						     .thread = file->thread,
						     .ts_ns = file->now_ns },
				     file->unit, end_ns - file->now_ns, buffer_str(stack));
	}
	file->now_ns = end_ns;
}

ALWAYS_INLINE void push(struct speedscope_file *file, uint32_t frame)
{
	ARRAY_RESERVE(file->stack, file->stack_capacity, file->depth + 1);
	file->stack[file->depth++] = frame;
}

static void pop(struct speedscope_file *file)
{
	struct frame frame =
		catalog_frame(origin_catalog(file->origin), file->stack[--file->depth]);
	int64_t start_ns = file->opened_ns[file->depth];

	if (!file->makes_samples)
		origin_accept(
			file->origin,
			(struct event){ .kind = EVENT_SLICE,
					.flags = file->is_async ? EVENT_HAS_ID | EVENT_ID_LOCAL : 0,
					.thread = file->thread,
					.name = frame.name,
					.category = frame.file,
					.ts_ns = start_ns,
					.dur_ns = file->now_ns - start_ns },
			STR(""), &(struct event_extras){ .id = (uint64_t)file->profile_count });
}

/* Closing a caller also closes its open callees, whose own close events are then ignored. */
static void close_frame(struct speedscope_file *file, uint32_t frame)
{
	size_t depth = file->depth, least = depth - MIN(depth, STACK_MAX_DEPTH);

	while (depth > least && file->stack[depth - 1] != frame)
		depth--;
	file->origin->counts->reasons[REASON_REPAIRED] += depth != file->depth || !depth;
	while (depth > least && file->depth >= depth)
		pop(file);
}

static void read_event(struct speedscope_file *file, struct json_scanner *scanner)
{
	struct json_string key;
	struct str type = STR("");
	uint32_t frame = 0;
	bool has_time = false;
	int64_t at_ns = 0;

	if (json_peek(scanner) != '{')
		json_skip(scanner);
	else
		JSON_EACH_MEMBER(scanner, key) {
			if (str_is(key.raw, "at"))
				has_time = json_number_scaled(json_take_number(scanner),
							      file->scale, &at_ns);
			else if (str_is(key.raw, "frame"))
				frame = frame_numbered(file, json_take_integer(scanner, -1));
			else if (str_is(key.raw, "type"))
				type = json_take_text(
					scanner, &file->origin->context->event_buffer->scratch);
			else
				json_skip(scanner);
		}

	bool opens = str_is(type, "O");

	if (scanner->error)
		return;
	if (!has_time || !frame || (!opens && !str_is(type, "C"))) {
		reject(file,
		       "an event needs a \"type\" of O or C, an \"at\", and a \"frame\" that the file has");
		return;
	}
	file->origin->counts->reasons[REASON_REPAIRED] += at_ns < file->now_ns;
	advance(file, MAX(at_ns, file->now_ns));
	if (opens) {
		ARRAY_RESERVE(file->opened_ns, file->opened_capacity, file->depth + 1);
		file->opened_ns[file->depth] = file->now_ns;
		push(file, frame);
	} else {
		close_frame(file, frame);
	}
}

static void read_events(struct speedscope_file *file, const char *events, int64_t end_ns)
{
	struct json_scanner scanner = document_scan_at(file->document, events);

	file->now_ns = -EVENT_MAX_NS;
	JSON_EACH_ITEM(&scanner) {
		read_event(file, &scanner);
		document_progress(file->document, scanner.at);
	}
	document_check(file->document, &scanner, NULL);
	file->origin->counts->reasons[REASON_REPAIRED] += file->depth;
	advance(file, MAX(end_ns, file->now_ns));
	while (file->depth)
		pop(file);
}

static bool read_stack(struct speedscope_file *file, struct json_scanner *scanner)
{
	bool is_whole = json_peek(scanner) == '[';

	file->depth = 0;
	if (!is_whole) {
		json_skip(scanner);
		return false;
	}
	JSON_EACH_ITEM(scanner) {
		push(file, frame_numbered(file, json_take_integer(scanner, -1)));
		is_whole &= file->stack[file->depth - 1] != 0;
	}
	return is_whole;
}

static void read_samples(struct speedscope_file *file, const char *samples, const char *weight_list)
{
	struct json_scanner stacks = document_scan_at(file->document, samples);
	struct json_scanner weights = document_scan_at(file->document, weight_list);
	bool has_weight = json_enter(&weights, '[', ']');

	JSON_EACH_ITEM(&stacks) {
		bool is_whole = read_stack(file, &stacks);
		int64_t weight_ns = -1;

		if (has_weight) {
			json_number_scaled(json_take_number(&weights), file->scale, &weight_ns);
			has_weight = json_continue(&weights, ']');
		}
		if (weight_ns < 0 || file->now_ns + weight_ns >= EVENT_MAX_NS) {
			reject(file, "a sample needs a weight, of 0 or more");
			continue;
		}
		if (!is_whole) {
			reject(file, "a sample must be a list of frames that the file has");
			file->depth = 0;
		}
		advance(file, file->now_ns + weight_ns);
		document_progress(file->document, stacks.at);
	}
	document_check(file->document, stacks.error || !weight_list ? &stacks : &weights, NULL);
	file->depth = 0;
}

static int64_t time_at(const struct speedscope_file *file, const char *at, int64_t otherwise)
{
	document_scaled_at(file->document, at, file->scale, &otherwise);
	return otherwise;
}

/* Our writer names a profile "process / thread [lane]". This merges the lanes back into one
 * thread. */
static void find_our_thread(struct speedscope_file *file, struct str title)
{
	static const char *const lanes[] = { " [async ", " [overlap ", " [deeper ", " [samples]" };
	struct catalog *catalog = origin_catalog(file->origin);
	const char *label = memrchr(title.data, '[', title.len);

	file->is_async = false;
	for (size_t i = 0; i < COUNT_OF(lanes) && label && label > title.data; i++) {
		if (str_starts_with(str_between(label - 1, str_end(title)), lanes[i])) {
			title = str_between(title.data, label - 1);
			file->is_async = !i;
			break;
		}
	}

	const char *slash = file->is_async ? NULL : memmem(title.data, title.len, " / ", 3);
	struct str process = slash ? str_between(title.data, slash) : title;
	struct identity pid = { .text = catalog_add_text(catalog, process), .number = ID_ABSENT };
	struct identity tid = {
		.text = slash ? catalog_add_text(catalog, str_between(slash + 3, str_end(title)))
			      : 0,
		.number = ID_ABSENT
	};

	file->thread = origin_thread(file->origin, pid, tid);
	origin_emit_property(file->origin, file->thread, PROPERTY_PROCESS_NAME, process);
}

static void read_profile(struct speedscope_file *file, struct json_scanner *scanner)
{
	enum {
		NAME,
		UNIT,
		START,
		END,
		EVENTS,
		SAMPLES,
		WEIGHTS,
		COUNT
	};
	static const char *const keys[] = { "name",   "unit",    "startValue", "endValue",
					    "events", "samples", "weights",    NULL };
	static const char *const units[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds", NULL };
	struct document *document = file->document;
	const char *at[COUNT] = { 0 };

	document_find(document, scanner, keys, at);
	if (scanner->error)
		return;

	struct str text = document_text_at(document, at[UNIT]);
	int time_unit = word_index(text, units);
	enum sample_unit unit = time_unit >= 0          ? UNIT_TIME
				: str_is(text, "bytes") ? UNIT_BYTES
							: UNIT_COUNT;

	text = document_text_at(document, at[NAME]);
	if (file->is_ours &&
	    (str_starts_with(text, "All threads, summed") || str_is(text, "No slices or samples")))
		return;

	bool is_our_samples = file->is_ours && str_ends_with(text, " [samples]");

	file->scale = time_unit >= 0 ? 3 * time_unit : 3;
	/* Frames with line numbers are functions. A slice has no line, so it could not tell two
	 * functions of one name apart. */
	file->makes_samples = !at[EVENTS] || unit != UNIT_TIME ||
			      (file->is_ours ? is_our_samples : file->has_lines);
	file->unit = unit;
	file->profile_count++;
	if (file->is_ours) {
		find_our_thread(file, text);
	} else {
		file->thread = origin_thread(file->origin, identity_of_number(ID_ABSENT),
					     identity_of_number(file->profile_count));
		origin_emit_property(file->origin, file->thread, PROPERTY_THREAD_NAME, text);
	}
	if (file->makes_samples)
		origin_emit_unit(file->origin, file->thread, unit);
	file->now_ns = time_at(file, at[START], 0);
	if (at[EVENTS] && *at[EVENTS] == '[')
		read_events(file, at[EVENTS], time_at(file, at[END], -EVENT_MAX_NS));
	else if (at[SAMPLES] && *at[SAMPLES] == '[')
		read_samples(file, at[SAMPLES], at[WEIGHTS]);
	else
		reject(file, "a profile needs a list of \"events\" or of \"samples\"");
}

static void read_document(struct document *document)
{
	enum {
		SHARED,
		PROFILES,
		EXPORTER,
		COUNT
	};
	struct speedscope_file file = { .document = document, .origin = document->origin };
	struct json_scanner scanner = document_scan(document);
	const char *at[COUNT] = { 0 };

	document->skims = true;
	document_find(document, &scanner,
		      (const char *const[]){ "shared", "profiles", "exporter", NULL }, at);
	if (!document_check(
		    document, &scanner,
		    at[SHARED] && at[PROFILES] && *at[PROFILES] == '['
			    ? NULL
			    : "a speedscope file needs \"shared\" and a list of \"profiles\""))
		return;
	file.is_ours = str_is(document_text_at(document, at[EXPORTER]), "traced");
	read_frames(&file, at[SHARED]);
	scanner = document_scan_at(document, at[PROFILES]);
	JSON_EACH_ITEM(&scanner)
		read_profile(&file, &scanner);
	document_check(document, &scanner, NULL);
	free(file.frames);
	free(file.stack);
	free(file.opened_ns);
}

const struct reader speedscope_reader = {
	.name = "speedscope",
	.recognises_member = recognises_member,
	.read_document = read_document,
};
