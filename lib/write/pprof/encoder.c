/* The fields of a message may come in any order, so each string, function and location is written
 * when a row first needs it, and no table waits in memory. */
#include "lib/write/pprof/encoder.h"

#include "lib/base/decimal.h"
#include "lib/model/stack.h"
#include "lib/protobuf/pprof_fields.h"
#include "lib/protobuf/writer.h"
#include "lib/write/self_times.h"

/* Past this, a string that comes again is written again. */
#define MAX_REMEMBERED_BYTES MiB
#define MAPPING_ID 1

struct column {
	uint64_t name, unit; /* strings */
};

struct encoder {
	struct pprof_profile *profile;
	const struct track_table *track_table;
	const struct catalog *catalog;
	struct buffer *out;
	struct interner strings;
	uint64_t first_remembered, string_count;
	uint32_t *location_of_frame, location_count;
	size_t frame_capacity;

	struct column columns[PPROF_MAX_TYPES + 1];
	size_t column_count, count_column;
	struct type_values {
		size_t column;
		int64_t period_ns;        /* 0 if unknown */
		int64_t owed_thousandths; /* values are whole, so rounding errors are carried on */
	} types[PPROF_MAX_TYPES];

	struct buffer labelled; /* the start of the key that `labels` was made for */
	struct buffer labels, sample, name;
};

static void append_bytes(struct buffer *out, unsigned field, struct str bytes)
{
	buffer_commit(out, pb_bytes(buffer_room(out, PB_FIELD_BYTES + bytes.len), field, bytes));
}

static void append_number(struct buffer *out, unsigned field, uint64_t number)
{
	if (number)
		buffer_commit(out, pb_varint(buffer_room(out, PB_FIELD_BYTES), field, number));
}

/* Appends a message whose fields 1, 2 and so on are these numbers. */
#define APPEND_NUMBERS(out, field, ...)                               \
	append_numbers(out, field, (const uint64_t[]){ __VA_ARGS__ }, \
		       COUNT_OF(((const uint64_t[]){ __VA_ARGS__ })))

static void append_numbers(struct buffer *out, unsigned field, const uint64_t *numbers,
			   size_t count)
{
	char *body = pb_begin(buffer_room(out, (count + 1) * PB_FIELD_BYTES), field, 1), *at = body;

	for (unsigned i = 0; i < count; i++)
		if (numbers[i])
			at = pb_varint(at, i + 1, numbers[i]);
	buffer_commit(out, pb_end(body, at, 1));
}

static uint64_t add_string(struct encoder *encoder, struct str text)
{
	if (!text.len)
		return 0;
	if (interner_memory_bytes(&encoder->strings) > MAX_REMEMBERED_BYTES) {
		interner_free(&encoder->strings);
		encoder->first_remembered = encoder->string_count;
	}

	uint64_t index = encoder->first_remembered + intern_text(&encoder->strings, text);

	if (index == encoder->string_count) {
		append_bytes(encoder->out, PPROF_STRING, text);
		encoder->string_count++;
	}
	return index;
}

static uint64_t add_text(struct encoder *encoder, uint32_t text)
{
	return add_string(encoder, catalog_text(encoder->catalog, text));
}

static size_t add_column(struct encoder *encoder, struct str name, struct str unit)
{
	struct column column = { .name = add_string(encoder, name) };

	column.unit = add_string(encoder, unit);
	for (size_t i = 0; i < encoder->column_count; i++)
		if (!memcmp(&encoder->columns[i], &column, sizeof(column)))
			return i;
	APPEND_NUMBERS(encoder->out, PPROF_SAMPLE_TYPE, column.name, column.unit);
	encoder->columns[encoder->column_count] = column;
	return encoder->column_count++;
}

/* The default is the first type of time, or else the first. */
static void write_types(struct encoder *encoder)
{
	static const char *const names[] = {
		[UNIT_TIME] = "time", [UNIT_COUNT] = "count", [UNIT_BYTES] = "space"
	};
	static const char *const units[] = {
		[UNIT_TIME] = "nanoseconds", [UNIT_COUNT] = "count", [UNIT_BYTES] = "bytes"
	};
	static const char *const heap_names[] = {
		[HEAP_LIVE] = "inuse_space", [HEAP_ALLOCATED] = "alloc_space"
	};
	const struct pprof_profile *profile = encoder->profile;
	size_t shown = 0;

	for (size_t i = profile->type_count; i--;)
		shown = profile->types[i].unit == UNIT_TIME ? i : shown;
	if (profile->types[shown].unit == UNIT_TIME)
		encoder->count_column = add_column(encoder, STR("samples"), STR("count"));
	for (size_t i = 0; i < profile->type_count; i++) {
		struct pprof_type type = profile->types[i];
		struct str rest = catalog_text(encoder->catalog, type.text),
			   name = str_take_until(&rest, PPROF_NEXT_PART),
			   unit = str_take_until(&rest, PPROF_NEXT_PART);

		encoder->types[i] = (struct type_values){
			.column = add_column(encoder,
					     name.len ? name
						      : str_of(type.heap ? heap_names[type.heap]
									 : names[type.unit]),
					     unit.len ? unit : str_of(units[type.unit])),
			.owed_thousandths = 500
		};
		if (!decimal_to_integer(rest, &encoder->types[i].period_ns) ||
		    encoder->types[i].period_ns < 0)
			encoder->types[i].period_ns = 0;
	}

	struct column column = encoder->columns[encoder->types[shown].column];

	append_number(encoder->out, PPROF_DEFAULT_SAMPLE_TYPE, column.name);
	APPEND_NUMBERS(encoder->out, PPROF_PERIOD_TYPE, column.name, column.unit);
	append_number(encoder->out, PPROF_PERIOD, (uint64_t)encoder->types[shown].period_ns);
}

