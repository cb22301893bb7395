#include "daemon/core/requests.h"

#include "daemon/base/json.h"
#include "daemon/core/flushes.h"
#include "daemon/core/recent.h"
#include "daemon/core/status.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

static void reload(struct daemon *daemon, struct control_client *client)
{
	char *problem = daemon_reload(daemon);

	if (problem)
		control_reply_error(client, problem);
	else
		control_reply(client, json_object_new_object());
	free(problem);
}

void requests_dispatch(struct control_server *server, struct control_client *client,
		       struct json_object *request)
{
	struct daemon *daemon = CONTAINER_OF(server, struct daemon, control);
	struct str command = str_of(json_text_at(request, "command"));

	if (str_is(command, "status"))
		control_reply(client, status_of(daemon));
	else if (str_is(command, STORE_SEGMENT) || str_is(command, STORE_CHECKPOINT))
		control_reply_file(client,
				   store_open(daemon->config->state_dir,
					      json_count_at(request, "number"), command.data));
	else if (daemon->phase != DAEMON_RUNNING)
		control_reply_error(client, "the daemon is stopping");
	else if (str_is(command, "flush"))
		flushes_start(daemon, client);
	else if (str_is(command, "recent"))
		recent_start(daemon, client);
	else if (str_is(command, "reload"))
		reload(daemon, client);
	else
		control_reply_error(
			client,
			"the daemon does not know this command; restart it if traced was upgraded");
}
