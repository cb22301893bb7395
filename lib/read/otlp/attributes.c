/* lib/read/otlp/attributes.c: attributes as args. */
#include <math.h>

#include "lib/base/alloc.h"
#include "lib/base/base64.h"
#include "lib/base/utf8.h"
#include "lib/json/quote.h"
#include "lib/json/scanner.h"
#include "lib/read/otlp/decoder.h"

#define CACHE_BITS 9
#define CPU_CACHE_LINE_BYTES 64
#define MAX_CACHED_BYTES JSON_PADDING_BYTES

/* Nearly all attributes repeat whole, so the arg is looked up by the bytes of the KeyValue. That
 * saves parsing it, two searches in the catalog and a call of the redactor. */
struct otlp_attribute_cache {
	uint32_t generation;
	struct cached_attribute {
		char key_value[MAX_CACHED_BYTES];
		char arg[14];
		uint8_t arg_len, len; /* 0 if it is unused */
	} entries[1 << CACHE_BITS];
};

static void append_value(struct otlp_decoder *decoder, uint32_t key, struct wire_field value,
			 arg_path path, unsigned depth);

ALWAYS_INLINE bool is_short_ascii(struct str text)
{
	return text.len < 8 &&
	       !(load_u64(text.data) << 8 << (56 - 8 * text.len) & 0x8080808080808080);
}

struct str otlp_valid_text(struct otlp_decoder *decoder, struct str text)
{
	if (likely(utf8_is_valid(text)))
		return text;
	decoder->saw_bad_utf8 = true;
	decoder->scratch->len = 0;
	utf8_append_repaired(decoder->scratch, text);
	json_scan_buffer(decoder->scratch);
	return buffer_str(decoder->scratch);
}

void otlp_append_string(struct otlp_decoder *decoder, uint32_t key, struct str text)
{
	if (!is_short_ascii(text))
		text = otlp_valid_text(decoder, text);

	uint32_t shared = catalog_share_padded_string(decoder->catalog, &text);

	arg_append(decoder->out, (struct arg){ .type = ARG_STRING,
					       .key = key,
					       .shared = shared,
					       .text = shared ? STR("") : text });
}

void otlp_append_base64(struct otlp_decoder *decoder, uint32_t key, struct str bytes)
{
	decoder->scratch->len = 0;
	base64_encode(decoder->scratch, bytes);
	arg_append(decoder->out, (struct arg){ .type = ARG_STRING,
					       .stands_for = ARG_BYTES,
					       .key = key,
					       .text = buffer_str(decoder->scratch) });
}

static void append_double(struct otlp_decoder *decoder, uint32_t key, uint64_t bits)
{
	struct arg arg = { .type = ARG_NUMBER, .key = key };
	double value;

	memcpy(&value, &bits, sizeof(value));
	decoder->scratch->len = 0;
	if (isfinite(value)) {
		otlp_append_double(decoder->scratch, value);
	} else {
		json_append_double(decoder->scratch, value);
		arg.type = ARG_STRING;
		arg.stands_for = ARG_NOT_FINITE;
	}
	arg.text = buffer_str(decoder->scratch);
	arg_append(decoder->out, arg);
}

static void append_items(struct otlp_decoder *decoder, struct str array, arg_path path,
			 unsigned depth)
{
	struct redactor *redactor = decoder->catalog->redactor;
	struct wire wire = wire_of(array);
	struct str label = STR("");

	for (struct wire_field field, item; otlp_next(&wire, &field);) {
		if (field.tag != OTLP_BYTES_TAG(OTLP_LIST_VALUES))
			continue;
		wire.failed = !otlp_parse_value(field.bytes, &item);

		arg_path inner = redactor_item(redactor, path, label);

		append_value(decoder, 0, item, inner, depth);
		label = redactor ? otlp_label_of(inner, item) : label;
	}
	if (wire.failed)
		otlp_reject_malformed(decoder);
}

