/* pprof's protobuf. A row is a sum with no time, so each becomes one sample that starts where the
 * previous one of its thread ends. The tables may follow the rows, which are read last. */
#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/read/call_tree.h"
#include "lib/read/pprof/detect.h"
#include "lib/read/pprof/labels.h"
#include "lib/read/reader.h"

#define MAX_SAMPLE_TYPES 256
/* Protobuf's own limit. */
#define MAX_PROFILE_BYTES INT32_MAX
/* A row's frames beyond these are not looked at for drop_frames. */
#define MAX_ROW_FRAMES ((size_t)16 * STACK_MAX_DEPTH)

struct value_type {
	uint64_t name, unit; /* strings */
};

struct profile {
	struct origin *origin;
	struct pprof_tables tables;
	struct pprof_labels labels;
	uint64_t numbers[PPROF_DOC_URL + 1]; /* of the profile's own fields */
	struct value_type types[MAX_SAMPLE_TYPES], period_type;
	size_t type_count;

	size_t chosen;
	enum sample_unit unit;
	int64_t scale; /* from a value to ns, or to thousandths of a count or a byte */
	uint32_t type_text;
	int64_t start_ns;
	struct thread_rows {
		bool has_unit;
		int64_t sum;
	} * threads;
	size_t thread_capacity;

	/* Of the current row. */
	uint32_t frames[MAX_ROW_FRAMES];
	size_t frame_count, value_count;
	int64_t value;
	struct buffer fields;
};

static struct value_type value_type_of(struct str message)
{
	struct pprof_numbers type = pprof_numbers_of(message);

	return (struct value_type){ type.of[PPROF_TYPE_NAME], type.of[PPROF_TYPE_UNIT] };
}

static bool refuse(struct profile *profile, enum reason reason, const char *cause)
{
	origin_reject(profile->origin, reason, (struct position){ 0 }, cause);
	return false;
}

static size_t count_lines(struct str location)
{
	struct wire wire = wire_of(location);
	size_t count = 0;

	for (struct wire_field line; wire_find(&wire, PPROF_BYTES_TAG(PPROF_LOCATION_LINE), &line);)
		count++;
	return count;
}

/* Finds the strings and the profile's own fields. No row has a meaning without the strings, which
 * mostly come last, so a damaged profile is refused whole. */
static bool read_outline(struct profile *profile, struct document *document)
{
	size_t entries = 0;

	if (document->text.len > MAX_PROFILE_BYTES)
		return refuse(profile, REASON_TOO_LARGE, "the profile is larger than 2 GiB");
	for (struct wire wire = wire_of(document->text); wire.at < wire.end;) {
		const char *start = wire.at;
		uint64_t tag = wire_varint(&wire), number = tag >> 3, type = tag & 7;
		const char *value = wire.at;
		struct wire_field field = wire_value(&wire, tag);

		if (wire.failed || !number) {
			bool is_cut = number && (type == WIRE_BYTES || type == WIRE_VARINT);

			document_reject_at(document,
					   is_cut ? REASON_CUT_SHORT : REASON_BAD_PROTOBUF, start,
					   is_cut ? "the profile is cut short"
						  : "the profile is not valid protobuf");
			return false;
		}
		if (type == WIRE_VARINT && number < COUNT_OF(profile->numbers)) {
			if (number == PPROF_TIME_NANOS && profile->numbers[number])
				return refuse(
					profile, REASON_BAD_FIELD,
					"several profiles are joined end to end; give each as a file");
			profile->numbers[number] = field.number;
		} else if (tag == PPROF_BYTES_TAG(PPROF_STRING)) {
			pprof_add_string(&profile->tables, value);
		} else if (tag == PPROF_BYTES_TAG(PPROF_PERIOD_TYPE)) {
			profile->period_type = value_type_of(field.bytes);
		} else if (tag == PPROF_BYTES_TAG(PPROF_LOCATION)) {
			entries += count_lines(field.bytes);
		} else if (tag == PPROF_BYTES_TAG(PPROF_SAMPLE_TYPE)) {
			if (profile->type_count == MAX_SAMPLE_TYPES)
				return refuse(profile, REASON_TOO_LARGE,
					      "the profile has over 256 sample types");
			profile->types[profile->type_count++] = value_type_of(field.bytes);
		}
		entries += number >= PPROF_MAPPING && number <= PPROF_STRING;
		if (entries > PPROF_MAX_ENTRIES)
			return refuse(
				profile, REASON_TOO_LARGE,
				"the profile has over 4 million strings, functions, locations and lines");
		document_progress(document, wire.at);
	}
	if (!profile->type_count)
		return refuse(profile, REASON_BAD_FIELD, "the profile has no sample type");
	for (size_t i = 0; i < profile->type_count; i++)
		if (MAX(profile->types[i].name, profile->types[i].unit) >=
		    profile->tables.string_count)
			return refuse(profile, REASON_CUT_SHORT,
				      "the profile lacks its string table, so it may be cut short");
	return true;
}

static struct str string_of(struct profile *profile, uint64_t index)
{
	return pprof_string(&profile->tables, index);
}

