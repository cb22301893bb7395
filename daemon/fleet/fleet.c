#include "daemon/fleet/fleet.h"

#include "daemon/base/allocator.h"
#include "daemon/base/clock.h"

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

/* False if the link is not to that broker. */
static bool keep_link(struct link *link, const struct broker *broker)
{
	if (!broker_equal(link->broker, broker))
		return false;
	link_reload(link);
	return true;
}

void fleet_configure(struct fleet *fleet, struct config *config)
{
	const struct broker *forward = config_forward(config);

	allocator_tune(config->collect);
	if (fleet->forwarder && !keep_link(forwarder_link(fleet->forwarder), forward))
		stop_forwarder(fleet);
	if (fleet->collector && !keep_link(collector_link(fleet->collector), config->collect))
		stop_collector(fleet);
	if (forward && !fleet->forwarder) {
		fleet->forwarder = forwarder_start(fleet, config, forward);
		fleet->link_count++;
	}
	if (config->collect && !fleet->collector) {
		fleet->collector = collector_start(fleet, config, config->collect);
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

void fleet_put_lag(struct json_object *status, int64_t oldest_ns)
{
	int64_t lag_ms = oldest_ns ? MAX(clock_ns(CLOCK_REALTIME) - oldest_ns, 0) / NS_PER_MS : 0;
	struct buffer text = { 0 };

	buffer_format(&text, "%.3f", (double)lag_ms / 1000);
	json_put(status, "lag_seconds", json_object_new_double_s((double)lag_ms / 1000, text.data));
	buffer_free(&text);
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
