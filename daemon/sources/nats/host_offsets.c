#include "daemon/sources/nats/host_offsets.h"

#include "lib/fleet/import.h"

#define OFFSET_TAG "host"

/* Stored as it is. A change here changes SPOOL_VERSION. */
struct host_offset {
	char tag[8];
	uint64_t segment, next; /* the first event that has not been taken */
	int64_t seen_ns;
	/* Version 2 ends here. */
	int64_t stored_ns;  /* by the broker's clock, of the last batch taken */
	uint32_t nonces[4]; /* the latest first */
};

static bool decode(struct str value, struct host_offset *offset)
{
	if ((value.len != sizeof(*offset) &&
	     value.len != offsetof(struct host_offset, stored_ns)) ||
	    !str_starts_with(value, OFFSET_TAG))
		return false;
	*offset = (struct host_offset){ 0 };
	memcpy(offset, value.data, value.len);
	return true;
}

static void make_room(struct source_offsets *source_offsets)
{
	struct host_offset offset, oldest = { .seen_ns = INT64_MAX };
	uint64_t oldest_key = 0;
	size_t count = 0;

	for (size_t i = 0;
	     source_offsets->count >= MAX_REMEMBERED_RUNS && i < source_offsets->count; i++) {
		if (!decode(buffer_str(&source_offsets->items[i].value), &offset))
			continue;
		count++;
		if (offset.seen_ns < oldest.seen_ns) {
			oldest = offset;
			oldest_key = source_offsets->items[i].key;
		}
	}
	if (count >= MAX_REMEMBERED_RUNS)
		source_offsets_set(source_offsets, oldest_key, STR(""));
}

static void begin(struct intake *intake, struct origin *origin, const char *source)
{
	intake_adopt(intake, origin, source);
	intake_begin(intake);
	origin_begin_chunk(origin);
}

static void end(struct intake *intake, struct origin *origin)
{
	origin_end_chunk(origin);
	intake_end(intake);
}

static void mark_gap(struct origin *origin, uint64_t count)
{
	origin->counts->reasons[REASON_GAP] += count;
	origin_emit(origin,
		    (struct event){
			    .kind = EVENT_LOSS,
			    .name = catalog_add_own_text(origin_catalog(origin),
							 STR("missing between a host's batches")),
			    .ts_ns = origin->context->now_ns,
			    .number = (int64_t)MIN(count, UINT32_MAX) },
		    STR(""), NULL);
}

/* Whether the batch is new whatever its numbers say, as after a snapshot of the host's memory. A
 * retry has a recent nonce, and a message that a broker brings back has its old time. */
static bool is_surely_new(const struct host_offset *offset, uint32_t nonce, int64_t stored_ns)
{
	bool is_known = !nonce;

	for (size_t i = 0; i < COUNT_OF(offset->nonces); i++)
		is_known |= offset->nonces[i] == nonce;
	return !is_known && stored_ns > offset->stored_ns;
}

static void note_nonce(struct host_offset *offset, uint32_t nonce)
{
	if (!nonce || nonce == offset->nonces[0])
		return;
	memmove(offset->nonces + 1, offset->nonces, sizeof(offset->nonces) - sizeof(nonce));
	offset->nonces[0] = nonce;
}

bool host_offsets_take(struct intake *intake, const struct batch *batch, int64_t stored_ns)
{
	const struct batch_header *header = &batch->header;
	uint64_t key = hash_str(STR_OF_VALUE(header->host.id), header->run + !!header->is_live),
		 after = header->first + header->count;
	struct host_offset offset = { OFFSET_TAG, .segment = header->segment,
				      .next = header->first };
	struct origin origin = { 0 };

	if (!decode(source_offsets_get(&intake->source_offsets, key), &offset))
		make_room(&intake->source_offsets);
	if ((header->segment < offset.segment ||
	     (header->segment == offset.segment && header->first < offset.next)) &&
	    is_surely_new(&offset, header->nonce, stored_ns)) {
		offset.segment = header->segment;
		offset.next = header->first;
	}
	if (header->segment < offset.segment ||
	    (header->segment == offset.segment && after <= offset.next))
		return false;

	uint64_t expected = header->segment == offset.segment ? offset.next : 0;

	begin(intake, &origin, header->host.name);
	if (header->first > expected)
		mark_gap(&origin, header->first - expected);
	batch_import(batch, expected - MIN(header->first, expected), &origin);
	offset.segment = header->segment;
	offset.next = after;
	offset.seen_ns = intake->reading.now_ns;
	offset.stored_ns = stored_ns;
	note_nonce(&offset, header->nonce);
	source_offsets_set(&intake->source_offsets, key, STR_OF_VALUE(offset));
	end(intake, &origin);
	return true;
}

void host_offsets_reject(struct intake *intake, const char *source)
{
	struct origin origin = { 0 };

	begin(intake, &origin, source);
	origin_reject(&origin, REASON_UNKNOWN_FORMAT, (struct position){ 0 },
		      "a message in the stream is damaged, or no batch of traced's");
	end(intake, &origin);
}
