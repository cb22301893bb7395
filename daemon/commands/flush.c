#include <stdio.h>

#include "daemon/base/json.h"
#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/control/client.h"

enum {
	CONTROL
};

static enum exit_status flush(const struct arguments *arguments)
{
	struct json_object *reply, *file;
	struct error error;
	int err = client_ask(arguments_get(arguments, CONTROL), client_request("flush"), &reply,
			     &error);

	EACH_ROW(file, reply, "files")
		puts(json_object_get_string(file));

	bool has_waiting = json_count_at(reply, "waiting_incidents");

	if (has_waiting)
		log_info(
			"an incident waits for its window to end, and is written by the next flush or rotation after that");
	if (json_count_at(reply, "forwarded"))
		log_info(
			"the new events are queued for the broker; 'traced status' shows the backlog");
	else if (!err && !has_waiting && !json_row_at(reply, "files", 0))
		log_info("there was nothing new to write");
	json_object_put(reply);
	return err ? command_failed(&error) : EXIT_DONE;
}

const struct command flush_command = {
	.name = "flush",
	.summary = "Make the daemon write its files now, and print their paths",
	.details = "It prints no path if no event has arrived since the last files were written.\n",
	.example = "traced flush | grep pftrace",
	.options = (const struct option_spec[]){ [CONTROL] = CONTROL_OPTION, { 0 } },
	.run = flush,
};
