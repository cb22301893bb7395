#include "lib/read/pprof/detect.h"

#include "lib/read/pprof/tables.h"

#define SNIFF_FIELDS 64
/* Without a sample type, which may come late, this many other fields must fit the schema. */
#define MIN_FIELDS_WITHOUT_TYPE 8

/* Whether a message has only fields up to `last`, and only numbers in those up to `last_number`. */
static bool fits(struct str message, uint64_t last_number, uint64_t last)
{
	struct wire wire = wire_of(message);

	while (wire.at < wire.end) {
		uint64_t tag = wire_field(&wire).tag, number = tag >> 3, type = tag & 7;

		if (!number || number > last ||
		    (type != WIRE_VARINT && (type != WIRE_BYTES || number <= last_number)))
			return false;
	}
	return !wire.failed;
}

static bool is_of_profile(struct wire_field field, bool has_strings)
{
	switch (field.tag) {
	case PPROF_BYTES_TAG(PPROF_SAMPLE_TYPE):
	case PPROF_BYTES_TAG(PPROF_PERIOD_TYPE):
		return fits(field.bytes, PPROF_TYPE_UNIT, PPROF_TYPE_UNIT + 1);
	case PPROF_BYTES_TAG(PPROF_SAMPLE):
	case PPROF_BYTES_TAG(PPROF_MAPPING):
	case PPROF_BYTES_TAG(PPROF_LOCATION):
	case PPROF_BYTES_TAG(PPROF_FUNCTION):
		return field.bytes.len && fits(field.bytes, 0, PPROF_DOC_URL);
	case PPROF_BYTES_TAG(PPROF_STRING):
		return has_strings || !field.bytes.len;
	case PPROF_BYTES_TAG(PPROF_COMMENT):
		return true;
	default:
		return (field.tag & 7) == WIRE_VARINT && field.tag >> 3 >= PPROF_DROP_FRAMES &&
		       field.tag >> 3 <= PPROF_DOC_URL;
	}
}

/* Perfetto and OTLP files repeat field 1 alone. In a profile that is a sample type, which holds
 * only numbers, and other messages follow. */
bool pprof_recognises_file(struct str head)
{
	struct wire wire = wire_of(head);
	bool has_type = false, has_strings = false;
	unsigned others = 0;

	for (unsigned i = 0; i < SNIFF_FIELDS && wire.at < wire.end; i++) {
		struct wire_field field = wire_field(&wire);

		if (wire.failed)
			break;
		if (!is_of_profile(field, has_strings))
			return has_type && others >= MIN_FIELDS_WITHOUT_TYPE;
		if (field.tag == PPROF_BYTES_TAG(PPROF_SAMPLE_TYPE))
			has_type |= field.bytes.len > 0;
		else
			others += (field.tag & 7) == WIRE_BYTES;
		has_strings |= field.tag == PPROF_BYTES_TAG(PPROF_STRING);
	}
	return others >= (has_type ? 1 : MIN_FIELDS_WITHOUT_TYPE);
}
