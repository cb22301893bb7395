#include "lib/write/format.h"

#define CONTENT_ALL ((1u << CONTENT_KIND_COUNT) - 1)
#define CONTENT_OF_OTLP \
	(CONTENT_SLICES | CONTENT_ASYNC | CONTENT_INSTANTS | CONTENT_ARGS | CONTENT_RESOURCES)

/* A suffix must come before any shorter suffix that it ends with. */
static const struct output_format formats[] = {
	{ "perfetto", ".pftrace", perfetto_open, CONTENT_ALL, 0 },
	{ "speedscope", ".speedscope.json", speedscope_open,
	  CONTENT_SLICES | CONTENT_ASYNC | CONTENT_SAMPLES | CONTENT_UNITS, 0 },
	{ "firefox", ".firefox.json", gecko_open,
	  CONTENT_ALL & ~(unsigned)(CONTENT_FLOWS | CONTENT_UNITS | CONTENT_RESOURCES), 0 },
	{ "otlp", ".otlp.pb", otlp_protobuf_open, CONTENT_OF_OTLP, 0 },
	{ "otlp-json", ".otlp.json", otlp_json_open, CONTENT_OF_OTLP, 0 },
	{ "chrome", ".json", chrome_json_open, CONTENT_ALL & ~(unsigned)CONTENT_UNITS, 0 },
	{ "ndjson", ".ndjson", ndjson_open, CONTENT_ALL & ~(unsigned)CONTENT_UNITS, 0 },
	{ "pprof", ".pprof", pprof_open, CONTENT_SAMPLES | CONTENT_UNITS | CONTENT_SLICES_ALONE,
	  0 },
	{ "folded", ".folded", folded_open, CONTENT_SAMPLES | CONTENT_UNITS | CONTENT_SLICES_ALONE,
	  0 },
};

unsigned output_format_keeps(const struct output_format *format, unsigned contents)
{
	return format->keeps |
	       (format->keeps & CONTENT_SLICES_ALONE && !(contents & CONTENT_SAMPLES)
			? CONTENT_SLICES
			: 0);
}

void content_list(struct buffer *out, unsigned contents)
{
	static const char *const names[CONTENT_KIND_COUNT] = { "slices",
							       "async slices",
							       "samples",
							       "instants",
							       "counters",
							       "args",
							       "arrows",
							       "the unit of weights",
							       "the resources of spans" };

	for (unsigned i = 0, listed = 0; i < CONTENT_KIND_COUNT; i++)
		if (contents & 1u << i)
			buffer_format(out, "%s%s",
				      !listed++                             ? ""
				      : (contents & CONTENT_ALL) >> (i + 1) ? ", "
									    : " and ",
				      names[i]);
}

const struct output_format *output_format_named(struct str name)
{
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		if (str_is(name, formats[i].name))
			return &formats[i];
	return NULL;
}

const struct output_format *output_format_of_path(const char *path)
{
	struct str name = str_of(path);

	if (str_ends_with(name, ".gz"))
		name.len -= strlen(".gz");
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		if (str_ends_with(name, formats[i].suffix))
			return &formats[i];
	return NULL;
}

void output_format_list(struct buffer *out, bool suffixes)
{
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		buffer_format(out, "%s%s", i ? ", " : "",
			      suffixes ? formats[i].suffix : formats[i].name);
}
