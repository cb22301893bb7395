#include "lib/report/by_arg.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/model/args.h"

/* A writer that renames slices and passes them to the aggregator of stats.c. */
struct renamer {
	struct writer writer;
	struct writer *aggregator;
	struct by_arg *by_arg;
	const struct catalog *catalog;
	struct buffer name;
};

static struct renamer *renamer_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct renamer, writer);
}

/* Returns false for no arg, or one that is null, an object or a list. */
static bool append_value(struct buffer *name, struct arg arg)
{
	if (arg.type == ARG_INTEGER)
		buffer_format(name, " %" PRId64, arg.integer);
	else if (arg.type == ARG_STRING || arg.type == ARG_NUMBER)
		buffer_format(name, " %.*s", STR_ARG(arg.text));
	else if (arg.type == ARG_FALSE || arg.type == ARG_TRUE)
		buffer_format(name, " %s", arg.type == ARG_TRUE ? "true" : "false");
	else
		return false;
	return true;
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	struct renamer *renamer = renamer_of(writer);
	struct by_arg *by_arg = renamer->by_arg;
	/* The aggregator reads only the header. */
	struct event renamed = *slice;

	renamer->name.len = 0;
	buffer_append_str(&renamer->name, catalog_text(renamer->catalog, slice->name));
	by_arg->found |= append_value(&renamer->name,
				      args_find(renamer->catalog, event_args(slice), by_arg->key));
	renamed.name = intern_text(&by_arg->names, buffer_str(&renamer->name));
	renamer->aggregator->ops->open(renamer->aggregator, &renamed);
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct writer *aggregator = renamer_of(writer)->aggregator;

	aggregator->ops->begin_lane(aggregator, lane);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct writer *aggregator = renamer_of(writer)->aggregator;

	aggregator->ops->close(aggregator, end_ns);
}

static void add_point(struct writer *writer, const struct event *event)
{
	struct writer *aggregator = renamer_of(writer)->aggregator;

	aggregator->ops->point(aggregator, event);
}

static void end_lane(struct writer *writer)
{
	struct writer *aggregator = renamer_of(writer)->aggregator;

	aggregator->ops->end_lane(aggregator);
}

static void finish(struct writer *writer)
{
	struct renamer *renamer = renamer_of(writer);

	renamer->aggregator->ops->finish(renamer->aggregator);
	buffer_free(&renamer->name);
	free(renamer);
}

static struct writer *by_arg_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = add_point,
		.end_lane = end_lane,
		.finish = finish,
	};
	struct renamer *renamer = must_alloc(sizeof(*renamer));

	renamer->writer.ops = &ops;
	renamer->by_arg = context.sink;
	renamer->catalog = context.track_table->catalog;
	context.sink = renamer->by_arg->stats;
	renamer->aggregator = stats_format.open(context);
	return &renamer->writer;
}

struct output_format by_arg_format(void)
{
	struct output_format format = stats_format;

	format.open = by_arg_open;
	return format;
}

void by_arg_settle(struct by_arg *by_arg, struct catalog *catalog)
{
	for (size_t i = 0; i < by_arg->stats->span_count; i++) {
		struct span_stats *span = &by_arg->stats->spans[i];

		span->name =
			catalog_add_own_text(catalog, interner_text(&by_arg->names, span->name));
	}
	interner_free(&by_arg->names);
}