static bool refuse_type(struct profile *profile)
{
	struct buffer text = { 0 };

	buffer_append_str(&text, STR("the profile has no such sample type; it has "));
	for (size_t i = 0; i < profile->type_count; i++) {
		buffer_append_str(&text, i ? STR(", ") : STR(""));
		utf8_append_printable(&text, string_of(profile, profile->types[i].name));
	}
	buffer_append(&text, "", 1);
	refuse(profile, REASON_BAD_FIELD, text.data);
	buffer_free(&text);
	return false;
}

static bool choose_type(struct profile *profile)
{
	const char *wanted = profile->origin->context->sample_type;
	struct str name = wanted ? str_of(wanted)
				 : string_of(profile, profile->numbers[PPROF_DEFAULT_SAMPLE_TYPE]);

	for (profile->chosen = 0; name.len && profile->chosen < profile->type_count;
	     profile->chosen++)
		if (str_equal(string_of(profile, profile->types[profile->chosen].name), name))
			return true;
	profile->chosen = profile->type_count - 1;
	return !wanted || refuse_type(profile);
}

/* Any other unit is a count of something. */
static enum sample_unit unit_of(struct str name, int64_t *scale)
{
	static const struct {
		const char *name, *symbol;
		enum sample_unit unit;
		int64_t scale;
	} units[] = {
		{ "nanosecond", "ns", UNIT_TIME, 1 },
		{ "microsecond", "us", UNIT_TIME, 1000 },
		{ "millisecond", "ms", UNIT_TIME, NS_PER_MS },
		{ "second", "s", UNIT_TIME, NS_PER_SECOND },
		{ "byte", "b", UNIT_BYTES, 1000 },
		{ "kilobyte", "kb", UNIT_BYTES, 1000 * KiB },
		{ "megabyte", "mb", UNIT_BYTES, 1000 * MiB },
	};
	struct str singular = { name.data, name.len - str_ends_with(name, "s") };

	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (str_is(singular, units[i].name) || str_is(name, units[i].symbol)) {
			*scale = units[i].scale;
			return units[i].unit;
		}
	}
	*scale = 1000;
	return UNIT_COUNT;
}

static void describe_type(struct profile *profile)
{
	struct value_type type = profile->types[profile->chosen];
	struct str name = string_of(profile, type.name), unit = string_of(profile, type.unit);
	struct buffer text = { 0 };
	int64_t period_ns;

	profile->unit = unit_of(unit, &profile->scale);
	pprof_append_part(&text, name);
	buffer_append(&text, &(char){ PPROF_NEXT_PART }, 1);
	pprof_append_part(&text, profile->unit == UNIT_TIME    ? STR("nanoseconds")
				 : profile->unit == UNIT_BYTES ? STR("bytes")
							       : unit);
	if (profile->unit == UNIT_TIME &&
	    str_equal(name, string_of(profile, profile->period_type.name)) &&
	    str_equal(unit, string_of(profile, profile->period_type.unit)) &&
	    !__builtin_mul_overflow(profile->numbers[PPROF_PERIOD], profile->scale, &period_ns))
		buffer_format(&text, "%c%" PRId64, PPROF_NEXT_PART, period_ns);
	profile->type_text = catalog_add_text(origin_catalog(profile->origin), buffer_str(&text));
	buffer_free(&text);
}

ALWAYS_INLINE void push_frame(struct profile *profile, uint32_t frame)
{
	if (likely(profile->frame_count < MAX_ROW_FRAMES))
		profile->frames[profile->frame_count++] = frame;
}

ALWAYS_INLINE void add_location(struct profile *profile, uint64_t id)
{
	uint32_t first = pprof_ids_get(&profile->tables.locations, id);

	if (unlikely(!first)) {
		profile->origin->counts->reasons[REASON_UNKNOWN_NODE]++;
		push_frame(profile, label_frame(origin_catalog(profile->origin), "(unknown)"));
	}
	for (const uint32_t *frame = profile->tables.frames + first;
	     *frame && profile->frame_count < MAX_ROW_FRAMES; frame++)
		push_frame(profile, *frame);
}

ALWAYS_INLINE void add_number(struct profile *profile, uint64_t field, uint64_t number)
{
	if (field == PPROF_SAMPLE_LOCATION)
		add_location(profile, number);
	else if (profile->value_count++ == profile->chosen)
		profile->value = (int64_t)number;
}

/* False if it is not valid protobuf. */
static bool parse_row(struct profile *profile, struct str message)
{
	struct wire wire = wire_of(message);

	profile->frame_count = profile->value_count = 0;
	pprof_labels_begin_row(&profile->labels);
	while (wire.at < wire.end) {
		struct wire_field field = wire_field(&wire);
		uint64_t number = field.tag >> 3;
		struct wire packed = wire_of(field.bytes);

		if (field.tag == PPROF_BYTES_TAG(PPROF_SAMPLE_LABEL))
			pprof_labels_add(&profile->labels, field.bytes);
		if (number != PPROF_SAMPLE_LOCATION && number != PPROF_SAMPLE_VALUE)
			continue;
		if ((field.tag & 7) == WIRE_VARINT)
			add_number(profile, number, field.number);
		while (packed.at < packed.end)
			add_number(profile, number, wire_varint(&packed));
		if (packed.failed)
			return false;
	}
	return !wire.failed;
}

