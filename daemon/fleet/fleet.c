#include "daemon/fleet/fleet.h"

#include "daemon/base/allocator.h"

static void stop_forwarder(struct fleet *fleet)
{
	if (fleet->forwarder)
		forwarder_stop(fleet->forwarder, fleet->is_stopping);
	fleet->forwarder = NULL;
}

static void stop_collector(struct fleet *fleet)
{
	if (fleet->collector)
		collector_stop(fleet->collector);
	fleet->collector = NULL;
}

/* False if the client is not to that broker. */
static bool keep_client(struct nats_client *client, const struct broker *broker)
{
	if (!broker_equal(client->broker, broker))
		return false;
	nats_client_reload(client);
	return true;
}

static void on_collector_closed(void *fleet)
{
	fleet_link_closed(fleet);
}

void fleet_configure(struct fleet *fleet, struct config *config)
{
	const struct broker *forward = config_forward(config);

	allocator_tune(config->collect);
	if (fleet->forwarder && !keep_client(forwarder_client(fleet->forwarder), forward))
		stop_forwarder(fleet);
	if (fleet->collector && !keep_client(collector_client(fleet->collector), config->collect))
		stop_collector(fleet);
	if (forward && !fleet->forwarder) {
		fleet->forwarder = forwarder_start(fleet, config, forward);
		fleet->link_count++;
	}
	if (config->collect && !fleet->collector) {
		fleet->collector = collector_start(fleet->loop, fleet->intake, config,
						   on_collector_closed, fleet);
		fleet->link_count++;
		log_info("listening on %s", config->collect->shown);
	}
}

bool fleet_stop(struct fleet *fleet)
{
	fleet->is_stopping = true;
	stop_forwarder(fleet);
	stop_collector(fleet);
	return !fleet->link_count;
}

void fleet_link_closed(struct fleet *fleet)
{
	if (!--fleet->link_count && fleet->is_stopping)
		fleet->on_stopped(fleet);
}

void fleet_describe(const struct fleet *fleet, struct json_object *status)
{
	if (fleet->forwarder)
		forwarder_describe(fleet->forwarder,
				   json_put(status, "forward", json_object_new_object()));
	if (fleet->collector)
		collector_describe(fleet->collector,
				   json_put(status, "collect", json_object_new_object()));
}
