/* Typed fields, such as span context, come whole through every stage that stores or moves events.
 */
#include <errno.h>

#include "lib/fleet/batch.h"
#include "lib/model/args.h"
#include "lib/model/span_context.h"
#include "lib/model/stack.h"
#include "lib/model/translator.h"
#include "lib/spool/block_file.h"
#include "lib/timeline/timeline.h"
#include "tests/unit/support/feed.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

/* Stands for a field that a later version adds. It holds the event's name. */
#define UNKNOWN_FIELD 200

static const struct span_context span = { .trace_id = { { 1, 2 } },
					  .span_id = 3,
					  .parent_id = UINT64_C(255) << 56,
					  .otlp_flags = 0x301,
					  .kind = SPAN_KIND_SERVER,
					  .status = SPAN_STATUS_OK,
					  .flags = SPAN_ON_THREAD };

static void append_context(struct buffer *fields, struct span_context context)
{
	buffer_commit(fields,
		      span_context_put(buffer_room(fields, SPAN_CONTEXT_FIELD_BYTES), &context));
}

/* Events with their catalog. */
struct events {
	struct catalog catalog;
	struct buffer bytes;
	struct event_consumer consumer; /* appends those of `translator.from` */
	struct translator translator;
	uint32_t thread;
};

static void append_translated(struct event_consumer *consumer, const struct event *event)
{
	struct events *events = CONTAINER_OF(consumer, struct events, consumer);

	translate_event(&events->translator, event, &events->bytes);
}

/* `padding` is a text, or "", that makes its numbers differ from those of `from`. */
static struct events *events_new(const struct catalog *from, const char *padding)
{
	struct events *events = must_alloc(sizeof(*events));

	catalog_init(&events->catalog);
	if (*padding)
		catalog_add_text(&events->catalog, str_of(padding));
	events->consumer.put = append_translated;
	events->translator = (struct translator){ .from = from, .to = &events->catalog };
	return events;
}

static void events_free(struct events *events)
{
	translator_free(&events->translator);
	buffer_free(&events->bytes);
	catalog_free(&events->catalog);
	free(events);
}

static void add_with_fields(struct events *events, struct event header, const char *name,
			    size_t text_bytes, struct str fields)
{
	struct catalog *catalog = &events->catalog;
	struct buffer args = { 0 }, text = { 0 };

	if (!events->thread)
		events->thread = catalog_add_thread(
			catalog,
			(struct identity){ .owner = catalog_add_process(
						   catalog, (struct identity){ .number = 1 }) });
	header.thread = events->thread;
	header.name = catalog_add_text(catalog, str_of(name));
	buffer_format(&text, "%*s", (int)text_bytes, "");
	if (header.kind == EVENT_SAMPLE)
		stack_push(&args,
			   catalog_add_frame(catalog, (struct frame){ .name = header.name }));
	else if (text_bytes)
		arg_append(&args, (struct arg){ .type = ARG_STRING,
						.key = header.name,
						.text = buffer_str(&text) });
	event_append(
		&events->bytes, &header, buffer_str(&args),
		&(struct event_extras){ .id = 7, .cpu_ts_ns = header.ts_ns, .fields = fields });
	buffer_free(&args);
	buffer_free(&text);
}

static void add_span(struct events *events, struct event header, const char *name,
		     size_t text_bytes)
{
	uint32_t text = catalog_add_text(&events->catalog, str_of(name));
	struct buffer fields = { 0 };

	append_context(&fields, span);
	event_field_append(&fields, (struct event_field){ UNKNOWN_FIELD, EVENT_FIELD_TYPE_TEXT,
							  STR_OF_VALUE(text) });

	add_with_fields(events, header, name, text_bytes, buffer_str(&fields));
	buffer_free(&fields);
}

static const struct event *assert_span(const struct catalog *catalog, struct str events,
				       const char *name, enum span_status status)
{
	EACH_EVENT(event, events) {
		if (!str_equal(catalog_text(catalog, event->name), str_of(name)))
			continue;

		struct span_context found = *span_context_of(event), expected = span;
		struct str unknown = event_field_find(event_fields(event), UNKNOWN_FIELD);

		expected.status = status;
		assert_memory_equal(&found, &expected, offsetof(struct span_context, status) + 1);
		assert_int_equal(unknown.len, sizeof(uint32_t));
		assert_text(catalog_text(catalog, load_u32(unknown.data)), str_of(name));
		return event;
	}
	test_fail(__FILE__, __LINE__, "no event is named %s", name);
}

static const char *const complete_names[] = { "slice", "large", "instant", "sample" };

static struct events *complete_spans(void)
{
	struct events *events = events_new(NULL, "");

	add_span(events, (struct event){ .flags = EVENT_HAS_CPU, .ts_ns = 10, .dur_ns = 5 },
		 "slice", 3);
	add_span(events, (struct event){ .flags = EVENT_HAS_ID, .ts_ns = 20, .dur_ns = 5 }, "large",
		 20 * KiB);
	add_span(events, (struct event){ .kind = EVENT_INSTANT, .ts_ns = 30 }, "instant", 0);
	add_span(events, (struct event){ .kind = EVENT_SAMPLE, .ts_ns = 40 }, "sample", 0);
	return events;
}