/* Cuts off the outermost frame that drop_frames matches, and its callees. As in pprof, matches at
 * the root stay, since nothing would be left. Returns the index of the new leaf. */
static size_t drop_frames(struct profile *profile)
{
	bool has_kept = false;

	for (size_t i = profile->frame_count; i--;) {
		bool is_dropped = profile->frames[i] & PPROF_FRAME_DROPPED;

		if (is_dropped && has_kept)
			return i + 1;
		has_kept |= !is_dropped;
		profile->frames[i] &= ~PPROF_FRAME_DROPPED;
	}
	return 0;
}

static struct str stack_of_row(struct profile *profile)
{
	struct origin *origin = profile->origin;

	if (!profile->frame_count)
		push_frame(profile, label_frame(origin_catalog(origin), "(unknown)"));

	size_t leaf = profile->tables.drop ? drop_frames(profile) : 0,
	       count = profile->frame_count - leaf;
	bool has_more = count > STACK_MAX_DEPTH;

	stack_set_folded(origin, &origin->context->args, profile->frames + leaf,
			 has_more ? STACK_MAX_DEPTH - 1 : count, has_more);
	return buffer_str(&origin->context->args);
}

/* False if the thread's rows no longer fit on the time axis. */
static bool emit_row(struct profile *profile, int64_t amount)
{
	struct event sample = { .kind = EVENT_SAMPLE,
				.name = profile->type_text,
				.dur_ns = amount };

	profile->fields.len = 0;
	pprof_labels_apply(&profile->labels, &sample, &profile->fields);
	ARRAY_RESERVE(profile->threads, profile->thread_capacity, sample.thread + 1ul);

	struct thread_rows *thread = &profile->threads[sample.thread];

	sample.ts_ns = profile->start_ns + thread->sum;
	if (amount >= EVENT_MAX_NS - sample.ts_ns)
		return false;
	if (!thread->has_unit)
		origin_emit_unit(profile->origin, sample.thread, profile->unit);
	thread->has_unit = true;
	thread->sum += amount;
	if (profile->unit != UNIT_TIME) {
		struct weight weight = weight_from_thousandths(amount, profile->unit);

		event_field_append(&profile->fields,
				   (struct event_field){ EVENT_FIELD_WEIGHT, EVENT_FIELD_TYPE_BYTES,
							 STR_OF_VALUE(weight) });
	}
	origin_accept(profile->origin, sample, stack_of_row(profile),
		      &(struct event_extras){ .fields = buffer_str(&profile->fields) });
	return true;
}

static void read_row(struct profile *profile, struct document *document, struct str message)
{
	int64_t amount;

	if (!parse_row(profile, message)) {
		document_reject_at(document, REASON_BAD_PROTOBUF, message.data,
				   "a sample is not valid protobuf");
	} else if (profile->value_count != profile->type_count) {
		document_reject_at(document, REASON_BAD_FIELD, message.data,
				   "a sample does not have one value for each sample type");
	} else if (profile->value <= 0) {
		origin_count_received(profile->origin);
		profile->origin->counts
			->reasons[profile->value ? REASON_NEGATIVE : REASON_OTHER_SAMPLE_TYPE]++;
	} else if (__builtin_mul_overflow(profile->value, profile->scale, &amount) ||
		   !emit_row(profile, amount)) {
		document_reject_at(document, REASON_BAD_FIELD, message.data,
				   "the values add up to more than the time axis holds");
	}
}

static void read_rows(struct profile *profile, struct document *document)
{
	uint64_t time_ns = profile->numbers[PPROF_TIME_NANOS];

	profile->start_ns = time_ns < EVENT_MAX_BASE_NS ? (int64_t)time_ns : 0;
	for (struct wire wire = wire_of(document->text); wire.at < wire.end;) {
		struct wire_field field = wire_field(&wire);

		if (field.tag == PPROF_BYTES_TAG(PPROF_SAMPLE))
			read_row(profile, document, field.bytes);
		document_progress(document, wire.at);
	}
}

static void read_document(struct document *document)
{
	struct profile *profile = must_alloc(sizeof(*profile));

	profile->origin = document->origin;
	profile->tables.document = document;
	profile->labels.tables = &profile->tables;
	if (read_outline(profile, document) && choose_type(profile)) {
		describe_type(profile);
		pprof_read_locations(&profile->tables, profile->numbers[PPROF_DROP_FRAMES],
				     profile->numbers[PPROF_KEEP_FRAMES]);
		read_rows(profile, document);
	}
	pprof_labels_free(&profile->labels);
	pprof_tables_free(&profile->tables);
	buffer_free(&profile->fields);
	free(profile->threads);
	free(profile);
}

const struct reader pprof_reader = {
	.name = "pprof",
	.without_events = "it is a pprof profile with no value above 0 for this sample type",
	.recognises_file = pprof_recognises_file,
	.read_document = read_document,
};
