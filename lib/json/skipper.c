#include "lib/json/skipper.h"

#include "lib/json/plain.h"

static const char *finish(struct json_skipper *skipper, const char *at)
{
	skipper->done = true;
	return at;
}

static bool starts_object(const char *at)
{
	return at[0] == ',' && at[1] == '{' && at[2] == '"' && (unsigned)(at[3] | 0x20) - 'a' < 26;
}

static bool starts_next_line_object(const struct json_skipper *skipper)
{
	/* Some pretty-printers put a member's brace on the line after its colon. */
	return skipper->ends_at_line_object && skipper->at_line_start &&
	       skipper->indent <= skipper->max_indent &&
	       (skipper->last_token != ':' || skipper->max_indent == UINT64_MAX);
}

static void follow_string(struct json_skipper *skipper, char byte)
{
	if (skipper->escaped)
		skipper->escaped = false;
	else if (byte == '\\')
		skipper->escaped = true;
	else if (byte == '"')
		skipper->in_string = false;
}

const char *json_skipper_run(struct json_skipper *skipper, const char *at, const char *end,
			     bool last)
{
	for (; at < end; at++) {
		if (skipper->in_string && !skipper->escaped && !skipper->ends_at_quoted_object &&
		    (at = json_plain_end(at)) == end)
			break;

		char byte = *at;

		if (byte == '\n') {
			if (skipper->ends_with_line || !skipper->depth)
				return finish(skipper, at);
			skipper->in_string = skipper->escaped = false;
			skipper->at_line_start = true;
			skipper->indent = 0;
		} else if (skipper->in_string) {
			if (byte == ',' && skipper->ends_at_quoted_object) {
				if (end - at < 4 && !last)
					break;
				if (starts_object(at))
					return finish(skipper, at);
			}
			follow_string(skipper, byte);
		} else if (byte == ' ' || byte == '\t' || byte == '\r') {
			skipper->indent++;
		} else {
			bool closes = byte == '}' || byte == ']';

			if (byte == '{' && starts_next_line_object(skipper))
				return finish(skipper, at);
			/* A value with no brackets of its own ends where its container goes on. */
			if (!skipper->depth && skipper->last_token && (closes || byte == ','))
				return finish(skipper, at);
			if (closes && skipper->depth <= 1)
				return finish(skipper, at + 1);
			skipper->depth += byte == '{' || byte == '[';
			skipper->depth -= closes;
			skipper->in_string = byte == '"';
			skipper->at_line_start = false;
			skipper->last_token = byte;
		}
	}
	return at;
}
