#include "lib/search/summary_entries.h"

#include "lib/write/format.h"

struct entry entry_copy(const struct entry *entry)
{
	struct entry copy = *entry;

	if (entry_is_named(entry))
		copy.id_name.data = memcpy(must_alloc(entry->id_name.len + 1), entry->id_name.data,
					   entry->id_name.len);
	return copy;
}

void entries_free(struct entry *entries, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (entry_is_named(&entries[i]))
			free((char *)entries[i].id_name.data);
}

static struct summary_request request_of(const struct services *services, const struct entry *entry,
					 char digits[TRACE_ID_DIGITS])
{
	struct str name = catalog_text(services->track_table->catalog, entry->name);

	return (struct summary_request){
		.trace = summary_id_text(entry->flags, entry_id(entry), digits),
		.name = name.len ? name : STR(UNNAMED_SLICE),
		.service = interner_text(&services->names, entry->service),
		.host = catalog_text(services->track_table->catalog, entry->host),
		.start_ns = entry->start_ns,
		.dur_ns = entry->dur_ns,
		.is_error = entry->flags & ENTRY_IS_ERROR,
	};
}

static void append_varint(struct buffer *out, uint64_t value)
{
	buffer_commit(out, put_long_varint(buffer_room(out, 10), value));
}

static void append_text(struct buffer *out, struct str text)
{
	append_varint(out, text.len);
	buffer_append_str(out, text);
}

void entry_encode(const struct services *services, struct page_encoder *page,
		  const struct entry *entry)
{
	struct str id = entry_id(entry);
	bool is_same = page->last && !((page->last->flags ^ entry->flags) & ENTRY_ID_MASK) &&
		       str_equal(id, entry_id(page->last));
	struct label *label =
		&page->labels[(entry->name + 7 * entry->service + 11 * entry->host) % LABEL_SLOTS];
	char digits[TRACE_ID_DIGITS];

	page->last = entry;
	page->entry_count++;
	buffer_append(page->out, &(uint8_t){ entry->flags | (is_same ? ENTRY_SAME_ID : 0) }, 1);
	if (!is_same)
		(entry_is_named(entry) ? append_text : buffer_append_str)(page->out, id);
	if (!(entry->flags & ENTRY_IS_REQUEST))
		return;
	if (label->number && label->name == entry->name && label->service == entry->service &&
	    label->host == entry->host) {
		append_varint(page->out, label->number - 1);
	} else {
		struct summary_request request = request_of(services, entry, digits);

		append_varint(page->out, page->label_count);
		append_text(page->out, request.name);
		append_text(page->out, request.service);
		append_text(page->out, request.host);
		*label = (struct label){ entry->name, entry->service, entry->host,
					 ++page->label_count };
	}
	append_varint(page->out,
		      zigzag((int64_t)((uint64_t)entry->start_ns - (uint64_t)page->start_ns)));
	append_varint(page->out, (uint64_t)entry->dur_ns);
	page->start_ns = entry->start_ns;
}

static NOINLINE int break_tie(const struct services *services, const struct entry *a,
			      const struct entry *b)
{
	char digits[2][TRACE_ID_DIGITS];
	struct summary_request first = request_of(services, a, digits[0]),
			       second = request_of(services, b, digits[1]);

	return summary_request_compare(&first, &second);
}

ALWAYS_INLINE bool is_slower(const struct services *services, const struct entry *a,
			     const struct entry *b)
{
	if (likely(a->dur_ns != b->dur_ns))
		return a->dur_ns > b->dur_ns;
	return a->start_ns != b->start_ns ? a->start_ns < b->start_ns
					  : break_tie(services, a, b) < 0;
}

static int slowest_first(const void *a, const void *b, void *services)
{
	return is_slower(services, a, b) ? -1 : is_slower(services, b, a);
}

void slowest_add(const struct services *services, struct slowest *slowest,
		 const struct entry *entry)
{
	struct entry *heap = slowest->heap;
	size_t at = 0;

	if (slowest->count < MAX_SLOWEST) {
		for (at = slowest->count++; at && is_slower(services, &heap[(at - 1) / 2], entry);
		     at = (at - 1) / 2)
			heap[at] = heap[(at - 1) / 2];
		heap[at] = entry_copy(entry);
		return;
	}
	if (!is_slower(services, entry, heap))
		return;
	entries_free(heap, 1);
	for (size_t child; (child = 2 * at + 1) < MAX_SLOWEST; at = child) {
		child += child + 1 < MAX_SLOWEST &&
			 is_slower(services, &heap[child], &heap[child + 1]);
		if (!is_slower(services, entry, &heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry_copy(entry);
	slowest->min_ns = heap->dur_ns;
}

void slowest_sort(struct services *services, struct slowest *slowest)
{
	qsort_r(slowest->heap, slowest->count, sizeof(struct entry), slowest_first, services);
}

void slowest_encode(const struct services *services, const struct slowest *slowest,
		    struct buffer *out, size_t from, size_t to)
{
	struct page_encoder page = { .out = out };

	for (size_t i = from; i < MIN(to, slowest->count); i++)
		entry_encode(services, &page, &slowest->heap[i]);
}
