#include "lib/search/summary_layout.h"

#include "lib/base/checksum.h"
#include "lib/base/decimal.h"

#define KEY_DIGITS 16
#define ZERO_DIGITS "0000000000000000"

void summary_page_open(struct summary_page *page, struct str bytes)
{
	memset(page, 0, offsetof(struct summary_page, labels));
	page->wire = wire_of(bytes);
	page->id = STR("");
}

static struct str take_text(struct wire *wire)
{
	return wire_bytes(wire, wire_varint(wire));
}

static bool take_request(struct summary_page *page)
{
	struct wire *wire = &page->wire;
	struct summary_request *request = &page->request;
	uint64_t label = wire_varint(wire);

	if (label == page->label_count && label < SUMMARY_PAGE_MAX_ENTRIES) {
		page->labels[label].name = take_text(wire);
		page->labels[label].service = take_text(wire);
		page->labels[page->label_count++].host = take_text(wire);
	}

	uint64_t distance = wire_varint(wire);

	request->start_ns =
		(int64_t)((uint64_t)request->start_ns + (distance >> 1 ^ -(distance & 1)));
	request->dur_ns = (int64_t)wire_varint(wire);
	request->is_error = page->flags & ENTRY_IS_ERROR;
	if (label >= page->label_count || request->dur_ns < 0)
		return false;
	request->name = page->labels[label].name;
	request->service = page->labels[label].service;
	request->host = page->labels[label].host;
	return true;
}

bool summary_page_next(struct summary_page *page)
{
	struct wire *wire = &page->wire;

	if (wire->at == wire->end)
		return false;

	unsigned flags = (uint8_t)*wire->at++, form = flags & ENTRY_ID_MASK;

	if (flags & ENTRY_SAME_ID)
		wire->failed |= form != (page->flags & ENTRY_ID_MASK);
	else
		page->id = form == ENTRY_NAMED_ID ? take_text(wire)
						  : wire_bytes(wire, form ? 16 / form : 0);
	page->flags = flags;
	if (flags & ENTRY_IS_REQUEST && !take_request(page))
		wire->failed = true;
	return !wire->failed;
}

struct str summary_id_text(unsigned flags, struct str id, char digits[TRACE_ID_DIGITS])
{
	char *at = digits;

	if ((flags & ENTRY_ID_MASK) == ENTRY_NAMED_ID)
		return id;
	for (size_t i = 0; i < id.len; i += sizeof(uint64_t))
		at = span_id_put(at, load_u64(id.data + i));
	return str_between(digits, at);
}

static struct str without_zeros(struct str text)
{
	return text.len > KEY_DIGITS && str_starts_with(text, ZERO_DIGITS)
		       ? str_after(text, KEY_DIGITS)
		       : text;
}

/* The low bits of a letter are the same in either case. */
static uint64_t key_of_text(struct str text)
{
	uint64_t key = 0;

	for (size_t i = 0; i < MIN(text.len, KEY_DIGITS); i++) {
		int digit = hex_digit(text.data[i]);

		key |= (uint64_t)(digit < 0 ? text.data[i] & 15 : digit) << (60 - 4 * i);
	}
	return key;
}

uint64_t summary_id_key(unsigned flags, struct str id)
{
	if ((flags & ENTRY_ID_MASK) == ENTRY_NAMED_ID || !id.len)
		return key_of_text(without_zeros(id));
	return trace_id_key((struct trace_id){
		{ load_u64(id.data), load_u64(str_end(id) - sizeof(uint64_t)) } });
}

void summary_key_range(struct str text, uint64_t *first_key, uint64_t *last_key)
{
	struct str rest = without_zeros(text);
	/* A few zeros may be the start of an id whose key comes from its second half. */
	bool is_any = text.len <= KEY_DIGITS && !key_of_text(text);

	*first_key = key_of_text(rest);
	*last_key = is_any                  ? UINT64_MAX
		    : rest.len < KEY_DIGITS ? *first_key | UINT64_MAX >> 4 * rest.len
					    : *first_key;
}

void summary_tie_break(const struct summary_request *request, uint64_t words[2])
{
	words[0] = key_of_text(request->trace);
	words[1] = (uint32_t)(checksum(request->trace) + 3 * checksum(request->name) +
			      5 * checksum(request->service) +
			      (request->host.len ? 7 * checksum(request->host) : 0) +
			      request->is_error);
}

int summary_request_compare(const struct summary_request *a, const struct summary_request *b)
{
	uint64_t first[2], second[2];

	if (a->dur_ns != b->dur_ns)
		return DESCENDING(a->dur_ns, b->dur_ns);
	if (a->start_ns != b->start_ns)
		return ASCENDING(a->start_ns, b->start_ns);
	summary_tie_break(a, first);
	summary_tie_break(b, second);
	return first[0] != second[0] ? ASCENDING(first[0], second[0])
				     : ASCENDING(first[1], second[1]);
}
