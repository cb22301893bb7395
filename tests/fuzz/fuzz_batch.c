/* What a broker delivers, through a collector. No fuzzer gets past the compression and two
 *checksums, so the input is also taken for what they guard:
 *
 *	mode | the length of the entries, in 16 bits | a block's entries | its events */
#include "lib/fleet/announcement.h"
#include "lib/fleet/compression.h"
#include "lib/fleet/import.h"
#include "lib/redact/rule_redactor.h"
#include "lib/spool/block.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/sink.h"

#define SMALL_BATCH_BYTES 400

enum {
	ROTATING = 1 << 0,
	SKIPPING = 1 << 1,
	REPACKING = 1 << 2,
	SIZES_AS_GIVEN = 1 << 3,
	MODES = 1 << 4
};

/* Returns how many events the header should claim. */
static uint64_t mend_sizes(struct buffer *events)
{
	uint64_t count = 0;
	size_t at = 0;

	while (events->len - at >= sizeof(struct event)) {
		struct event *event = (struct event *)(events->data + at);
		size_t size = sizeof(*event) + event->args_bytes + event_extras_bytes(event->flags);

		if (event->flags & EVENT_HAS_FIELDS) {
			size += sizeof(uint16_t);
			size += size <= events->len - at ? event_fields(event).len : 0;
		}
		if (size > events->len - at)
			break;
		at += event->size = (uint32_t)size;
		count += event->kind != EVENT_PROPERTY;
	}
	events->len = at;
	return count;
}

static void wrap(struct str input, unsigned mode, struct buffer *out)
{
	size_t low = take_byte(&input), high = take_byte(&input);
	struct str entries = { input.data, MIN(high << 8 | low, input.len) };
	struct batch_header header = { .host.name = "fuzz" };
	struct buffer events = { 0 }, bytes = { 0 };
	struct catalog catalog;

	buffer_append_str(&events, str_after(input, entries.len));
	header.count = mend_sizes(&events);
	batch_seal_header(&header);
	buffer_append_str(out, STR_OF_VALUE(header));

	struct block block = { .entries = entries,
			       .events = mode & SIZES_AS_GIVEN ? str_after(input, entries.len)
							       : buffer_str(&events) };

	catalog_init(&catalog);
	block_define(&block, &catalog);
	block_make_head(&bytes, &(struct block_chain){ 0 }, &catalog, block);
	buffer_append_str(&bytes, block.events);
	REQUIRE(compression_pack(buffer_str(&bytes), SIZE_MAX, out));
	catalog_free(&catalog);
	buffer_free(&events);
	buffer_free(&bytes);
}

static void check_part(struct batch_packer *packer, struct str bytes)
{
	struct batch part = { 0 };
	uint64_t *count = packer->context;

	REQUIRE(bytes.len <= packer->max_bytes && batch_open(&part, bytes) == 0);
	REQUIRE(part.header.first == *count);
	*count += part.header.count;
	batch_free(&part);
}

static void check_repacking(const struct batch *batch)
{
	uint64_t count = 0;
	struct batch_packer packer = { .max_bytes = SMALL_BATCH_BYTES,
				       .usual_bytes = SMALL_BATCH_BYTES,
				       .on_batch = check_part,
				       .context = &count };

	batch_repack(batch, &packer);
	REQUIRE(count == batch->header.count);
	batch_packer_free(&packer);
}

static void collect(const struct batch *batch, unsigned mode, const struct config *config)
{
	struct counts counts = { 0 };
	struct catalog catalog;
	struct rule_redactor rule_redactor;
	struct event_buffer event_buffer = { .catalog = &catalog };
	struct read_context context = { .event_buffer = &event_buffer,
					.live = true,
					.now_ns = SINK_NOW_NS };
	struct origin origin = { .context = &context, .source = "fuzz", .counts = &counts };
	struct sink sink = { .rules = &config->rules,
			     .outputs = &config->outputs[mode / MODES % config->output_count],
			     .output_count = 1,
			     .counts = &counts };

	catalog_init(&catalog);
	catalog.redactor = rule_redactor_init(&rule_redactor, &config->redaction);
	catalog.max_text_bytes = KiB;
	for (int left = mode & ROTATING ? 2 : 1; left; left--) {
		origin_begin_chunk(&origin);
		batch_import(batch, mode & SKIPPING ? batch->header.count / 2 : 0, &origin);
		origin_end_chunk(&origin);
		(mode & ROTATING ? sink_rotate : sink_convert)(&sink, &event_buffer);
	}
	REQUIRE(counts.received == counts.written + counts_of_class(&counts, CLASS_FILTERED) +
					   counts_of_class(&counts, CLASS_REJECTED));
	sink_free(&sink);
	read_context_free(&context);
	event_buffer_free(&event_buffer);
	catalog_free(&catalog);
	rule_redactor_free(&rule_redactor);
}

static void check_announcement(struct str input)
{
	struct buffer message = { 0 };
	struct str ids;

	REQUIRE(announcement_open(input, &ids) < 0 || str_end(ids) == str_end(input));
	announcement_append(&message, input);
	REQUIRE(announcement_open(buffer_str(&message), &ids) < 0
			? input.len % sizeof(struct trace_id)
			: str_equal(ids, input));
	buffer_free(&message);
}

void fuzz(struct str input)
{
	static struct config *config;
	struct batch batch = { 0 };
	struct buffer bytes = { 0 };

	if (!config) {
		config = config_new();
		REQUIRE(!config_read_file(config, FUZZ_DIR "/support/rules.json",
					  &(struct error){ 0 }));
	}
	batch_open(&batch, input);
	check_announcement(input);

	unsigned mode = take_byte(&input);

	wrap(input, mode, &bytes);
	if (batch_open(&batch, buffer_str(&bytes)) == 0) {
		if (mode & REPACKING)
			check_repacking(&batch);
		collect(&batch, mode, config);
	}
	batch_free(&batch);
	buffer_free(&bytes);
}
