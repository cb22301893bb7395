/* Events of phase M: names, sort order, senders and their losses. */
#include <errno.h>
#include <inttypes.h>

#include "lib/model/host_name.h"
#include "lib/read/chrome/builder.h"

static struct arg find_arg(struct builder builder, struct str args, const char *key)
{
	return args_find(builder.event_buffer->catalog, args,
			 catalog_add_own_text(builder.event_buffer->catalog, str_of(key)));
}

/* Producers write numbers as strings, whole numbers as 2.0, and names as numbers. */
static struct arg as_type(struct builder builder, struct arg arg, enum arg_type type)
{
	struct buffer *digits = &builder.event_buffer->scratch;
	struct fixed_point number;

	if (type == ARG_INTEGER && (arg.type == ARG_STRING || arg.type == ARG_NUMBER) &&
	    decimal_to_fixed_point(arg.text, 0, &number))
		return (struct arg){ .type = type, .integer = fixed_point_round(number) };
	if (type == ARG_STRING && arg.type == ARG_NUMBER)
		return (struct arg){ .type = type, .text = arg.text };
	if (type == ARG_STRING && arg.type == ARG_INTEGER) {
		digits->len = 0;
		buffer_format(digits, "%" PRId64, arg.integer);
		return (struct arg){ .type = type, .text = buffer_str(digits) };
	}
	return arg;
}

/* A sender reports how many events it dropped, so that the file can show the loss. */
static struct chrome_verdict emit_senders_loss(struct builder builder, struct arg count)
{
	if (count.type != ARG_INTEGER || count.integer <= 0 || count.integer > UINT32_MAX)
		return bad_field("\"dropped_events\" needs a positive \"count\" in \"args\"");

	struct event loss = {
		.kind = EVENT_LOSS,
		.count = 1,
		.name = catalog_add_text(builder.event_buffer->catalog,
					 STR("dropped by the sender")),
		.ts_ns = builder.origin->context->now_ns,
		.number = count.integer,
	};

	origin_emit(builder.origin, loss, STR(""), NULL);
	return done;
}

/* In a file that the daemon wrote, each process is a sender. Anything buffered for one must be
 * emitted before the next is named. */
static void change_sender(struct builder builder, struct str name, struct str args,
			  struct chrome_tables *tables)
{
	struct buffer kept_name = { 0 };

	buffer_append_str(&kept_name, name);

	uint64_t file_id = (uint64_t)find_arg(builder, args, "traced_file").integer;
	struct arg own_pid = find_arg(builder, args, SAVED_PID_KEY);

	if (file_id != tables->pieces.file_id)
		pieces_flush(&tables->pieces);
	if (tables->pieces.file_id)
		profiles_end(&tables->profiles, true);
	tables->pieces.file_id = file_id;
	origin_name_sender(builder.origin, buffer_str(&kept_name));
	builder.origin->has_own_pid = own_pid.type == ARG_INTEGER && !builder.origin->context->live;
	builder.origin->own_pid = own_pid.integer;
	builder.origin->shown_pid = pid_of(builder).number;
	buffer_free(&kept_name);
}

/* Moves the host from a process's name, as a collector's file shows it, to a property of its own.
 */
static void take_host(struct builder builder, struct str args, struct event *name)
{
	struct catalog *catalog = builder.event_buffer->catalog;
	struct arg host = find_arg(builder, args, SAVED_HOST_KEY);
	struct buffer rest = { 0 };

	if (host.type != ARG_STRING)
		return;

	struct str shown = name_without_host(catalog_text(catalog, name->name), host.text);

	buffer_append_str(&rest, builder.origin->has_own_pid ? name_without_pid(shown) : shown);
	origin_emit(builder.origin,
		    (struct event){ .kind = EVENT_PROPERTY,
				    .thread = name->thread,
				    .property = PROPERTY_HOST,
				    .name = host.shared ? host.shared
							: catalog_add_text(catalog, host.text) },
		    STR(""), NULL);
	name->name = catalog_add_text(catalog, buffer_str(&rest));
	buffer_free(&rest);
}

struct chrome_verdict chrome_emit_definition(struct builder builder, struct chrome_tables *tables,
					     const struct saved_span *span)
{
	int err = saved_spans_define(&tables->spans, span);

	if (err == -ENOMEM)
		return (struct chrome_verdict){ CHROME_REJECTED, REASON_NO_MEMORY,
						"there is no room for more resources and scopes" };
	return err ? bad_field(BAD_SAVED_SPAN) : absorbed(builder);
}

struct chrome_verdict chrome_emit_metadata(struct builder builder, struct chrome_tables *tables)
{
	static const struct {
		const char *name, *key;
		enum property property; /* PROPERTY_COUNT: the event identifies the sender */
		enum arg_type type;
	} known[] = {
		{ "thread_name", "name", PROPERTY_THREAD_NAME, ARG_STRING },
		{ "process_name", "name", PROPERTY_PROCESS_NAME, ARG_STRING },
		{ "process_labels", "labels", PROPERTY_PROCESS_LABELS, ARG_STRING },
		{ "process_sort_index", "sort_index", PROPERTY_PROCESS_SORT_INDEX, ARG_INTEGER },
		{ "thread_sort_index", "sort_index", PROPERTY_THREAD_SORT_INDEX, ARG_INTEGER },
		{ "sender", "name", PROPERTY_COUNT, ARG_STRING },
		{ "v8_log", "inode", PROPERTY_COUNT, ARG_INTEGER },
	};
	struct str args = extract_args(builder), name = text_of(builder, FIELD_NAME);
	size_t i = 0;

	if (str_is(name, "dropped_events"))
		return emit_senders_loss(
			builder, as_type(builder, find_arg(builder, args, "count"), ARG_INTEGER));
	while (i < COUNT_OF(known) && !str_is(name, known[i].name))
		i++;

	struct arg value =
		i < COUNT_OF(known)
			? as_type(builder, find_arg(builder, args, known[i].key), known[i].type)
			: (struct arg){ 0 };

	if (i == COUNT_OF(known) || value.type != known[i].type)
		return skipped(builder);
	if (known[i].property == PROPERTY_COUNT) {
		if (value.type == ARG_STRING)
			change_sender(builder, value.text, args, tables);
		else
			origin_claim_log(builder.origin, (uint64_t)value.integer);
		builder.origin->counts->written++;
		return done;
	}
	if (known[i].property == PROPERTY_PROCESS_NAME)
		origin_see_process_name(builder.origin, pid_of(builder), value.text);

	struct event property = { .kind = EVENT_PROPERTY,
				  .count = 1,
				  .thread = thread_of_any(builder),
				  .property = known[i].property,
				  .name = value.shared,
				  .number = value.integer };

	if (!value.shared && value.type == ARG_STRING)
		property.name = catalog_add_text(builder.event_buffer->catalog, value.text);
	if (known[i].property == PROPERTY_PROCESS_NAME && !builder.origin->context->live)
		take_host(builder, args, &property);
	origin_emit(builder.origin, property, STR(""), NULL);
	origin_describe_process(builder.origin);
	return done;
}
