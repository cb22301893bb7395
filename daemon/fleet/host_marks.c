#include "daemon/fleet/host_marks.h"

#include "lib/fleet/import.h"

#define MARK_TAG "host"

/* Stored as it is. A change here changes SPOOL_VERSION. */
struct host_mark {
	char tag[8];
	uint64_t segment, next; /* the first event that has not been taken */
	int64_t seen_ns;
};

static bool decode(struct str value, struct host_mark *mark)
{
	if (value.len != sizeof(*mark) || !str_starts_with(value, MARK_TAG))
		return false;
	memcpy(mark, value.data, sizeof(*mark));
	return true;
}

static void make_room(struct marks *marks)
{
	struct host_mark mark, oldest = { .seen_ns = INT64_MAX };
	uint64_t oldest_key = 0;
	size_t count = 0;

	for (size_t i = 0; marks->count >= MAX_REMEMBERED_RUNS && i < marks->count; i++) {
		if (!decode(buffer_str(&marks->items[i].value), &mark))
			continue;
		count++;
		if (mark.seen_ns < oldest.seen_ns) {
			oldest = mark;
			oldest_key = marks->items[i].key;
		}
	}
	if (count >= MAX_REMEMBERED_RUNS)
		marks_set(marks, oldest_key, STR(""));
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

bool host_marks_take(struct intake *intake, const struct batch *batch)
{
	const struct batch_header *header = &batch->header;
	uint64_t key = hash_str(STR_OF_VALUE(header->host.id), header->run),
		 after = header->first + header->count;
	struct host_mark mark = { MARK_TAG, header->segment, header->first, 0 };
	struct origin origin = { 0 };

	if (!decode(marks_get(&intake->marks, key), &mark))
		make_room(&intake->marks);
	if (header->segment < mark.segment ||
	    (header->segment == mark.segment && after <= mark.next))
		return false;

	uint64_t expected = header->segment == mark.segment ? mark.next : 0;

	begin(intake, &origin, header->host.name);
	if (header->first > expected)
		mark_gap(&origin, header->first - expected);
	batch_import(batch, expected - MIN(header->first, expected), &origin);
	mark = (struct host_mark){ MARK_TAG, header->segment, after, intake->reading.now_ns };
	marks_set(&intake->marks, key, STR_OF_VALUE(mark));
	end(intake, &origin);
	return true;
}

void host_marks_reject(struct intake *intake, const char *source)
{
	struct origin origin = { 0 };

	begin(intake, &origin, source);
	origin_reject(&origin, REASON_UNKNOWN_FORMAT, (struct position){ 0 },
		      "a message in the stream is damaged, or no batch of traced's");
	end(intake, &origin);
}
