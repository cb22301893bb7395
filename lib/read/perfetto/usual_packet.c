#include "lib/read/perfetto/usual_packet.h"

#include "lib/read/perfetto/wire_field.h"

/* For a repeated field that usually comes once. False if this is the second time. */
static bool set_only(size_t *count, uint64_t *item, uint64_t value)
{
	*item = value;
	return ++*count == 1;
}

static bool set_event_field(struct usual_packet *usual, struct wire_field field)
{
	Pf__TrackEvent *event = &usual->event;

	switch (field.tag) {
	case WIRE_TAG(EVENT_TYPE, WIRE_VARINT):
		event->type = (int32_t)field.number;
		event->has_type = true;
		return true;
	case WIRE_TAG(EVENT_NAME_IID, WIRE_VARINT):
		event->name_iid = field.number;
		event->has_name_iid = true;
		return true;
	case WIRE_TAG(EVENT_TRACK_UUID, WIRE_VARINT):
		event->track_uuid = field.number;
		event->has_track_uuid = true;
		return true;
	case WIRE_TAG(EVENT_CATEGORY_IID, WIRE_VARINT):
		return set_only(&event->n_category_iids, event->category_iids, field.number);
	case WIRE_TAG(EVENT_EXTRA_COUNTER_UUID, WIRE_VARINT):
		return set_only(&event->n_extra_counter_track_uuids,
				event->extra_counter_track_uuids, field.number);
	case WIRE_TAG(EVENT_EXTRA_COUNTER_VALUE, WIRE_VARINT):
		return set_only(&event->n_extra_counter_values,
				(uint64_t *)event->extra_counter_values, field.number);
	case WIRE_TAG(EVENT_FLOW_ID, WIRE_FIXED64):
		return set_only(&event->n_flow_ids, event->flow_ids, field.number);
	case WIRE_TAG(EVENT_TERMINATING_FLOW_ID, WIRE_FIXED64):
		return set_only(&event->n_terminating_flow_ids, event->terminating_flow_ids,
				field.number);
	case WIRE_TAG(EVENT_ANNOTATION, WIRE_BYTES):
		if (event->n_annotations == USUAL_PACKET_MAX_ITEMS)
			return false;
		event->annotations[event->n_annotations++] =
			(ProtobufCBinaryData){ field.bytes.len, (uint8_t *)field.bytes.data };
		return true;
	default:
		return false;
	}
}

/* Nearly every task of Chrome's has one of these. To protobuf-c they are unknown fields, whose
 * `value` starts with its length. */
static bool add_typed_arg(struct usual_packet *usual, uint64_t tag, struct str value)
{
	unsigned *count = &usual->event.base.n_unknown_fields;

	if ((tag != WIRE_TAG(EVENT_TASK, WIRE_BYTES) && tag != WIRE_TAG(EVENT_MOJO, WIRE_BYTES)) ||
	    *count == USUAL_PACKET_MAX_ITEMS)
		return false;
	usual->typed_args[(*count)++] =
		(ProtobufCMessageUnknownField){ (uint32_t)(tag >> 3),
						PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, value.len,
						(uint8_t *)value.data };
	return true;
}

static bool unpack_event(struct usual_packet *usual, struct str bytes)
{
	Pf__TrackEvent *event = usual->packet.track_event = &usual->event;
	struct wire wire = wire_of(bytes);

	event->has_type = event->has_name_iid = event->has_track_uuid = false;
	event->type = 0;
	event->name_iid = event->n_annotations = event->n_category_iids = 0;
	event->n_extra_counter_track_uuids = event->n_extra_counter_values = 0;
	event->n_flow_ids = event->n_terminating_flow_ids = 0;
	event->base.n_unknown_fields = 0;
	while (wire.at < wire.end) {
		uint64_t tag = wire_varint(&wire);
		const char *value = wire.at;

		if (!set_event_field(usual, wire_value(&wire, tag)) &&
		    !add_typed_arg(usual, tag, str_between(value, wire.at)))
			return false;
	}
	return !wire.failed;
}

void usual_packet_init(struct usual_packet *usual)
{
	pf__packet__init(&usual->packet);
	pf__track_event__init(&usual->event);
	usual->event.base.unknown_fields = usual->typed_args;
	usual->event.annotations = usual->annotations;
	usual->event.category_iids = &usual->category_iid;
	usual->event.extra_counter_track_uuids = &usual->counter_uuid;
	usual->event.extra_counter_values = &usual->counter_value;
	usual->event.flow_ids = &usual->flow_id;
	usual->event.terminating_flow_ids = &usual->terminating_flow_id;
}

const Pf__Packet *usual_packet_unpack(struct usual_packet *usual, struct str bytes)
{
	Pf__Packet *packet = &usual->packet;
	struct wire wire = wire_of(bytes);

	packet->has_timestamp = packet->has_sequence_id = packet->has_sequence_flags = false;
	packet->timestamp = packet->sequence_id = packet->sequence_flags = 0;
	packet->track_event = NULL;
	while (wire.at < wire.end) {
		struct wire_field field = wire_field(&wire);

		if (field.tag == WIRE_TAG(PACKET_TIMESTAMP, WIRE_VARINT)) {
			packet->has_timestamp = true;
			packet->timestamp = field.number;
		} else if (field.tag == WIRE_TAG(PACKET_SEQUENCE_ID, WIRE_VARINT)) {
			packet->has_sequence_id = true;
			packet->sequence_id = (uint32_t)field.number;
		} else if (field.tag == WIRE_TAG(PACKET_SEQUENCE_FLAGS, WIRE_VARINT)) {
			packet->has_sequence_flags = true;
			packet->sequence_flags = (uint32_t)field.number;
		} else if (field.tag == WIRE_TAG(PACKET_WRITER_UID, WIRE_VARINT) ||
			   field.tag == WIRE_TAG(PACKET_WRITER_PID, WIRE_VARINT)) {
			continue; /* Perfetto's service adds them to every packet */
		} else if (field.tag != WIRE_TAG(PACKET_TRACK_EVENT, WIRE_BYTES) ||
			   packet->track_event || !unpack_event(usual, field.bytes)) {
			return NULL;
		}
	}
	return wire.failed ? NULL : packet;
}
