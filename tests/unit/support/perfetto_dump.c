#include "tests/unit/support/perfetto_dump.h"

#include "lib/base/map.h"
#include "perfetto.pb-c.h"
#include "tests/unit/support/test.h"

enum table {
	TRACKS,
	CATEGORIES,
	NAMES,
	KEYS,
	VALUES,
	FUNCTIONS,
	PATHS,
	MAPPINGS,
	FRAMES,
	STACKS,
	TABLES
};

/* Every definition is kept as the text that stands for it in the dump. */
struct definitions {
	struct map index_of_id[TABLES];
	struct buffer *texts;
	size_t count, capacity;
};

static struct str str_of_bytes(ProtobufCBinaryData bytes)
{
	return (struct str){ (const char *)bytes.data, bytes.len };
}

/* Returns the text to fill in, which is valid until the next definition. */
static struct buffer *define(struct definitions *known, enum table table, uint64_t id)
{
	check(id && !map_get(&known->index_of_id[table], id),
	      "id %" PRIu64 " of table %d is 0, or defined twice", id, table);
	ARRAY_RESERVE(known->texts, known->capacity, known->count + 1);
	map_set(&known->index_of_id[table], id, ++known->count);
	return &known->texts[known->count - 1];
}

static void append_known(struct buffer *out, const char *label, const struct definitions *known,
			 enum table table, uint64_t id)
{
	uint64_t index = map_get(&known->index_of_id[table], id);

	check(index && known->texts, "id %" PRIu64 " of table %d is used undefined", id, table);
	buffer_append_str(out, str_of(label));
	buffer_append_str(out, buffer_str(&known->texts[index - 1]));
}

static void define_texts(struct definitions *known, enum table table, Pf__InternedText **texts,
			 size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_append_str(define(known, table, texts[i]->iid),
				  str_of_bytes(texts[i]->text));
}

static void define_list(struct definitions *known, enum table table, uint64_t id,
			enum table item_table, const uint64_t *items, size_t count)
{
	struct buffer *text = define(known, table, id);

	for (size_t i = 0; i < count; i++)
		append_known(text, "/", known, item_table, items[i]);
}

static void define_interned(struct definitions *known, const Pf__InternedData *data)
{
	assert_int_equal(data->base.n_unknown_fields, 0);
	define_texts(known, CATEGORIES, data->categories, data->n_categories);
	define_texts(known, NAMES, data->event_names, data->n_event_names);
	define_texts(known, KEYS, data->annotation_names, data->n_annotation_names);
	define_texts(known, VALUES, data->annotation_texts, data->n_annotation_texts);
	define_texts(known, FUNCTIONS, data->function_names, data->n_function_names);
	define_texts(known, PATHS, data->mapping_paths, data->n_mapping_paths);
	for (size_t i = 0; i < data->n_mappings; i++)
		define_list(known, MAPPINGS, data->mappings[i]->iid, PATHS,
			    data->mappings[i]->path_iids, data->mappings[i]->n_path_iids);
	for (size_t i = 0; i < data->n_frames; i++) {
		struct buffer *text = define(known, FRAMES, data->frames[i]->iid);

		append_known(text, "", known, FUNCTIONS, data->frames[i]->function_name_iid);
		append_known(text, "@", known, MAPPINGS, data->frames[i]->mapping_iid);
	}
	for (size_t i = 0; i < data->n_callstacks; i++)
		define_list(known, STACKS, data->callstacks[i]->iid, FRAMES,
			    data->callstacks[i]->frame_iids, data->callstacks[i]->n_frame_iids);
}

static void define_track(struct definitions *known, const Pf__TrackDescriptor *track)
{
	struct buffer *text = define(known, TRACKS, track->uuid);

	if (track->thread)
		buffer_format(text, "%d/%" PRId64, track->thread->pid, track->thread->tid);
	else if (track->counter && track->counter->has_type)
		buffer_append_str(text, STR("cpu"));
	else
		buffer_append_str(text, str_of_bytes(track->name));
}

