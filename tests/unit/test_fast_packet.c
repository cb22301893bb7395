/* What is unpacked without protobuf-c is what protobuf-c unpacks. */
#include "lib/protobuf/writer.h"
#include "lib/read/perfetto/fast_packet.h"
#include "tests/unit/support/test.h"

#define MAX_PACKET_BYTES 1024

static char *put_event_field(char *at)
{
	static const unsigned numbers[] = {
		EVENT_TYPE,         EVENT_NAME_IID,           EVENT_TRACK_UUID,
		EVENT_CATEGORY_IID, EVENT_EXTRA_COUNTER_UUID, EVENT_EXTRA_COUNTER_VALUE,
		EVENT_COUNTER_VALUE
	};
	static const unsigned messages[] = { EVENT_ANNOTATION, EVENT_TASK, EVENT_MOJO };

	if (one_in(4))
		return pb_bytes(at, RANDOM_ITEM(messages), (struct str){ "abc", random_below(4) });
	if (one_in(4))
		return pb_fixed64(at, one_in(2) ? EVENT_FLOW_ID : EVENT_TERMINATING_FLOW_ID,
				  random_bits());
	return pb_varint(at, RANDOM_ITEM(numbers), random_magnitude(64));
}

static char *put_packet_field(char *at)
{
	static const unsigned numbers[] = { PACKET_TIMESTAMP, PACKET_SEQUENCE_ID,
					    PACKET_SEQUENCE_FLAGS, PACKET_CLOCK_ID };

	if (!one_in(3))
		return pb_varint(at, RANDOM_ITEM(numbers), random_magnitude(40));

	char *body = at = pb_begin(at, PACKET_TRACK_EVENT, 1);

	for (uint64_t left = random_below(6); left; left--)
		at = put_event_field(at);
	return pb_end(body, at, 1);
}

static struct str packed(const Pf__Packet *packet, char *room)
{
	return (struct str){ room, pf__packet__pack(packet, (uint8_t *)room) };
}

static void a_fast_packet_is_as_in_protobuf_c_whatever_came_before(void **state)
{
	struct fast_packet fast;
	unsigned fast_count = 0;

	fast_packet_init(&fast);
	EACH_SEED(5000)
	{
		char bytes[MAX_PACKET_BYTES], ours[MAX_PACKET_BYTES], theirs[MAX_PACKET_BYTES];
		char *end = bytes;

		for (uint64_t left = 1 + random_below(4); left; left--)
			end = put_packet_field(end);

		size_t len = (size_t)(end - bytes) - one_in(10);
		const Pf__Packet *packet = fast_packet_unpack(&fast, (struct str){ bytes, len });
		Pf__Packet *reference = pf__packet__unpack(NULL, len, (const uint8_t *)bytes);

		if (packet) {
			check(reference, "protobuf-c refuses it");
			assert_text(packed(packet, ours), packed(reference, theirs));
			fast_count++;
		}
		pf__packet__free_unpacked(reference, NULL);
	}
	assert_in_range(fast_count, 1000, 4000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_fast_packet_is_as_in_protobuf_c_whatever_came_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
