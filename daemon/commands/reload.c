#include "daemon/base/log.h"
#include "daemon/cli/client.h"

enum {
	CONTROL
};

static enum exit_status reload(const struct arguments *arguments)
{
	struct json_object *reply =
		client_ask(arguments_get(arguments, CONTROL), client_request("reload"));
	bool answered = reply;
	enum exit_status status = client_conclude(reply);

	if (answered)
		log_info(status ? "the old configuration stays" : "reloaded the configuration");
	return status;
}

const struct command reload_command = {
	.name = "reload",
	.summary = "Have the daemon read its configuration again",
	.details =
		"Connections and open slices are kept. If the new configuration is bad, the old one stays.\n",
	.example = "traced check /etc/traced/traced.json && traced reload",
	.options = (const struct option_spec[]){ [CONTROL] = CONTROL_OPTION, { 0 } },
	.run = reload,
};
