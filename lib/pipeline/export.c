#include "lib/pipeline/export.h"

#include "lib/base/alloc.h"
#include "lib/timeline/layout.h"

struct open_file {
	struct draft draft;
	struct outlet outlet;
};

struct open_route {
	struct export_route *route;
	struct open_file *files;
	struct writer **writers;
	size_t open_count;
	struct layout *layout; /* NULL if a file could not be opened */
	bool has_content;
};

struct export
{
	struct event_consumer consumer;
	const struct export_options *options;
	struct open_route *routes;
	size_t route_count;
};

static void fail(struct export_route *route, size_t file, int err)
{
	if (err && !route->error) {
		route->error = err;
		route->failed_file = file;
	}
}

static void open_route(struct export *export, struct open_route *open, const struct roster *roster)
{
	struct export_route *route = open->route;

	route->written = false;
	route->error = 0;
	open->files = must_alloc(route->file_count * sizeof(*open->files));
	open->writers = must_alloc(route->file_count * sizeof(struct writer *));
	for (size_t i = 0; i < route->file_count; i = ++open->open_count) {
		const struct export_file *wanted = &route->files[i];
		struct open_file *file = &open->files[i];

		if (wanted->path)
			fail(route, i,
			     draft_open(&file->draft, wanted->path, export->options->mode));
		if (route->error)
			return;
		outlet_open(&file->outlet, wanted->path ? file->draft.fd : wanted->fd,
			    (wanted->gzip ? OUTLET_GZIP : 0) |
				    (wanted->path && export->options->durable ? OUTLET_DIRECT : 0));
		open->writers[i] = wanted->format->open((struct writer_context){
			&file->outlet, roster, export->options->scratch_dir });
	}
	open->layout = layout_new(&(struct layout_options){
		.roster = roster,
		.tally = open == export->routes ? export->options->tally : NULL,
		.writers = open->writers,
		.writer_count = open->open_count,
		.memory_bytes = export->options->memory_bytes / export->route_count,
		.scratch_dir = export->options->scratch_dir,
	});
}

static void close_route(struct export *export, struct open_route *open, bool publish)
{
	struct export_route *route = open->route;

	for (size_t i = 0; i < open->open_count; i++) {
		open->writers[i]->ops->finish(open->writers[i]);
		fail(route, i, outlet_close(&open->files[i].outlet));
	}
	publish = publish && (open->has_content || export->options->write_empty);
	for (size_t i = 0; i < open->open_count; i++) {
		if (publish && !route->error && route->files[i].path)
			fail(route, i,
			     draft_publish(&open->files[i].draft, export->options->durable));
		draft_discard(&open->files[i].draft);
	}
	route->written = publish && !route->error;
	free(open->files);
	free(open->writers);
}

ALWAYS_INLINE void count_written(struct tally *tally, const struct event *event)
{
	struct str points = event_flows(event);

	tally_of(tally, event->source)->written += event->count;
	EACH_EVENT(point, points)
		tally_of(tally, point->source)->written += point->count;
}

/* Markers, and values repeated from an earlier file, do not make a file by themselves. */
ALWAYS_INLINE bool is_content(const struct event *event)
{
	return event->kind != EVENT_LOSS &&
	       !(event->kind == EVENT_COUNTER && event->flags & EVENT_CONTINUED);
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct export *export = CONTAINER_OF(consumer, struct export, consumer);

	for (struct open_route *open = export->routes; open < export->routes + export->route_count;
	     open++) {
		if (unlikely(!open->has_content))
			open->has_content = is_content(event);
		if (open->layout)
			layout_put(open->layout, event);
	}
	count_written(export->options->tally, event);
}

int export_timeline(struct timeline *timeline, struct export_route *routes, size_t route_count,
		    const struct export_options *options)
{
	struct export export = {
		{ put }, options, must_alloc(route_count * sizeof(struct open_route)), route_count
	};

	for (size_t i = 0; i < route_count; i++) {
		export.routes[i].route = &routes[i];
		open_route(&export, &export.routes[i], timeline_roster(timeline));
	}

	int err = timeline_drain(timeline, &export.consumer);

	timeline_shrink(timeline);
	for (size_t i = 0; i < route_count; i++) {
		int layout_err =
			export.routes[i].layout ? layout_finish(export.routes[i].layout) : 0;

		err = err ? err : layout_err;
	}
	for (size_t i = 0; i < route_count; i++)
		close_route(&export, &export.routes[i], !err);
	free(export.routes);
	return err;
}
