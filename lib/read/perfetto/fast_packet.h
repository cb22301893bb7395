/* lib/read/perfetto/fast_packet.h: unpacks the packets that make up nearly all of a file, a time
 * and a track event, several times as fast as protobuf-c. */
#pragma once

#include "lib/base/str.h"
#include "perfetto.pb-c.h"

#define FAST_PACKET_MAX_ITEMS 16

struct fast_packet {
	Pf__Packet packet;
	Pf__TrackEvent event;
	ProtobufCBinaryData annotations[FAST_PACKET_MAX_ITEMS];
	ProtobufCMessageUnknownField typed_args[FAST_PACKET_MAX_ITEMS];
	uint64_t category_iid, counter_uuid, flow_id, terminating_flow_id;
	int64_t counter_value;
};

void fast_packet_init(struct fast_packet *fast);
/* NULL for any other packet, valid or not. The result points into `fast` and `bytes`. */
const Pf__Packet *fast_packet_unpack(struct fast_packet *fast, struct str bytes);
