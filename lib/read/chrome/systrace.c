/* A line is `task-TID (TGID) [CPU] flags SECONDS: tracing_mark_write: B|PID|name`. */
#include "lib/read/chrome/systrace.h"

#include <inttypes.h>

#include "lib/base/decimal.h"

#define MARKER ": tracing_mark_write: "

/* A backslash and the byte that it escapes are one unit. */
static size_t unit_bytes(const char *at)
{
	return *at == '\\' && at[1] && at[1] != '\n' ? 2 : 1;
}

bool systrace_take_line(struct str text, bool last, struct systrace_line *line)
{
	const char *at = text.data, *end = str_end(text);

	for (; at < end && at - text.data < SYSTRACE_MAX_LINE_BYTES; at += unit_bytes(at))
		if (*at == '"' || *at == '\n' || (at[0] == '\\' && at[1] == 'n'))
			break;
	if (at == end && !last)
		return false;
	*line = (struct systrace_line){ str_between(text.data, at), at, *at == '"' || *at == '\n' };
	line->next += *at == '"' ? 1 : at[0] == '\\' && at[1] == 'n' ? 2 : 0;
	if (str_ends_with(line->raw, "\\r"))
		line->raw.len -= 2;
	return true;
}

bool systrace_is_event(struct str raw)
{
	size_t blank = strspn(raw.data, " ");

	return blank < raw.len && raw.data[blank] != '#';
}

/* The longest suffix of `text` that consists of `bytes`. */
static struct str trailing(struct str text, const char *bytes)
{
	const char *at = str_end(text);

	while (at > text.data && at[-1] && strchr(bytes, at[-1]))
		at--;
	return str_between(at, str_end(text));
}

static struct str without_trailing(struct str text, const char *bytes)
{
	return str_between(text.data, trailing(text, bytes).data);
}

/* `head` is the line up to its time. */
static struct str tid_of(struct str head)
{
	const char *cpu = memrchr(head.data, '[', head.len);
	struct str task = without_trailing(str_between(head.data, cpu ? cpu : head.data), " ");

	if (str_ends_with(task, ")")) {
		const char *tgid = memrchr(task.data, '(', task.len);

		task = without_trailing(str_between(task.data, tgid ? tgid : task.data), " ");
	}
	return trailing(task, "0123456789");
}

/* The text is copied from one JSON string to another, so it needs no decoding. */
static void append_member(struct buffer *json, const char *key, struct str raw)
{
	buffer_format(json, ",\"%s\":\"", key);
	buffer_append_str(json, raw);
	buffer_append_str(json, STR("\""));
}

static int64_t pid_of(struct systrace *systrace, int64_t tid, struct str given)
{
	int64_t pid;

	if (!decimal_to_integer(given, &pid) || !pid) {
		pid = (int64_t)map_get(&systrace->pid_of_tid, (uint64_t)tid);
		return pid ? pid : tid;
	}
	if (systrace->pid_of_tid.count == SYSTRACE_MAX_THREADS)
		systrace_free(systrace);
	map_set(&systrace->pid_of_tid, (uint64_t)tid, (uint64_t)pid);
	return pid;
}

bool systrace_to_json(struct systrace *systrace, struct str raw, struct buffer *json)
{
	const char *marker = memmem(raw.data, raw.len, MARKER, strlen(MARKER));

	if (!marker || !systrace_is_event(raw))
		return false;

	struct str head = str_between(raw.data, marker);
	struct str seconds = trailing(head, "0123456789.");
	struct str rest = str_between(marker + strlen(MARKER), str_end(raw));
	struct str phase = str_take_until(&rest, '|'), pid = str_take_until(&rest, '|');
	int64_t tid;

	if (phase.len != 1 || !*phase.data || !strchr("BEICSF", *phase.data) ||
	    !decimal_to_integer(tid_of(head), &tid))
		return false;
	buffer_format(json, "{\"ph\":\"%c\",\"ts\":\"%.*se6\"", *phase.data, STR_ARG(seconds));
	buffer_format(json, ",\"pid\":%" PRId64 ",\"tid\":%" PRId64, pid_of(systrace, tid, pid),
		      tid);
	if (*phase.data == 'B' || *phase.data == 'I')
		append_member(json, "name", rest);
	if (*phase.data == 'S' || *phase.data == 'F') {
		append_member(json, "name", str_take_until(&rest, '|'));
		append_member(json, "id", str_take_until(&rest, '|'));
	}
	if (*phase.data == 'C') {
		struct str name = str_take_until(&rest, '|'), value = str_take_until(&rest, '|');

		buffer_format(json, ",\"args\":{\"%.*s\":\"%.*s\"}", STR_ARG(name), STR_ARG(value));
	}
	buffer_append_str(json, STR("}"));
	return true;
}

void systrace_free(struct systrace *systrace)
{
	map_free(&systrace->pid_of_tid);
}
