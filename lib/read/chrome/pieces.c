#include "lib/read/chrome/pieces.h"

#include "lib/model/args.h"
#include "lib/model/piece.h"

struct piece {
	struct str args; /* without the "traced" arg */
	bool continues;
	int64_t began_ns;
	uint64_t repeat; /* how many earlier slices of its file have the same key */
};

static struct arg find_info(struct catalog *catalog, struct str info, const char *key)
{
	return args_find(catalog, info, catalog_add_own_text(catalog, str_of(key)));
}

/* A piece's last arg is "traced". False if the event is not a piece. */
static bool read_piece(struct catalog *catalog, const struct event *event, struct piece *piece)
{
	struct str args = event_args(event);
	const char *last = args.data;
	struct arg info = { 0 };

	for (const char *at = args.data; at < str_end(args); info = arg_take_whole(catalog, &at))
		last = at;
	if (info.type != ARG_OBJECT || !str_is(catalog_text(catalog, info.key), "traced"))
		return false;

	struct arg began = find_info(catalog, info.text, "began_ns");

	*piece = (struct piece){
		.args = str_between(args.data, last),
		.continues = find_info(catalog, info.text, "continues").type == ARG_TRUE,
		.began_ns = MIN(began.integer, event->ts_ns),
		.repeat = (uint64_t)find_info(catalog, info.text, "repeat").integer,
	};
	return began.type == ARG_INTEGER && began.integer > -EVENT_MAX_NS / 4;
}

static bool is_first_piece(struct read_context *context, uint64_t key, uint64_t repeat)
{
	if (repeat < map_get(&context->begun_pieces, key))
		return false;
	map_set(&context->begun_pieces, key, MAX(repeat + 1, 1));
	return true;
}

void pieces_join(struct pieces *pieces, const struct event *event)
{
	struct origin *origin = pieces->origin;
	struct read_context *context = origin->context;
	struct piece piece;

	if (context->live || !read_piece(origin_catalog(origin), event, &piece))
		return;

	struct event_extras extras = event_extras(event);
	struct event begin = *event, end = *event;
	uint64_t key = key_of_piece(event, piece.began_ns, extras.id);
	bool begins = event->kind != EVENT_END && is_first_piece(context, key, piece.repeat);
	bool ends = event->kind != EVENT_BEGIN && !piece.continues;
	bool is_empty = event->kind == EVENT_SLICE && !event->dur_ns;

	begin.kind = EVENT_BEGIN;
	end.kind = EVENT_END;
	/* A Firefox file read before this one may hold the earlier pieces, which are not joined. */
	if (!context->document_count)
		begin.ts_ns = piece.began_ns;
	end.ts_ns = event_end_ns(event);
	begin.stack_slot = end.stack_slot = key;
	begin.flags = end.flags = event->flags & (uint16_t) ~(EVENT_HAS_CPU | EVENT_UNFINISHED);
	end.count = !begins;
	origin->counts->written += !begins && !ends;

	/* Emitting overwrites the event, so its args and fields are copied first. */
	context->args.len = 0;
	buffer_append_str(&context->args, piece.args);
	extras.fields.data = buffer_append(&context->args, extras.fields.data, extras.fields.len);
	context->args.len = piece.args.len;
	context->event_buffer->events.len =
		(size_t)((const char *)event - context->event_buffer->events.data);
	if (begins)
		origin_emit(origin, begin, buffer_str(&context->args), &extras);
	if (ends && !is_empty)
		origin_emit(origin, end, buffer_str(&context->args), &extras);
	/* Zero-length pieces are written one after another, outermost first, but must end innermost
	 * first. */
	if (ends && is_empty) {
		uint32_t size =
			event_append(&pieces->late_ends, &end, buffer_str(&context->args), &extras)
				->size;

		buffer_append(&pieces->late_ends, &size, sizeof(size));
	}
}

void pieces_flush(struct pieces *pieces)
{
	for (size_t end = pieces->late_ends.len; end;) {
		uint32_t size = load_u32(pieces->late_ends.data + end - sizeof(size));

		end -= sizeof(size) + size;
		buffer_append(&pieces->origin->context->event_buffer->events,
			      pieces->late_ends.data + end, size);
	}
	buffer_free(&pieces->late_ends);
}