static void assert_complete_spans(const struct catalog *catalog, struct str events)
{
	for (size_t i = 0; i < COUNT_OF(complete_names); i++)
		assert_span(catalog, events, complete_names[i], SPAN_STATUS_OK);
}

/* Frees `events`, and returns them as read back from a file of one block. */
static struct events *through_file(struct events *events)
{
	struct block block = { .events = buffer_str(&events->bytes) };
	struct events *read = events_new(NULL, "");
	struct buffer content = { 0 };
	struct block_file file;

	block_make_head(&content, &(struct block_chain){ 0 }, &events->catalog, block);
	buffer_append_str(&content, block.events);
	scratch_write(scratch_path("block"), buffer_str(&content));
	block_file_open(&file, scratch_path("block"), &read->catalog);
	assert_true(block_file_next(&file, &block));
	buffer_append_str(&read->bytes, block.events);
	assert_int_equal(block_file_close(&file), 0);
	buffer_free(&content);
	events_free(events);
	return read;
}

/* Frees `segment`, and returns what a timeline makes of it. Replaces `*checkpoint`. */
static struct events *through_timeline(struct events *segment, struct events **checkpoint)
{
	struct events *out = events_new(&segment->catalog, "out"),
		      *next = events_new(&segment->catalog, "next");
	struct source_counts counts = { 0 };
	struct timeline *timeline =
		timeline_new(&(struct timeline_options){ .catalog = &segment->catalog,
							 .source_counts = &counts,
							 .scratch_dir = scratch_dir(),
							 .checkpoint_out = &next->consumer });

	timeline_add(timeline, buffer_str(&segment->bytes));
	if (*checkpoint) {
		struct str carried = buffer_str(&(*checkpoint)->bytes);

		segment->translator.from = &(*checkpoint)->catalog;
		EACH_EVENT(event, carried)
			timeline_add_carried(timeline, translate_event(&segment->translator, event,
								       &segment->bytes));
		events_free(*checkpoint);
	}
	assert_int_equal(timeline_close(timeline), 0);
	assert_int_equal(timeline_drain(timeline, &out->consumer), 0);
	timeline_free(timeline);
	source_counts_free(&counts);
	events_free(segment);
	*checkpoint = through_file(next);
	return out;
}

static void an_event_without_fields_is_only_its_header(void **state)
{
	struct buffer fields = { 0 }, bytes = { 0 };

	const struct event *event =
		event_append(&bytes, &(struct event){ .flags = EVENT_HAS_FIELDS }, STR(""),
			     &(struct event_extras){ .fields = buffer_str(&fields) });

	assert_int_equal(event->size, sizeof(*event));
	assert_int_equal(event->flags, 0);
	buffer_free(&bytes);
}

static void fields_come_through_the_spool_and_a_sort_on_disk_with_flows_bound(void **state)
{
	struct events *events = complete_spans(), *checkpoint = NULL;

	add_with_fields(
		events,
		(struct event){ .kind = EVENT_FLOW_START, .flags = EVENT_HAS_ID, .ts_ns = 12 },
		"flow", 0, STR(""));
	for (int i = 0; i < 10000; i++)
		add_span(events, (struct event){ .kind = EVENT_INSTANT, .ts_ns = 50 }, "filler", 0);
	events = through_timeline(through_file(events), &checkpoint);

	struct str out = buffer_str(&events->bytes),
		   flows = event_flows(assert_span(&events->catalog, out, "slice", SPAN_STATUS_OK));

	assert_complete_spans(&events->catalog, out);
	assert_int_equal(flows.len, sizeof(struct event) + sizeof(uint64_t));
	assert_int_equal(event_id((const struct event *)flows.data), 7);
	events_free(events);
	events_free(checkpoint);
}

static void a_begin_keeps_its_fields_over_a_rotation_and_gains_those_of_its_end(void **state)
{
	struct events *events = events_new(NULL, ""), *checkpoint = NULL;
	struct event begin = { .kind = EVENT_BEGIN, .flags = EVENT_HAS_CPU, .ts_ns = 1 },
		     end = { .kind = EVENT_END, .flags = EVENT_HAS_CPU, .ts_ns = 9 };
	struct buffer failed = { 0 };

	struct span_context at_end = span;

	at_end.status = SPAN_STATUS_ERROR;
	append_context(&failed, at_end);
	add_span(events, begin, "cut", 3);
	add_span(events, begin, "pair", 0);
	add_with_fields(events, end, "pair", 3, STR(""));
	events = through_timeline(events, &checkpoint);
	assert_span(&events->catalog, buffer_str(&events->bytes), "cut", SPAN_STATUS_OK);
	assert_int_equal(event_extras(assert_span(&events->catalog, buffer_str(&events->bytes),
						  "pair", SPAN_STATUS_OK))
				 .cpu_dur_ns,
			 8);
	events_free(events);

	events = events_new(NULL, "");
	end.ts_ns = 20;
	add_with_fields(events, end, "cut", 0, buffer_str(&failed));
	events = through_timeline(events, &checkpoint);
	assert_int_equal(event_extras(assert_span(&events->catalog, buffer_str(&events->bytes),
						  "cut", SPAN_STATUS_ERROR))
				 .began_ns,
			 1);
	events_free(events);
	events_free(checkpoint);
	buffer_free(&failed);
}

