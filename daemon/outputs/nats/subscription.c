#include "daemon/outputs/nats/subscription.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* Five minutes at ANNOUNCEMENT_MAX_RATE. Past either limit the stream drops its oldest messages. */
#define STREAM_BYTES (128 * MiB)
/* Hosts differ in their look-back, and each ignores what is older than its own. */
#define STREAM_AGE_NS (60 * NS_PER_MINUTE)
#define PULL_BYTES (256 * KiB)
#define PULL_MESSAGES 4096
/* A pull lasts long, since each costs the broker as much as several announcements. */
#define PULL_NS NS_PER_MINUTE
#define HEARTBEAT_NS NS_PER_SECOND
#define SILENCE_MS 2500
/* nats-server 2.9 breaks a stream that is made while it is still deleting the old one. */
#define REOPEN_MS 1000
#define CONSUMER_IDLE_NS (30 * NS_PER_SECOND)
#define STATUS_HEARTBEAT "100"
#define STATUS_LAPSED "408"
#define FULL_DESCRIPTION "MaxBytes"

static void skip_to(struct subscription *subscription, uint64_t next_sequence)
{
	uint64_t *sequence = &subscription->position.sequence;

	if (next_sequence <= *sequence + 1)
		return;
	subscription->missed_count += next_sequence - *sequence - 1;
	*sequence = next_sequence - 1;
}

/* Times here are the broker's, since the host's clock may differ. */
static void choose_start(struct subscription *subscription, const jsStreamInfo *stream,
			 jsConsumerConfig *consumer)
{
	if (stream->Created == subscription->position.created_ns &&
	    stream->State.LastSeq >= subscription->position.sequence) {
		skip_to(subscription, stream->State.FirstSeq);
		consumer->DeliverPolicy = js_DeliverByStartSequence;
		consumer->OptStartSeq = subscription->position.sequence + 1;
	} else if (stream->State.Msgs) {
		consumer->DeliverPolicy = js_DeliverByStartTime;
		subscription->joined_at =
			subscription->position.created_ns ? 0 : stream->State.LastSeq;
		consumer->OptStartTime = stream->State.LastTime - subscription->look_back_ns;
	}
}

static natsStatus add_consumer(struct subscription *subscription, const jsStreamInfo *stream)
{
	jsConsumerConfig consumer;
	jsConsumerInfo *info = NULL;

	libnats.jsConsumerConfig_Init(&consumer);
	consumer.DeliverPolicy = js_DeliverAll;
	consumer.AckPolicy = js_AckNone;
	consumer.InactiveThreshold = CONSUMER_IDLE_NS;
	consumer.MemoryStorage = true;
	choose_start(subscription, stream, &consumer);

	natsStatus status = libnats.js_AddConsumer(&info, subscription->client->js,
						   ANNOUNCEMENT_STREAM, &consumer, NULL, NULL);

	if (status)
		return status;
	if (consumer.DeliverPolicy != js_DeliverByStartSequence)
		subscription->position = (struct stream_position){
			stream->Created,
			MAX(info->Delivered.Stream + 1, MAX(stream->State.FirstSeq, 1)) - 1
		};
	subscription->consumer = must_strdup(info->Name);
	subscription->broker_shift_ns = info->Created - clock_ns(CLOCK_BOOTTIME);
	libnats.jsConsumerInfo_Destroy(info);
	return NATS_OK;
}

int subscription_open(struct subscription *subscription)
{
	struct nats_client *client = subscription->client;
	jsStreamConfig stream;
	jsStreamInfo *info = NULL;

	if (libnats.natsSubscription_IsValid(subscription->replies))
		return 0;
	subscription_close(subscription);
	if (clock_monotonic_ms() < subscription->open_at_ms)
		return -EAGAIN;
	libnats.jsStreamConfig_Init(&stream);
	stream.Name = ANNOUNCEMENT_STREAM;
	stream.Subjects = (const char *[]){ ANNOUNCEMENT_STREAM };
	stream.SubjectsLen = 1;
	stream.MaxBytes = STREAM_BYTES;
	stream.MaxMsgSize = PULL_BYTES / 2;
	stream.MaxAge = STREAM_AGE_NS;

	int err = nats_client_open_stream(client, &stream, &info);

	if (err)
		return err;

	natsStatus status = add_consumer(subscription, info);

	libnats.jsStreamInfo_Destroy(info);
	subscription->inbox = nats_client_new_inbox(client);
	if (!status)
		status = libnats.natsConnection_SubscribeSync(
			&subscription->replies, client->connection, subscription->inbox);
	return status ? nats_client_check(client, status) : 0;
}