static void dump_annotations(struct buffer *out, const struct definitions *known,
			     const char *opening, const ProtobufCBinaryData *packed, size_t count,
			     const char *closing)
{
	for (size_t i = 0; i < count; i++) {
		Pf__Annotation *arg = pf__annotation__unpack(NULL, packed[i].len, packed[i].data);

		check(arg && !arg->base.n_unknown_fields, "an annotation does not decode");
		buffer_append_str(out, i ? STR(",") : str_of(opening));
		if (arg->has_name_iid)
			append_known(out, "", known, KEYS, arg->name_iid);
		buffer_append_str(out, str_of_bytes(arg->name));
		if (arg->has_name_iid || arg->has_name)
			buffer_append_str(out, STR(":"));
		if (arg->has_bool_value)
			buffer_append_str(out, arg->bool_value ? STR("true") : STR("false"));
		if (arg->has_int_value)
			buffer_format(out, "%" PRId64, arg->int_value);
		if (arg->has_double_value)
			buffer_format(out, "%a", arg->double_value);
		if (arg->has_string_value) {
			buffer_append_str(out, STR("\""));
			buffer_append_str(out, str_of_bytes(arg->string_value));
			buffer_append_str(out, STR("\""));
		}
		if (arg->has_string_value_iid) {
			append_known(out, "\"", known, VALUES, arg->string_value_iid);
			buffer_append_str(out, STR("\""));
		}
		dump_annotations(out, known, "{", arg->dict_entries, arg->n_dict_entries, "}");
		dump_annotations(out, known, "[", arg->array_values, arg->n_array_values, "]");
		pf__annotation__free_unpacked(arg, NULL);
	}
	buffer_append_str(out, count ? str_of(closing) : STR(""));
}

static void dump_track_event(struct buffer *out, const struct definitions *known,
			     const Pf__TrackEvent *event)
{
	assert_int_equal(event->base.n_unknown_fields, 0);
	assert_in_range(event->type, 1, 4);
	buffer_format(out, " %c", "?BEIC"[event->type]);
	append_known(out, " on ", known, TRACKS, event->track_uuid);
	if (event->has_name_iid)
		append_known(out, " name=", known, NAMES, event->name_iid);
	if (event->has_name)
		buffer_format(out, " name=%.*s", STR_ARG(str_of_bytes(event->name)));
	for (size_t i = 0; i < event->n_category_iids; i++)
		append_known(out, " cat=", known, CATEGORIES, event->category_iids[i]);
	dump_annotations(out, known, " args=", event->annotations, event->n_annotations, "");
	assert_int_equal(event->n_extra_counter_values, event->n_extra_counter_track_uuids);
	for (size_t i = 0; i < event->n_extra_counter_values; i++) {
		append_known(out, " ", known, TRACKS, event->extra_counter_track_uuids[i]);
		buffer_format(out, "=%" PRId64, event->extra_counter_values[i]);
	}
	if (event->has_counter_value)
		buffer_format(out, " value=%a", (double)event->counter_value);
	if (event->has_double_counter_value)
		buffer_format(out, " value=%a", event->double_counter_value);
	for (size_t i = 0; i < event->n_flow_ids; i++)
		buffer_format(out, " out=%" PRIu64, event->flow_ids[i]);
	for (size_t i = 0; i < event->n_terminating_flow_ids; i++)
		buffer_format(out, " in=%" PRIu64, event->terminating_flow_ids[i]);
}

static void dump_packet(struct buffer *out, struct definitions *known, const Pf__Packet *packet)
{
	const Pf__PerfSample *sample = packet->perf_sample;

	assert_int_equal(packet->base.n_unknown_fields, 0);
	check(!packet->clock_snapshot, "stepped sequences are left to the system tests");
	if (packet->track_descriptor)
		define_track(known, packet->track_descriptor);
	if (packet->interned_data)
		define_interned(known, packet->interned_data);
	if (!packet->track_event && !sample)
		return;
	assert_true(packet->has_timestamp && packet->sequence_id);
	buffer_format(out, "%" PRIu64, packet->timestamp);
	if (packet->track_event)
		dump_track_event(out, known, packet->track_event);
	if (sample) {
		buffer_format(out, " sample of %u/%u", sample->pid, sample->tid);
		append_known(out, " ", known, STACKS, sample->callstack_iid);
	}
	buffer_append_str(out, STR("\n"));
}

void perfetto_dump(struct buffer *out, struct str file)
{
	Pf__Trace *trace = pf__trace__unpack(NULL, file.len, (const uint8_t *)file.data);
	struct definitions known = { 0 };

	check(trace && !trace->base.n_unknown_fields, "the file does not decode");
	for (size_t i = 0; i < trace->n_packet; i++)
		dump_packet(out, &known, trace->packet[i]);
	for (size_t i = 0; i < known.count; i++)
		buffer_free(&known.texts[i]);
	for (int i = 0; i < TABLES; i++)
		map_free(&known.index_of_id[i]);
	free(known.texts);
	pf__trace__free_unpacked(trace, NULL);
}
