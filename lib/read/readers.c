#include "lib/read/readers.h"

static const struct reader *const readers[] = { &chrome_reader, &v8_log_reader,
						&cpuprofile_reader };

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
	/* It takes whatever is left, so that a bad first line does not cost the rest. */
	return &chrome_reader;
}

/* The first member that any reader knows decides. */
const struct reader *reader_of_document(struct str head)
{
	struct json_scanner scanner = json_scan(head.data, str_end(head));
	struct json_string key;

	JSON_EACH_MEMBER(&scanner, key) {
		for (size_t i = 0; i < COUNT_OF(readers); i++) {
			struct json_scanner value = scanner;

			if (readers[i]->recognises_member &&
			    readers[i]->recognises_member(key.raw, &value))
				return readers[i]->read_document ? readers[i] : NULL;
		}
		json_skip(&scanner);
	}
	return NULL;
}