static void pull(struct subscription *subscription)
{
	char *subject = must_format("$JS.API.CONSUMER.MSG.NEXT." ANNOUNCEMENT_STREAM ".%s",
				    subscription->consumer);
	char *request = must_format(
		"{\"batch\":%d,\"max_bytes\":%zu,\"expires\":%lld,\"idle_heartbeat\":%lld}",
		PULL_MESSAGES, (size_t)PULL_BYTES, (long long)PULL_NS, (long long)HEARTBEAT_NS);

	libnats.natsConnection_PublishRequestString(subscription->client->connection, subject,
						    subscription->inbox, request);
	subscription->pulled_left = PULL_MESSAGES;
	subscription->heard_ms = clock_monotonic_ms();
	free(subject);
	free(request);
}

static const char *header_of(natsMsg *message, const char *name)
{
	const char *value = NULL;

	return libnats.natsMsgHeader_Get(message, name, &value) ? "" : value;
}

/* Returns whether the consumer is still of use. A heartbeat says how many it has delivered. */
static bool take_notice(struct subscription *subscription, natsMsg *message)
{
	const char *status = header_of(message, "Status");

	if (!strcmp(status, STATUS_HEARTBEAT))
		return strtoull(header_of(message, "Nats-Last-Consumer"), NULL, 10) <=
		       subscription->delivered_count;

	bool is_full = strstr(header_of(message, "Description"), FULL_DESCRIPTION);

	/* The next message is larger than a whole pull, and so is no announcement. */
	if (is_full && subscription->pulled_left == PULL_MESSAGES) {
		skip_to(subscription, subscription->position.sequence + 2);
		return false;
	}
	subscription->pulled_left = 0;
	return is_full || !strcmp(status, STATUS_LAPSED);
}

/* False if a message before it has gone astray. */
static bool take_delivery(struct subscription *subscription, const jsMsgMetaData *about,
			  struct received *received)
{
	if (about->Sequence.Consumer != ++subscription->delivered_count)
		return false;
	subscription->pulled_left -= subscription->pulled_left > 0;
	skip_to(subscription, about->Sequence.Stream);
	subscription->position.sequence = about->Sequence.Stream;
	received->is_before_joining = about->Sequence.Stream <= subscription->joined_at;
	received->stored_ns = about->Timestamp;
	received->age_ns =
		clock_ns(CLOCK_BOOTTIME) + subscription->broker_shift_ns - about->Timestamp;
	return true;
}

bool subscription_next(struct subscription *subscription, int64_t wait_ms,
		       struct received *received)
{
	jsMsgMetaData *about = NULL;
	natsMsg *message = NULL;
	bool is_delivery = false, is_well;

	if (!subscription->pulled_left)
		pull(subscription);

	natsStatus status =
		libnats.natsSubscription_NextMsg(&message, subscription->replies, wait_ms);

	if (status) {
		is_well = status == NATS_TIMEOUT &&
			  clock_monotonic_ms() - subscription->heard_ms < SILENCE_MS;
	} else {
		subscription->heard_ms = clock_monotonic_ms();
		is_delivery = libnats.natsMsg_GetReply(message) &&
			      libnats.natsMsg_GetMetaData(&about, message) == NATS_OK;
		is_well = is_delivery ? take_delivery(subscription, about, received)
				      : take_notice(subscription, message);
	}
	libnats.jsMsgMetaData_Destroy(about);
	if (is_delivery && is_well)
		received->message = message;
	else
		libnats.natsMsg_Destroy(message);
	if (!is_well)
		subscription_close(subscription);
	return is_delivery && is_well;
}

void subscription_close(struct subscription *subscription)
{
	if (subscription->replies)
		subscription->open_at_ms = clock_monotonic_ms() + REOPEN_MS;
	libnats.natsSubscription_Destroy(subscription->replies);
	free(subscription->inbox);
	free(subscription->consumer);
	subscription->replies = NULL;
	subscription->inbox = subscription->consumer = NULL;
	subscription->delivered_count = subscription->pulled_left = 0;
}
