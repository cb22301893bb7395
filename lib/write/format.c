#include "lib/write/format.h"

/* A suffix comes before any that it ends with. */
static const struct output_format formats[] = {
	{ "perfetto", ".pftrace", perfetto_open },
	{ "speedscope", ".speedscope.json", speedscope_open },
};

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
