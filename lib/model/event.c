#include "lib/model/event.h"

ALWAYS_INLINE struct event *append(struct buffer *out, const struct event *header, struct str args,
				   const struct event_extras *extras)
{
	struct event *event = (struct event *)buffer_room(
		out, sizeof(*event) + args.len + EVENT_MAX_EXTRAS_BYTES + extras->fields.len);

	*event = *header;
	event->flags &= (uint16_t)~EVENT_HAS_FIELDS;
	event->args_bytes = (uint32_t)args.len;
	if (args.len)
		memcpy(event + 1, args.data, args.len);
	buffer_commit(out, event_seal(event, extras));
	return event;
}

/* Two copies of append(), so that the samples of a v8.log pay nothing for extras. */
struct event *event_append(struct buffer *out, const struct event *header, struct str args,
			   const struct event_extras *extras)
{
	return extras ? append(out, header, args, extras)
		      : append(out, header, args, &(struct event_extras){ 0 });
}

const struct event *event_set_flows(struct buffer *buffer, struct str points)
{
	buffer_append_str(buffer, points);
	((struct event *)buffer->data)->size = (uint32_t)buffer->len;
	return (const struct event *)buffer->data;
}
