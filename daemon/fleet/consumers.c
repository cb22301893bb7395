#include "daemon/fleet/consumers.h"

#include <stdlib.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

#define CONSUMER_NAME "partition-%u"

static natsStatus add_consumer(struct link *link, unsigned partition, const char *name,
			       jsConsumerInfo **info)
{
	char *subjects = must_format(SUBJECT_PREFIX "%u.*", partition);
	jsConsumerConfig consumer;

	jsConsumerConfig_Init(&consumer);
	consumer.Durable = name;
	consumer.FilterSubject = subjects;
	consumer.DeliverPolicy = js_DeliverAll;
	consumer.AckPolicy = js_AckExplicit;
	consumer.AckWait = ACK_WAIT_MS * NS_PER_MS;
	consumer.MaxAckPending = 1;

	natsStatus status = js_AddConsumer(info, link->js, STREAM_NAME, &consumer, NULL, NULL);

	free(subjects);
	return status;
}

bool consumer_find(struct link *link, unsigned partition, struct consumer_state *state)
{
	char *name = must_format(CONSUMER_NAME, partition);
	jsConsumerInfo *info = NULL;
	natsStatus status = js_GetConsumerInfo(&info, link->js, STREAM_NAME, name, NULL, NULL);

	if (status == NATS_NOT_FOUND)
		status = add_consumer(link, partition, name, &info);
	if (!status)
		*state = (struct consumer_state){
			.backlog = info->NumPending + (uint64_t)info->NumAckPending,
			.deliveries = info->Delivered.Consumer,
			.done_up_to = info->NumAckPending ? info->AckFloor.Stream
							  : info->Delivered.Stream,
			.is_shared = info->NumWaiting > 1,
		};
	jsConsumerInfo_Destroy(info);
	free(name);
	return !status || link_check(link, status);
}

bool consumer_remake(struct link *link, unsigned partition)
{
	char *name = must_format(CONSUMER_NAME, partition);
	natsStatus status = js_DeleteConsumer(link->js, STREAM_NAME, name, NULL, NULL);

	if (!status)
		status = add_consumer(link, partition, name, NULL);
	free(name);
	return !status || link_check(link, status);
}

static unsigned partition_of(const natsMsg *message)
{
	struct str subject = str_of(natsMsg_GetSubject(message));

	if (!str_starts_with(subject, SUBJECT_PREFIX))
		return FLEET_PARTITIONS;

	char *end;
	unsigned long partition = strtoul(subject.data + strlen(SUBJECT_PREFIX), &end, 10);

	return *end == '.' ? (unsigned)MIN(partition, FLEET_PARTITIONS) : FLEET_PARTITIONS;
}

unsigned consumer_of_message(struct link *link, uint64_t number)
{
	natsMsg *message = NULL;
	natsStatus status = js_GetMsg(&message, link->js, STREAM_NAME, number, NULL, NULL);
	unsigned partition = status ? FLEET_PARTITIONS : partition_of(message);

	natsMsg_Destroy(message);
	return partition;
}

void consumer_pull(struct link *link, unsigned partition, const char *inbox)
{
	char *subject =
		must_format("$JS.API.CONSUMER.MSG.NEXT." STREAM_NAME "." CONSUMER_NAME, partition);
	char *request = must_format("{\"batch\":1,\"expires\":%lld}",
				    (long long)PULL_LAPSES_MS * NS_PER_MS);

	natsConnection_PublishRequestString(link->connection, subject, inbox, request);
	free(subject);
	free(request);
}

bool consumer_describe(natsMsg *message, struct delivery *delivery)
{
	unsigned partition = partition_of(message);
	jsMsgMetaData *about = NULL;

	if (partition == FLEET_PARTITIONS || natsMsg_GetMetaData(&about, message))
		return false;
	*delivery = (struct delivery){ partition, about->Timestamp, about->NumPending };
	jsMsgMetaData_Destroy(about);
	return true;
}

/* If it is lost, the message comes again and is known for a repeat. */
void consumer_acknowledge(struct link *link, natsMsg *message)
{
	natsConnection_PublishString(link->connection, natsMsg_GetReply(message), "+ACK");
}

void consumer_report_progress(struct link *link, const char *subject)
{
	natsConnection_PublishString(link->connection, subject, "+WPI");
}
