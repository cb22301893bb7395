#include "daemon/core/flushes.h"

#include "daemon/base/json.h"
#include "lib/base/alloc.h"

struct flush {
	struct list link;
	struct control_client *client;
	uint64_t open_segment; /* after its rotation; 0 before that */
	struct json_object *files;
	bool has_forwarded;
};

#define EACH_FLUSH(flush, daemon) EACH_IN_LIST(flush, &(daemon)->flushes, struct flush, link)

void flushes_start(struct daemon *daemon, struct control_client *client)
{
	struct flush *flush = must_alloc(sizeof(*flush));

	*flush = (struct flush){ .client = client, .files = json_object_new_array() };
	list_init(&flush->link);
	list_append(&daemon->flushes, &flush->link);
	/* Not promptly: what was written to a socket just before gets a moment to be read. */
	daemon_rotate(daemon, false);
}

void flushes_see_rotation(struct daemon *daemon)
{
	EACH_FLUSH(flush, daemon)
		if (!flush->open_segment)
			flush->open_segment = daemon->intake.segment;
}

/* The client may be in another directory. */
void flushes_add_file(struct daemon *daemon, const char *path)
{
	EACH_FLUSH(flush, daemon) {
		char *real = realpath(path, NULL);

		json_object_array_add(flush->files, json_object_new_string(real ? real : path));
		free(real);
	}
}

void flushes_see_forwarding(struct daemon *daemon)
{
	EACH_FLUSH(flush, daemon)
		flush->has_forwarded = true;
}

static void answer(const struct finisher *finisher, struct flush *flush, const char *failure)
{
	struct json_object *reply = json_object_new_object();
	size_t waiting_incidents = 0;

	for (size_t i = 0; i < finisher->config->output_count; i++)
		waiting_incidents += finisher->outputs[i].waiting_incidents;
	json_put_count(reply, "waiting_incidents", waiting_incidents);
	json_put(reply, "files", flush->files);
	json_put(reply, "forwarded", json_object_new_boolean(flush->has_forwarded));
	if (failure)
		json_put(reply, "error", json_object_new_string(failure));
	control_reply(flush->client, reply);
	list_remove(&flush->link);
	free(flush);
}

void flushes_answer(struct daemon *daemon)
{
	EACH_FLUSH(flush, daemon) {
		const char *failure = NULL;

		if (flush->open_segment &&
		    finisher_has_tried(&daemon->finisher, flush->open_segment, &failure))
			answer(&daemon->finisher, flush, failure);
		else if (daemon->intake.spooler.error)
			answer(&daemon->finisher, flush,
			       "the spool cannot be written; 'traced status' says why");
		else if (daemon->phase == DAEMON_CLOSED)
			answer(&daemon->finisher, flush, "the daemon stopped first");
	}
}
