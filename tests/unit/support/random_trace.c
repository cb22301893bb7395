#include "tests/unit/support/random_trace.h"

#include "lib/base/utf8.h"
#include "tests/unit/support/random_json.h"
#include "tests/unit/support/test.h"

const struct container containers[] = {
	{ .opening = "", .separator = "\n", .closing = "\n" },
	{ .opening = "", .separator = "\r\n", .closing = "" },
	{ .opening = "", .separator = "", .closing = "" },
	{ .opening = "\x1e", .separator = "\n\x1e", .closing = "\n" },
	{ .opening = UTF8_BOM, .separator = "\n\n", .closing = "\n" },
	{ .opening = "", .separator = "\n", .closing = "\n", .pretty = true, .indent = "" },
	{ .opening = "[", .separator = ",", .closing = "]" },
	{ .opening = "[\n", .separator = ",\n", .closing = "\n]\n" },
	{ .opening = "[\n", .separator = ",\n", .closing = ",\n" },
	{ .opening = UTF8_BOM " [", .separator = "]\n[", .closing = ",{}]" },
	{ .opening = "[\n  ",
	  .separator = ",\n  ",
	  .closing = "\n]",
	  .pretty = true,
	  .indent = "  " },
	{ .opening = "{\"traceEvents\":[", .separator = ",", .closing = "]}" },
	{ .opening = "{\"traceEvents\":[", .separator = "]}\n{\"traceEvents\":[", .closing = "]}" },
	{ .opening = "{\"otherData\":{\"a\":[\"]}\"]},\"version\":1,\"traceEvents\":[\n",
	  .separator = ",\n",
	  .closing = "],\n\"displayTimeUnit\":\"ns\",\"metadata\":{\"b\":[{\"name\":\"no\"}]}}\n" },
	{ .opening = UTF8_BOM "{\n\t\"traceEvents\" : [\n\t\t",
	  .separator = ",\n\t\t",
	  .closing = "\n\t]\n}\n",
	  .pretty = true,
	  .indent = "\t\t" },
};
const size_t container_count = COUNT_OF(containers);

/* Fields are joined by this, which no random value holds, so that contain() can find them. */
#define FIELD_GAP "\t"

void random_event(struct buffer *out, unsigned number)
{
	static const char *const phases[] = {
		"\"X\",\"dur\":12.5",
		"\"X\",\"dur\":3,\"tts\":7,\"tdur\":2",
		"\"B\"",
		"\"E\"",
		"\"i\",\"s\":\"p\"",
		"\"b\",\"id\":\"0x1f\"",
		"\"e\",\"id2\":{\"local\":\"x\"}",
		"\"s\",\"id\":4",
		"\"f\",\"id\":4,\"bp\":\"e\"",
		"\"C\"",
	};

	buffer_format(out, "{" FIELD_GAP "\"name\":\"e%u\"," FIELD_GAP, number);
	buffer_format(out, "\"ph\":%s," FIELD_GAP, RANDOM_ITEM(phases));
	buffer_format(out, "\"ts\":%" PRIu64 "," FIELD_GAP, random_magnitude(50));
	buffer_format(out, "\"tid\":%" PRIu64 "," FIELD_GAP, random_below(3));
	buffer_format(out, "\"args\":{\"n\":%u,\"v\":[", number);
	random_json(out, 2, " ");
	buffer_append_str(out, STR("]}}"));
}

void random_lines(struct buffer *out, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		random_event(out, i);
		buffer_append_str(out, STR("\n"));
	}
}

void contain(struct buffer *out, const struct container *container, struct str lines)
{
	buffer_append_str(out, str_of(container->opening));
	for (const char *at = lines.data; at < str_end(lines); at++) {
		if (*at == '\n')
			buffer_append_str(out,
					  str_of(at + 1 < str_end(lines) ? container->separator
									 : container->closing));
		else if (*at != *FIELD_GAP)
			buffer_append(out, at, 1);
		else if (container->pretty)
			buffer_format(out, "\n%s  ", container->indent);
	}
}
