/* lib/read/perfetto/usual_packet.h: unpacks the packets that make up nearly all of a file, a time
 * and a track event, several times as fast as protobuf-c. */
#pragma once

#include "lib/base/str.h"
#include "perfetto.pb-c.h"

#define USUAL_PACKET_MAX_ITEMS 16

struct usual_packet {
	Pf__Packet packet;
	Pf__TrackEvent event;
	ProtobufCBinaryData annotations[USUAL_PACKET_MAX_ITEMS];
	ProtobufCMessageUnknownField typed_args[USUAL_PACKET_MAX_ITEMS];
	uint64_t category_iid, counter_uuid, flow_id, terminating_flow_id;
	int64_t counter_value;
};

void usual_packet_init(struct usual_packet *usual);
/* NULL for any other packet, valid or not. The result points into `usual` and `bytes`. */
const Pf__Packet *usual_packet_unpack(struct usual_packet *usual, struct str bytes);
