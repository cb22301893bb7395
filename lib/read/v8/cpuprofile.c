/* A .cpuprofile file: one V8 CPU profile. */
#include "lib/read/reader.h"
#include "lib/read/v8/profile.h"

static bool recognises_member(struct str key, struct json_scanner *value)
{
	if (str_is(key, "samples") && json_enter(value, '[', ']'))
		return is_digit(json_peek(value));
	return str_is(key, "nodes") || str_is(key, "head") || str_is(key, "timeDeltas");
}

static void read_document(struct document *document)
{
	struct origin *origin = document->origin;
	struct v8_profile profile = { .nodes.origin = origin,
				      .pid.number = origin->default_pid,
				      .tid.number = origin->default_pid,
				      .counts_samples = true };
	struct json_scanner scanner = document_scan(document);
	const char *problem = v8_profile_read(&profile, &scanner, document);

	v8_profile_flush(&profile);
	document_check(document, &scanner, problem);
	v8_profile_free(&profile);
}

const struct reader cpuprofile_reader = {
	.name = "cpuprofile",
	.recognises_member = recognises_member,
	.read_document = read_document,
};
