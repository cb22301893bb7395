#include "lib/fleet/batch.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/utf8.h"
#include "lib/fleet/compression.h"
#include "lib/fleet/validity.h"
#include "lib/model/args.h"
#include "lib/model/translator.h"
#include "lib/spool/block_upgrade.h"

/* The previous event's values. A batch stores the differences from them. */
struct latest {
	uint64_t ts_ns, id, cpu_ts_ns;
};

ALWAYS_INLINE void delta_code(char *at, uint64_t *latest, bool to_difference)
{
	uint64_t stored = load_u64(at);

	put_u64(at, to_difference ? stored - *latest : stored + *latest);
	*latest = to_difference ? stored : stored + *latest;
}

ALWAYS_INLINE void delta_code_event(struct event *event, struct latest *latest, bool to_difference)
{
	char *extras = (char *)(event + 1) + event->args_bytes;

	delta_code((char *)event + offsetof(struct event, ts_ns), &latest->ts_ns, to_difference);
	if (event->flags & EVENT_HAS_ID) {
		delta_code(extras, &latest->id, to_difference);
		extras += sizeof(uint64_t);
	}
	if (event->flags & EVENT_HAS_CPU)
		delta_code(extras, &latest->cpu_ts_ns, to_difference);
}

/* The source is left out, since a collector sets its own. */
static void append_event(struct translator *translator, const struct event *event,
			 struct latest *latest, struct buffer *out)
{
	struct event *copy = translate_event(translator, event, out);

	copy->source = 0;
	delta_code_event(copy, latest, true);
}

static void append_properties(const struct track_table *track_table, struct translator *translator,
			      struct str events, struct latest *latest, struct buffer *out)
{
	EACH_EVENT(event, events) {
		if (!event->thread || translator_knows(translator, TABLE_THREADS, event->thread))
			continue;

		bool is_new_process =
			!translator_knows(translator, TABLE_PROCESSES,
					  catalog_process_of(track_table->catalog, event->thread));

		translate_id(translator, TABLE_THREADS, event->thread);
		for (enum property property = 0; property <= PROPERTY_HOST; property++) {
			struct event value = { .thread = event->thread, .property = property };

			if (property != PROPERTY_LATEST_NS &&
			    (is_new_process || property_is_of_thread(property)) &&
			    track_table_get_property(track_table, &value))
				append_event(translator, &value, latest, out);
		}
	}
}

/* Makes `block`, and sets the count of the next batch. */
static void make_block(struct batch_packer *packer, struct str events)
{
	struct catalog catalog;
	struct translator translator = { .from = packer->track_table->catalog, .to = &catalog };
	struct latest latest = { 0 };

	catalog_init(&catalog);
	packer->events.len = packer->block.len = packer->next.count = 0;
	append_properties(packer->track_table, &translator, events, &latest, &packer->events);
	EACH_EVENT(event, events) {
		append_event(&translator, event, &latest, &packer->events);
		packer->next.count++;
	}
	block_make_head(&packer->block, &(struct block_chain){ 0 }, &catalog,
			(struct block){ .events = buffer_str(&packer->events) });
	buffer_append_str(&packer->block, buffer_str(&packer->events));
	translator_free(&translator);
	catalog_free(&catalog);
}

/* A garbled number would make a collector take all of the host's later batches for repeats. */
static uint64_t checksum_of(struct str header)
{
	return hash_str((struct str){ header.data, header.len - sizeof(uint64_t) }, 0);
}

void batch_seal_header(struct batch_header *header)
{
	memcpy(header->magic, BATCH_MAGIC, sizeof(header->magic));
	header->version = BATCH_VERSION;
	header->checksum = checksum_of(STR_OF_VALUE(*header));
}

/* Compresses `block` and passes the batch to `on_batch`. False if it would be larger than
 * `max_bytes`. */
static bool send_block(struct batch_packer *packer, size_t max_bytes)
{
	struct buffer *batch = &packer->batch;

	if (packer->block.len > BATCH_MAX_BLOCK_BYTES || max_bytes < sizeof(packer->next))
		return false;
	batch_seal_header(&packer->next);
	batch->len = 0;
	buffer_append_str(batch, STR_OF_VALUE(packer->next));
	if (!compression_pack(buffer_str(&packer->block), max_bytes - batch->len, batch))
		return false;
	packer->on_batch(packer, buffer_str(batch));
	packer->next.first += packer->next.count;
	return true;
}

/* Sends the event without its args or, if that is still too large, as a loss. Either way it uses up
 * its event number. */
static void pack_too_large(struct batch_packer *packer, const struct event *event)
{
	struct event_extras extras = event_extras(event);
	struct buffer smaller = { 0 };
	bool is_sent = false;

	packer->cut_count++;
	if (event->kind != EVENT_SAMPLE) {
		event_append(&smaller, event, STR(""), &extras);
		make_block(packer, buffer_str(&smaller));
		is_sent = send_block(packer, packer->max_bytes);
	}
	if (!is_sent) {
		smaller.len = 0;
		event_append(
			&smaller,
			&(struct event){ .kind = EVENT_LOSS, .ts_ns = event->ts_ns, .number = 1 },
			STR(""), NULL);
		make_block(packer, buffer_str(&smaller));
		packer->next.first += !send_block(packer, packer->max_bytes);
	}
	buffer_free(&smaller);
}