static void append_nested(struct otlp_decoder *decoder, uint32_t key, struct wire_field value,
			  arg_path path, unsigned depth)
{
	bool is_array = value.tag == OTLP_ARRAY_TAG;

	arg_append(decoder->out,
		   (struct arg){ .type = is_array ? ARG_ARRAY : ARG_OBJECT, .key = key });
	if (depth > OTLP_MAX_VALUE_DEPTH)
		otlp_reject(decoder, REASON_TOO_DEEP, "a span's attribute is nested too deep");
	else if (is_array)
		append_items(decoder, value.bytes, path, depth);
	else
		otlp_read_attribute_list(
			decoder, otlp_attribute_list(value.bytes, OTLP_LIST_VALUES, path, depth));
	arg_append(decoder->out, (struct arg){ .type = ARG_END });
}

static void append_value(struct otlp_decoder *decoder, uint32_t key, struct wire_field value,
			 arg_path path, unsigned depth)
{
	struct arg arg = { .type = ARG_NULL, .key = key };

	if (otlp_is_secret(path, value)) {
		arg_append(
			decoder->out,
			(struct arg){ .type = ARG_STRING, .key = key, .text = STR(REDACTED_TEXT) });
		return;
	}
	switch (value.tag) {
	case OTLP_STRING_TAG:
		otlp_append_string(decoder, key, value.bytes);
		return;
	case OTLP_DOUBLE_TAG:
		append_double(decoder, key, value.number);
		return;
	case OTLP_BYTES_VALUE_TAG:
		otlp_append_base64(decoder, key,
				   otlp_redact_bytes(decoder->catalog->redactor, value.bytes));
		return;
	case OTLP_ARRAY_TAG:
	case OTLP_MAP_TAG:
		append_nested(decoder, key, value, path, depth + 1);
		return;
	case OTLP_INT_TAG:
		arg.type = ARG_INTEGER;
		arg.integer = (int64_t)value.number;
		break;
	case OTLP_BOOL_TAG:
		arg.type = value.number ? ARG_TRUE : ARG_FALSE;
		break;
	default:
		break;
	}
	arg_append(decoder->out, arg);
}

static void prefetch(const void *start, size_t len)
{
	for (size_t at = 0; at < len; at += CPU_CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)start + at);
}

void otlp_prepare_cache(struct otlp_decoder *decoder, size_t request_bytes)
{
	struct otlp_attribute_cache **cache = &decoder->origin->context->otlp_attribute_cache;

	if (!*cache || (*cache)->generation != decoder->catalog->generation) {
		free(*cache);
		*cache = must_alloc(sizeof(**cache));
		(*cache)->generation = decoder->catalog->generation;
	}
	decoder->cache = *cache;
	/* Other programs have run since the last request. Fetching the tables in order is far
	 * quicker than waiting for their entries one by one. */
	if (request_bytes >= sizeof(**cache)) {
		prefetch(*cache, sizeof(**cache));
		prefetch(decoder->catalog->recent_texts, sizeof(decoder->catalog->recent_texts));
	}
}

/* NULL if the attribute is too short or too long to be cached. */
ALWAYS_INLINE struct cached_attribute *cache_entry(struct otlp_decoder *decoder,
						   struct str key_value)
{
	if (unlikely(key_value.len - 8 > MAX_CACHED_BYTES - 8))
		return NULL;

	uint64_t mixed = load_u64(key_value.data) + 2 * load_u64(str_end(key_value) - 8) +
			 8 * load_u64(key_value.data + key_value.len / 2 - 4);

	return &decoder->cache->entries[hash_slot(mixed, CACHE_BITS)];
}

/* Compares up to 64 bytes, which can be read in both, with no branch on their length. */
ALWAYS_INLINE bool padded_64_equal(const char *a, const char *b, size_t len)
{
	uint64_t same = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < MAX_CACHED_BYTES; i += sizeof(bytes16))
		same |= bytes16_bits((bytes16)(load_bytes16(a + i) == load_bytes16(b + i))) << i;
	return !(~same << (MAX_CACHED_BYTES - len));
}

