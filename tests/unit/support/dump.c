#include "tests/unit/support/dump.h"

#include <inttypes.h>

#include "lib/model/args.h"
#include "lib/model/stack.h"

static void dump_entries(struct buffer *out, const struct catalog *catalog, struct str entries,
			 bool with_keys)
{
	static const char *const opening[] = {
		[ARG_STRING] = "\"", [ARG_NUMBER] = "",  [ARG_FALSE] = "false", [ARG_TRUE] = "true",
		[ARG_NULL] = "null", [ARG_OBJECT] = "{", [ARG_ARRAY] = "[",
	};

	for (const char *at = entries.data; at < str_end(entries);) {
		if (at > entries.data)
			buffer_append_str(out, STR(","));

		struct arg arg = arg_take_whole(catalog, &at);

		if (with_keys) {
			buffer_append_str(out, catalog_text(catalog, arg.key));
			buffer_append_str(out, STR(":"));
		}
		if (arg.type == ARG_INTEGER) {
			buffer_format(out, "%" PRId64, arg.integer);
			continue;
		}
		buffer_append_str(out, str_of(opening[arg.type]));
		if (arg_has_entries(arg.type)) {
			dump_entries(out, catalog, arg.text, arg.type == ARG_OBJECT);
			buffer_append_str(out, arg.type == ARG_OBJECT ? STR("}") : STR("]"));
		} else {
			buffer_append_str(out, arg.text);
			buffer_append_str(out, arg.type == ARG_STRING ? STR("\"") : STR(""));
		}
	}
}

void dump_args(struct buffer *out, const struct catalog *catalog, struct str args)
{
	dump_entries(out, catalog, args, true);
}

void dump_stack(struct buffer *out, const struct catalog *catalog, struct str stack)
{
	uint32_t id;

	EACH_FRAME(id, stack) {
		struct frame frame = catalog_frame(catalog, id);

		buffer_format(out, "/%.*s@%.*s", STR_ARG(catalog_text(catalog, frame.name)),
			      STR_ARG(catalog_text(catalog, frame.file)));
	}
}

static void dump_text(struct buffer *out, const struct catalog *catalog, const char *label,
		      uint32_t text)
{
	buffer_append_str(out, str_of(label));
	buffer_append_str(out, catalog_text(catalog, text));
}

static void dump_identity(struct buffer *out, const struct catalog *catalog, const char *label,
			  struct identity id)
{
	dump_text(out, catalog, label, id.text);
	buffer_format(out, "%" PRId64, id.number);
}

void dump_event(struct buffer *out, const struct catalog *catalog, const struct event *event)
{
	struct event_extras extras = event_extras(event);

	buffer_format(out, "kind=%u count=%u flags=%#x ts=%" PRId64 " number=%" PRId64, event->kind,
		      event->count, event->flags, event->ts_ns, event->number);
	buffer_format(out, " id=%" PRIu64 " cpu=%" PRId64 "+%" PRId64 " began=%" PRId64, extras.id,
		      extras.cpu_ts_ns, extras.cpu_dur_ns, extras.began_ns);
	dump_identity(out, catalog, " pid=",
		      catalog_process(catalog, catalog_process_of(catalog, event->thread)));
	dump_identity(out, catalog, " tid=", catalog_thread(catalog, event->thread));
	dump_text(out, catalog, " source=", event->source);
	if (event->kind == EVENT_PROPERTY)
		buffer_format(out, " property=%u", event->property);
	else
		dump_text(out, catalog, " cat=", event->category);
	if (event->kind == EVENT_SAMPLE)
		dump_stack(out, catalog, event_stack(event));
	else
		dump_text(out, catalog, " name=", event->name);
	buffer_append_str(out, STR(" args="));
	if (event->kind != EVENT_SAMPLE)
		dump_args(out, catalog, event_args(event));
	buffer_append_str(out, STR("\n"));
}