/* The axis of counts or bytes is no time, so it gives no duration. */
static void write_times(struct encoder *encoder)
{
	int64_t start_ns, end_ns;

	if (!track_table_span(encoder->track_table, &start_ns, &end_ns))
		return;
	append_number(encoder->out, PPROF_TIME_NANOS, (uint64_t)MAX(start_ns, 0));
	if (encoder->profile->type_count == 1 && encoder->profile->types[0].unit == UNIT_TIME)
		append_number(encoder->out, PPROF_DURATION_NANOS, (uint64_t)(end_ns - start_ns));
}

/* A function and its only location have the same id. */
static uint32_t add_location(struct encoder *encoder, uint32_t id)
{
	struct pprof_profile *profile = encoder->profile;
	struct frame frame =
		profile->has_samples ? catalog_frame(encoder->catalog, id) : (struct frame){ 0 };
	uint64_t name =
		frame.name ? add_text(encoder, frame.name)
			   : add_string(encoder,
					profile->has_samples
						? STR(UNNAMED_FUNCTION)
						: self_times_frame_name(&profile->services, id));
	uint64_t file = add_text(encoder, frame.file);
	uint32_t location = ++encoder->location_count;

	/* With no system name, pprof shows the name as it is and does not shorten it. */
	APPEND_NUMBERS(encoder->out, PPROF_FUNCTION, location, name, 0, file, frame.line);
	encoder->name.len = 0;
	append_number(&encoder->name, PPROF_LOCATION_ID, location);
	append_number(&encoder->name, PPROF_LOCATION_MAPPING, MAPPING_ID);
	APPEND_NUMBERS(&encoder->name, PPROF_LOCATION_LINE, location, frame.line);
	append_bytes(encoder->out, PPROF_LOCATION, buffer_str(&encoder->name));
	return location;
}

static void add_text_label(struct encoder *encoder, struct str key, struct str text)
{
	if (!text.len)
		return;

	uint64_t key_index = add_string(encoder, key), text_index = add_string(encoder, text);

	APPEND_NUMBERS(&encoder->labels, PPROF_SAMPLE_LABEL, key_index, text_index);
}

static void add_number_label(struct encoder *encoder, struct str key, int64_t number,
			     struct str unit)
{
	uint64_t key_index = add_string(encoder, key), unit_index = add_string(encoder, unit);

	APPEND_NUMBERS(&encoder->labels, PPROF_SAMPLE_LABEL, key_index, 0, (uint64_t)number,
		       unit_index);
}

static void add_kept_labels(struct encoder *encoder, struct str labels)
{
	while (labels.len) {
		struct str rest = str_take_until(&labels, PPROF_NEXT_LABEL),
			   key = str_take_until(&rest, PPROF_NEXT_PART);
		bool has_unit = memchr(rest.data, PPROF_NEXT_PART, rest.len);
		struct str value = str_take_until(&rest, PPROF_NEXT_PART);
		int64_t number;

		if (has_unit && decimal_to_integer(value, &number))
			add_number_label(encoder, key, number, rest);
		else
			add_text_label(encoder, key, value);
	}
}

static void add_thread_labels(struct encoder *encoder, uint32_t thread)
{
	const struct track_table *track_table = encoder->track_table;
	uint32_t process = catalog_process_of(encoder->catalog, thread);
	struct buffer *name = &encoder->name;

	name->len = 0;
	track_table_append_process_name(track_table, process, name);
	add_text_label(encoder, STR(PPROF_PROCESS_KEY), buffer_str(name));
	name->len = 0;
	track_table_append_thread_name(track_table, thread, name);
	add_text_label(encoder, STR(PPROF_THREAD_KEY), buffer_str(name));
	add_number_label(encoder, STR(PPROF_PID_KEY), track_table->processes[process].pid, STR(""));
	add_number_label(encoder, STR(PPROF_TID_KEY), track_table->threads[thread].tid, STR(""));
}

