#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/control/client.h"

enum {
	CONTROL
};

static enum exit_status reload(const struct arguments *arguments)
{
	struct json_object *reply;
	struct error error;
	int err = client_ask(arguments_get(arguments, CONTROL), client_request("reload"), &reply,
			     &error);
	enum exit_status status = err ? command_failed(&error) : EXIT_DONE;

	if (reply)
		log_info(err ? "the old configuration stays" : "reloaded the configuration");
	json_object_put(reply);
	return status;
}

const struct command reload_command = {
	.name = "reload",
	.summary = "Make the daemon read its configuration again",
	.details =
		"Connections and open slices are kept. If the new configuration is invalid, the\n"
		"daemon keeps the old one, and this command prints the cause and exits with 1.\n",
	.operand_hint = "the daemon reads the file that it was started with",
	.example = "traced check /etc/traced/traced.json && traced reload",
	.options = (const struct option_spec[]){ [CONTROL] = CONTROL_OPTION, { 0 } },
	.run = reload,
};
