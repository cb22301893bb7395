#include "lib/read/readers.h"

#include "lib/base/utf8.h"

static const struct reader *const readers[] = {
	&chrome_reader,  &v8_log_reader,     &otlp_reader,  &heapprofile_reader, &cpuprofile_reader,
	&firefox_reader, &speedscope_reader, &pprof_reader, &perfetto_reader,    &kuitrace_reader,
	&jaeger_reader,  &zipkin_reader,     &perf_reader,  &folded_reader
};

const struct reader *reader_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		if (!strcmp(readers[i]->name, name))
			return readers[i];
	return NULL;
}

void reader_list(struct buffer *out)
{
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		buffer_format(out, "%s%s", i ? ", " : "", readers[i]->name);
}

const struct reader *reader_of_stream(struct str head)
{
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		if (readers[i]->recognises && readers[i]->recognises(head))
			return readers[i];
	/* This is the default, so that a bad first line does not lose the rest of a trace. */
	return &chrome_reader;
}

static const struct reader *reader_of_member(struct str key, const struct json_scanner *scanner)
{
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		struct json_scanner value = *scanner;

		if (readers[i]->recognises_member && readers[i]->recognises_member(key, &value))
			return readers[i];
	}
	return NULL;
}

/* The first member that a reader recognises decides, unless a member of a Chrome trace follows:
 * such a trace may have any other members. */
const struct reader *reader_of_document(struct str head)
{
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		if (readers[i]->recognises_file && readers[i]->recognises_file(head))
			return readers[i];

	struct json_scanner scanner = json_scan(utf8_without_bom(head).data, str_end(head));
	const struct reader *first = NULL;
	struct json_string key;

	JSON_EACH_MEMBER(&scanner, key) {
		const struct reader *reader = reader_of_member(key.raw, &scanner);

		if (reader && !reader->read_document)
			return NULL;
		first = first ? first : reader;
		json_skip(&scanner);
	}
	/* If another object follows, the file is a stream. */
	return !scanner.error && json_peek(&scanner) == '{' ? NULL : first;
}