/* Whether the same attribute would give the same arg anywhere, and be counted the same. A string
 * that is not shared yet may be later. */
static bool is_cacheable(const struct otlp_decoder *decoder, uint32_t key, struct str arg,
			 struct wire_field value)
{
	const struct catalog *catalog = decoder->catalog;

	return (!catalog->redactor || catalog->plain_keys[key] == PLAIN_KEY_SURE) &&
	       !decoder->saw_bad_utf8 && !arg_has_entries((enum arg_type) * arg.data) &&
	       (*arg.data != ARG_STRING || value.bytes.len < CATALOG_MIN_SHARED_BYTES);
}

static NOINLINE void append_uncached(struct otlp_decoder *decoder, struct otlp_attribute_list *list,
				     struct str key_value)
{
	struct cached_attribute *entry = cache_entry(decoder, key_value);
	struct otlp_attribute attribute;
	size_t start = decoder->out->len;

	if (!otlp_parse_attribute(key_value, &attribute)) {
		otlp_reject_malformed(decoder);
		return;
	}
	/* An absent key has no padding. */
	uint32_t key = attribute.key.len ? otlp_add_text(decoder, attribute.key) : 0;
	arg_path path = catalog_redact_key(decoder->catalog, list->path, key);

	if (unlikely(arg_path_is_unsure(path)))
		path = otlp_resolve_path(decoder->catalog->redactor, list, &attribute, path);
	if (likely(attribute.value.tag == OTLP_STRING_TAG && path != ARG_PATH_SECRET))
		otlp_append_string(decoder, key, attribute.value.bytes);
	else
		append_value(decoder, key, attribute.value, path, list->depth);

	struct str arg = str_after(buffer_str(decoder->out), start);

	if (!entry || arg.len > sizeof(entry->arg) || decoder->catalog->shortened_count ||
	    !is_cacheable(decoder, key, arg, attribute.value))
		return;
	memcpy(entry->key_value, key_value.data, sizeof(entry->key_value));
	memcpy(entry->arg, arg.data, arg.len);
	entry->len = (uint8_t)key_value.len;
	entry->arg_len = (uint8_t)arg.len;
}

ALWAYS_INLINE void append_attribute(struct otlp_decoder *decoder, struct otlp_attribute_list *list,
				    struct str key_value)
{
	const struct cached_attribute *entry = cache_entry(decoder, key_value);

	if (unlikely(!entry || entry->len != key_value.len ||
		     !padded_64_equal(entry->key_value, key_value.data, key_value.len))) {
		append_uncached(decoder, list, key_value);
		return;
	}
	memcpy(buffer_room(decoder->out, sizeof(entry->arg)), entry->arg, sizeof(entry->arg));
	decoder->out->len += entry->arg_len;
}

void otlp_read_attributes(struct otlp_decoder *decoder, struct otlp_attribute_list *list,
			  struct wire *outer)
{
	struct wire wire = *outer;
	unsigned tag = OTLP_BYTES_TAG(list->number);

	for (struct str key_value; otlp_next_item(&wire, tag, &key_value);)
		append_attribute(decoder, list, key_value);
	if (likely(wire.at != outer->at))
		outer->at = wire.at;
	else
		append_uncached(decoder, list, wire_field(outer).bytes);
}

void otlp_read_attribute_list(struct otlp_decoder *decoder, struct otlp_attribute_list list)
{
	struct wire wire = wire_of(list.message);

	for (struct str key_value; otlp_find_item(&wire, OTLP_BYTES_TAG(list.number), &key_value);)
		append_attribute(decoder, &list, key_value);
	if (wire.failed)
		otlp_reject_malformed(decoder);
}
