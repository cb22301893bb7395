#include "daemon/sources/nats/consumers.h"

#include <stdlib.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

#define CONSUMER_NAME "partition-%u"

static natsStatus add_consumer(struct nats_client *client, unsigned partition, const char *name,
			       jsConsumerInfo **info)
{
	char *subjects = must_format(SUBJECT_PREFIX "%u.*", partition);
	jsConsumerConfig consumer;

	libnats.jsConsumerConfig_Init(&consumer);
	consumer.Durable = name;
	consumer.FilterSubject = subjects;
	consumer.DeliverPolicy = js_DeliverAll;
	consumer.AckPolicy = js_AckExplicit;
	consumer.AckWait = ACK_WAIT_MS * NS_PER_MS;
	consumer.MaxAckPending = 1;

	natsStatus status =
		libnats.js_AddConsumer(info, client->js, STREAM_NAME, &consumer, NULL, NULL);

	free(subjects);
	return status;
}

int consumer_find(struct nats_client *client, unsigned partition, struct consumer_state *state)
{
	char *name = must_format(CONSUMER_NAME, partition);
	jsConsumerInfo *info = NULL;
	natsStatus status =
		libnats.js_GetConsumerInfo(&info, client->js, STREAM_NAME, name, NULL, NULL);

	if (status == NATS_NOT_FOUND)
		status = add_consumer(client, partition, name, &info);
	if (!status)
		*state = (struct consumer_state){
			.backlog = info->NumPending + (uint64_t)info->NumAckPending,
			.deliveries = info->Delivered.Consumer,
			.done_up_to = info->NumAckPending ? info->AckFloor.Stream
							  : info->Delivered.Stream,
			.is_shared = info->NumWaiting > 1,
		};
	libnats.jsConsumerInfo_Destroy(info);
	free(name);
	return status ? nats_client_check(client, status) : 0;
}

int consumer_remake(struct nats_client *client, unsigned partition)
{
	char *name = must_format(CONSUMER_NAME, partition);
	natsStatus status = libnats.js_DeleteConsumer(client->js, STREAM_NAME, name, NULL, NULL);

	if (!status)
		status = add_consumer(client, partition, name, NULL);
	free(name);
	return status ? nats_client_check(client, status) : 0;
}

static unsigned partition_of(const natsMsg *message)
{
	struct str subject = str_of(libnats.natsMsg_GetSubject(message));

	if (!str_starts_with(subject, SUBJECT_PREFIX))
		return FLEET_PARTITIONS;

	char *end;
	unsigned long partition = strtoul(subject.data + strlen(SUBJECT_PREFIX), &end, 10);

	return *end == '.' ? (unsigned)MIN(partition, FLEET_PARTITIONS) : FLEET_PARTITIONS;
}

unsigned consumer_of_message(struct nats_client *client, uint64_t number)
{
	natsMsg *message = NULL;
	natsStatus status =
		libnats.js_GetMsg(&message, client->js, STREAM_NAME, number, NULL, NULL);
	unsigned partition = status ? FLEET_PARTITIONS : partition_of(message);

	libnats.natsMsg_Destroy(message);
	return partition;
}

void consumer_pull(struct nats_client *client, unsigned partition, const char *inbox)
{
	char *subject =
		must_format("$JS.API.CONSUMER.MSG.NEXT." STREAM_NAME "." CONSUMER_NAME, partition);
	char *request = must_format("{\"batch\":1,\"expires\":%lld}",
				    (long long)PULL_LAPSES_MS * NS_PER_MS);

	libnats.natsConnection_PublishRequestString(client->connection, subject, inbox, request);
	free(subject);
	free(request);
}

bool consumer_describe(natsMsg *message, struct message_info *info)
{
	unsigned partition = partition_of(message);
	jsMsgMetaData *about = NULL;

	if (partition == FLEET_PARTITIONS || libnats.natsMsg_GetMetaData(&about, message))
		return false;
	*info = (struct message_info){ partition, about->Timestamp, about->NumPending };
	libnats.jsMsgMetaData_Destroy(about);
	return true;
}

/* If the acknowledgement is lost, the message comes again and is recognised as a repeat. */
void consumer_acknowledge(struct nats_client *client, natsMsg *message)
{
	libnats.natsConnection_PublishString(client->connection, libnats.natsMsg_GetReply(message),
					     "+ACK");
}

void consumer_report_progress(struct nats_client *client, const char *subject)
{
	libnats.natsConnection_PublishString(client->connection, subject, "+WPI");
}