static void fill_to_limit(struct buffer *fields, uint8_t first_name)
{
	static const char value[EVENT_MAX_FIELDS_BYTES / 4 - EVENT_FIELD_HEAD_BYTES];

	for (uint8_t i = 0; i < 4; i++)
		event_field_append(fields, (struct event_field){ .name = first_name + i,
								 .value = STR_OF_VALUE(value) });
}

static void merged_fields_stay_within_the_limit_and_the_later_win(void **state)
{
	struct buffer earlier = { 0 }, later = { 0 }, merged = { 0 };

	fill_to_limit(&earlier, 100);
	fill_to_limit(&later, 110);
	event_fields_merge(&merged, buffer_str(&earlier), buffer_str(&later));
	assert_text(buffer_str(&merged), buffer_str(&later));
	buffer_free(&earlier);
	buffer_free(&later);
	buffer_free(&merged);
}

static void keep_batch(struct batch_packer *packer, struct str batch)
{
	buffer_append_str(packer->context, batch);
}

/* Frees `events`, and returns the result of opening a batch of them. */
static int through_batch(struct events *events, struct batch *batch)
{
	struct track_table track_table = { .catalog = &events->catalog };
	struct buffer bytes = { 0 };
	struct batch_packer packer = { .track_table = &track_table,
				       .next = { .host.name = "web", .nonce = 5 },
				       .max_bytes = MiB,
				       .usual_bytes = MiB,
				       .on_batch = keep_batch,
				       .context = &bytes };

	track_table_grow(&track_table);
	batch_pack(&packer, buffer_str(&events->bytes));

	int err = batch_open(batch, buffer_str(&bytes));

	batch_packer_free(&packer);
	track_table_free(&track_table);
	buffer_free(&bytes);
	events_free(events);
	return err;
}

static void fields_come_through_a_batch(void **state)
{
	struct batch batch = { 0 };

	assert_int_equal(through_batch(complete_spans(), &batch), 0);
	assert_complete_spans(&batch.catalog, batch.events);
	assert_int_equal(batch.header.nonce, 5);
	batch_free(&batch);
}

static int open_batch_with(struct str fields)
{
	struct events *events = events_new(NULL, "");
	struct batch batch = { 0 };

	add_with_fields(events, (struct event){ 0 }, "slice", 0, fields);

	int err = through_batch(events, &batch);

	batch_free(&batch);
	return err;
}

static void a_batch_with_too_many_fields_or_one_of_no_known_type_is_rejected(void **state)
{
	struct buffer fields = { 0 };

	fill_to_limit(&fields, 100);
	assert_int_equal(open_batch_with(buffer_str(&fields)), 0);
	event_field_append(&fields, (struct event_field){ .name = UNKNOWN_FIELD });
	assert_int_equal(open_batch_with(buffer_str(&fields)), -EBADMSG);
	fields.len = 0;
	event_field_append(&fields, (struct event_field){ .type = EVENT_FIELD_TYPE_JSON + 1 });
	assert_int_equal(open_batch_with(buffer_str(&fields)), -EBADMSG);
	buffer_free(&fields);
}

static void a_count_is_a_value_with_a_unit_whatever_its_length_on_the_time_axis(void **state)
{
	static const double values[] = { 3, 0.125, 4e15 };
	static const int64_t amounts[] = { 3000, 125, INT64_C(4000000000000000000) };
	struct feed *feed = feed_new();

	for (size_t i = 0; i < COUNT_OF(amounts); i++)
		origin_accept_sample(&feed->stream.origin, (struct event){ .kind = EVENT_SAMPLE },
				     UNIT_COUNT, amounts[i], STR(""));

	struct str events = buffer_str(&feed->event_buffer.events);
	size_t count = 0;

	EACH_EVENT(event, events) {
		struct weight weight;

		if (!weight_of_sample(event, &weight))
			continue;
		check(count < COUNT_OF(values), "too many samples");
		((struct event *)event)->dur_ns = 1;
		assert_true(weight.value == values[count] && weight.unit == UNIT_COUNT);
		assert_int_equal(sample_amount(event), amounts[count]);
		count++;
	}
	assert_int_equal(count, COUNT_OF(values));
	feed_free(feed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_event_without_fields_is_only_its_header),
		TEST(fields_come_through_the_spool_and_a_sort_on_disk_with_flows_bound),
		TEST(a_begin_keeps_its_fields_over_a_rotation_and_gains_those_of_its_end),
		TEST(merged_fields_stay_within_the_limit_and_the_later_win),
		TEST(fields_come_through_a_batch),
		TEST(a_count_is_a_value_with_a_unit_whatever_its_length_on_the_time_axis),
		TEST(a_batch_with_too_many_fields_or_one_of_no_known_type_is_rejected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