void batch_pack(struct batch_packer *packer, struct str events)
{
	if (!events.len)
		return;

	const struct event *first = (const struct event *)events.data;
	bool is_single = first->size == events.len;

	make_block(packer, events);
	if (send_block(packer,
		       is_single ? packer->max_bytes : MIN(packer->usual_bytes, packer->max_bytes)))
		return;
	if (is_single) {
		pack_too_large(packer, first);
		return;
	}

	size_t half = first->size;

	while (half + load_u32(events.data + half) <= events.len / 2)
		half += load_u32(events.data + half);
	batch_pack(packer, (struct str){ events.data, half });
	batch_pack(packer, str_after(events, half));
}

void batch_packer_free(struct batch_packer *packer)
{
	buffer_free(&packer->events);
	buffer_free(&packer->block);
	buffer_free(&packer->batch);
}

/* In every version, the header ends with its checksum. */
static size_t header_bytes(uint32_t version)
{
	return version == 1 ? offsetof(struct batch_header, nonce) + sizeof(uint64_t)
			    : sizeof(struct batch_header);
}

int batch_read_header(struct str bytes, struct batch_header *header)
{
	if (bytes.len < offsetof(struct batch_header, host) || !str_starts_with(bytes, BATCH_MAGIC))
		return -EBADMSG;

	uint32_t version = load_u32(bytes.data + offsetof(struct batch_header, version));
	struct str stored = { bytes.data, header_bytes(version) };

	if (version > BATCH_VERSION)
		return -EPROTONOSUPPORT;
	if (bytes.len < stored.len)
		return -EBADMSG;
	*header = (struct batch_header){ .checksum = load_u64(str_end(stored) - sizeof(uint64_t)) };
	memcpy(header, stored.data, stored.len - sizeof(uint64_t));
	return header->checksum != checksum_of(stored) || header->host.name[HOST_NAME_BYTES - 1] ||
			       !*header->host.name || !utf8_is_valid(str_of(header->host.name)) ||
			       header->first > INT64_MAX
		       ? -EBADMSG
		       : 0;
}

static int open_block(struct batch *batch, struct str packed, struct block *block)
{
	size_t len = compression_unpacked_bytes(packed);
	struct block_header header;

	if (len > BATCH_MAX_BLOCK_BYTES || len < sizeof(header))
		return -EBADMSG;
	buffer_reset(&batch->block, 4 * MiB);
	buffer_reset(&batch->converted, 4 * MiB);

	char *bytes = buffer_room(&batch->block, len + ARG_MAX_HEAD_BYTES);

	if (!compression_unpack(packed, bytes))
		return -EBADMSG;
	memcpy(&header, bytes, sizeof(header));

	int64_t size = block_size(&header);

	if (size < 0)
		return (int)size;
	catalog_free(&batch->catalog);
	catalog_init(&batch->catalog);
	if ((size_t)size != len || block_open((struct str){ bytes, len }, block) ||
	    block_upgrade(block, &batch->converted) || block_define(block, &batch->catalog) ||
	    !catalog_is_valid(&batch->catalog))
		return -EBADMSG;
	/* These zeros let a check run off a cut varint, and find that out afterwards. */
	memset((char *)str_end(block->events), 0, ARG_MAX_HEAD_BYTES);
	return 0;
}

int batch_open(struct batch *batch, struct str bytes)
{
	struct latest latest = { 0 };
	struct block block;
	uint64_t count = 0;
	int err = batch_read_header(bytes, &batch->header);

	if (err || (err = open_block(batch, str_after(bytes, header_bytes(batch->header.version)),
				     &block)))
		return err;
	batch->properties = (struct str){ block.events.data, 0 };
	for (struct str rest = block.events; rest.len;) {
		struct event *event = (struct event *)rest.data;

		if (!event_is_whole(rest))
			return -EBADMSG;
		delta_code_event(event, &latest, false);
		if (!event_is_valid(event, &batch->catalog) ||
		    (count && event->kind == EVENT_PROPERTY))
			return -EBADMSG;
		if (event->kind == EVENT_PROPERTY)
			batch->properties.len += event->size;
		else
			count++;
		rest = str_after(rest, event->size);
	}
	batch->events = str_after(block.events, batch->properties.len);
	return count == batch->header.count ? 0 : -EBADMSG;
}

void batch_repack(const struct batch *batch, struct batch_packer *packer)
{
	struct track_table track_table = { .catalog = &batch->catalog };

	track_table_grow(&track_table);
	EACH_EVENT(property, batch->properties)
		track_table_set_property(&track_table, property);
	packer->track_table = &track_table;
	packer->next = batch->header;
	batch_pack(packer, batch->events);
	packer->track_table = NULL;
	track_table_free(&track_table);
}

void batch_free(struct batch *batch)
{
	catalog_free(&batch->catalog);
	buffer_free(&batch->block);
	buffer_free(&batch->converted);
}

struct host_id_text host_id_text(const struct host *host)
{
	struct host_id_text out;

	for (size_t i = 0; i < sizeof(host->id); i++)
		snprintf(out.text + 2 * i, 3, "%02x", host->id[i]);
	return out;
}