static void set_labels(struct encoder *encoder, const struct pprof_row *row, struct str trace_id)
{
	char digits[SPAN_ID_DIGITS];

	encoder->labels.len = 0;
	add_kept_labels(encoder, catalog_text(encoder->catalog, row->labels));
	if (row->thread)
		add_thread_labels(encoder, row->thread);
	add_text_label(encoder, STR(SPAN_TRACE_ID_KEY), trace_id);
	if (row->span_id)
		add_text_label(encoder, STR(SPAN_SPAN_ID_KEY),
			       str_between(digits, span_id_put(digits, row->span_id)));
}

static void append_locations(struct encoder *encoder, struct str stack)
{
	uint32_t locations[STACK_MAX_DEPTH], frame;
	size_t count = 0;

	EACH_FRAME(frame, stack) {
		ARRAY_RESERVE(encoder->location_of_frame, encoder->frame_capacity, frame + 1ul);
		if (!encoder->location_of_frame[frame])
			encoder->location_of_frame[frame] = add_location(encoder, frame);
		/* A collector may be sent a deeper stack. Its leaf is kept. */
		count -= count == STACK_MAX_DEPTH;
		locations[count++] = encoder->location_of_frame[frame];
	}
	stack_set_reversed(&encoder->name, locations, count);
	append_bytes(&encoder->sample, PPROF_SAMPLE_LOCATION, buffer_str(&encoder->name));
}

static void append_values(struct encoder *encoder, uint16_t type, struct pprof_sum sum)
{
	struct type_values *of_type = &encoder->types[type];
	int64_t values[COUNT_OF(encoder->columns)] = { 0 }, period_ns = of_type->period_ns;
	char packed[COUNT_OF(values) * VARINT_MAX_BYTES], *at = packed;

	if (encoder->profile->types[type].unit == UNIT_TIME) {
		values[encoder->count_column] =
			period_ns ? MAX(sum.amount / period_ns, sum.count) : sum.count;
		values[of_type->column] = sum.amount;
	} else {
		of_type->owed_thousandths += sum.amount % 1000;
		values[of_type->column] = sum.amount / 1000 + of_type->owed_thousandths / 1000;
		of_type->owed_thousandths %= 1000;
	}
	for (size_t i = 0; i < encoder->column_count; i++)
		at = put_varint(at, (uint64_t)values[i]);
	append_bytes(&encoder->sample, PPROF_SAMPLE_VALUE, str_between(packed, at));
}

static void write_rows(void *context, struct buffer *items)
{
	struct encoder *encoder = context;

	for (const char *at = buffer_str(items).data, *end = at + items->len; at < end;) {
		struct pprof_sum sum;

		memcpy(&sum, at, sizeof(sum));
		at += sizeof(sum);

		size_t len = take_varint(&at);
		const struct pprof_row *row = (const struct pprof_row *)at;
		struct str trace_id = { at + sizeof(*row) + 1, (uint8_t)at[sizeof(*row)] },
			   head = str_between(at, str_end(trace_id));

		encoder->sample.len = 0;
		append_locations(encoder, str_between(str_end(head), at + len));
		append_values(encoder, row->type, sum);
		if (!str_equal(head, buffer_str(&encoder->labelled))) {
			set_labels(encoder, row, trace_id);
			encoder->labelled.len = 0;
			buffer_append_str(&encoder->labelled, head);
		}
		buffer_append_str(&encoder->sample, buffer_str(&encoder->labels));
		append_bytes(encoder->out, PPROF_SAMPLE, buffer_str(&encoder->sample));
		out_stream_flush_if_full(encoder->profile->context.out_stream);
		at += len;
	}
}

void pprof_encode(struct pprof_profile *profile)
{
	struct out_stream *out_stream = profile->context.out_stream;
	struct encoder encoder = { .profile = profile,
				   .track_table = profile->context.track_table,
				   .catalog = profile->context.track_table->catalog,
				   .out = &out_stream->buffer,
				   .first_remembered = 1,
				   .string_count = 1 };

	if (!profile->type_count)
		pprof_profile_type(profile, (struct pprof_type){ .unit = UNIT_TIME });
	pprof_profile_flush(profile);
	append_bytes(encoder.out, PPROF_STRING, STR(""));
	write_types(&encoder);
	write_times(&encoder);
	/* It says that its functions have names, so that pprof looks for no binary. */
	APPEND_NUMBERS(encoder.out, PPROF_MAPPING, [PPROF_MAPPING_ID - 1] = MAPPING_ID,
		       [PPROF_MAPPING_HAS_FUNCTIONS - 1] = true);
	out_stream_fail(out_stream, spill_replay(&profile->rows, write_rows, &encoder));
	interner_free(&encoder.strings);
	free(encoder.location_of_frame);
	buffer_free(&encoder.labelled);
	buffer_free(&encoder.labels);
	buffer_free(&encoder.sample);
	buffer_free(&encoder.name);
}
