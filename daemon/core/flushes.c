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

#define EACH_FLUSH(flush, flushes) EACH_IN_LIST(flush, flushes, struct flush, link)

void flushes_add(struct list *flushes, struct control_client *client)
{
	struct flush *flush = must_alloc(sizeof(*flush));

	*flush = (struct flush){ .client = client, .files = json_object_new_array() };
	list_init(&flush->link);
	list_append(flushes, &flush->link);
}

void flushes_note_rotation(struct list *flushes, uint64_t open_segment)
{
	EACH_FLUSH(flush, flushes)
		if (!flush->open_segment)
			flush->open_segment = open_segment;
}

void flushes_note_file(struct list *flushes, const char *path)
{
	EACH_FLUSH(flush, flushes)
		json_object_array_add(flush->files, json_object_new_string(path));
}

void flushes_note_queued(struct list *flushes)
{
	EACH_FLUSH(flush, flushes)
		flush->has_forwarded = true;
}

static void answer(const struct scheduler *scheduler, struct flush *flush, const char *failure)
{
	struct json_object *reply = json_object_new_object();
	size_t waiting_incidents = 0;

	EACH_OUTPUT(output, &scheduler->outputs)
		waiting_incidents += output->waiting_count;
	json_put_count(reply, "waiting_incidents", waiting_incidents);
	json_put(reply, "files", flush->files);
	json_put(reply, "forwarded", json_object_new_boolean(flush->has_forwarded));
	if (*failure)
		json_put(reply, "error", json_object_new_string(failure));
	control_reply(flush->client, reply);
	list_remove(&flush->link);
	free(flush);
}

void flushes_answer(struct list *flushes, const struct scheduler *scheduler, const char *failure)
{
	EACH_FLUSH(flush, flushes) {
		struct error of_outputs;

		if (flush->open_segment &&
		    scheduler_has_tried(scheduler, flush->open_segment, &of_outputs))
			answer(scheduler, flush, of_outputs.text);
		else if (failure)
			answer(scheduler, flush, failure);
	}
}
