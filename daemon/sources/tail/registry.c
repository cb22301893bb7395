#include "daemon/sources/tail/registry.h"

#include <errno.h>

/* The arguments of a worker's call. Each kind uses some. */
struct request {
	struct claim *claim;
	uint64_t key;
	const struct tail_offset *resume_at;
	const char *path;
	struct buffer *stored;
	bool asks, forgets, is_granted;
};

void registry_init(struct registry *registry, uv_loop_t *loop, struct intake *intake)
{
	*registry = (struct registry){ .intake = intake };
	list_init(&registry->streams);
	loop_calls_init(&registry->calls, loop);
}

void registry_close(struct registry *registry)
{
	map_free(&registry->claim_of_key);
	pending_senders_free(&registry->pending_senders);
	map_free(&registry->idle_logs_kept);
	loop_calls_close(&registry->calls);
}

static struct claim *as_claim(uint64_t value)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): a map's values are integers
	return (struct claim *)(uintptr_t)value;
}

static struct source_offsets *offsets_of(const struct claim *claim)
{
	return &claim->client->registry->intake->source_offsets;
}

static uint64_t key_of(const struct tail_offset *resume_at)
{
	return tail_offset_key(resume_at->device, resume_at->inode);
}

static void call(void (*run)(void *request), struct request *request)
{
	loop_call(&request->claim->client->registry->calls, run, request);
}

bool registry_next_unclaimed(const struct registry *registry, size_t *index,
			     struct tail_offset *resume_at, struct str *path)
{
	const struct source_offsets *offsets = &registry->intake->source_offsets;

	while (*index < offsets->count)
		if (tail_offset_decode(buffer_str(&offsets->items[(*index)++].value), resume_at,
				       path) &&
		    !map_get(&registry->claim_of_key, key_of(resume_at)))
			return true;
	return false;
}

void registry_claim_on_loop(struct claim *claim, uint64_t key)
{
	map_set(&claim->client->registry->claim_of_key, key, (uintptr_t)claim);
}

static void run_claim(void *context)
{
	struct request *request = context;
	struct registry_client *client = request->claim->client;
	struct claim *holder = as_claim(map_get(&client->registry->claim_of_key, request->key));

	client->call_count++;
	request->is_granted = !holder;
	if (!holder) {
		registry_claim_on_loop(request->claim, request->key);
		buffer_append_str(request->stored,
				  source_offsets_get(offsets_of(request->claim), request->key));
	} else if (request->asks) {
		map_set(&holder->client->wanted_keys, request->key, 1);
		holder->is_wanted = client->waits_for_file = true;
	}
}

int registry_claim(struct claim *claim, uint64_t key, bool asks, struct buffer *stored)
{
	struct request request = { .claim = claim, .key = key, .asks = asks, .stored = stored };

	call(run_claim, &request);
	return request.is_granted ? 0 : -EBUSY;
}

static void run_release(void *context)
{
	const struct request *request = context;
	struct registry *registry = request->claim->client->registry;

	map_remove(&registry->claim_of_key, request->key);
	registry->has_released |= request->claim->is_wanted;
	request->claim->is_wanted = false;
	if (request->forgets)
		source_offsets_set(offsets_of(request->claim), request->key, STR(""));
}

void registry_release(struct claim *claim, uint64_t key, bool forgets)
{
	call(run_release, &(struct request){ .claim = claim, .key = key, .forgets = forgets });
}

void registry_store_on_loop(struct claim *claim, const struct tail_offset *resume_at,
			    const char *path)
{
	struct buffer value = { 0 };

	tail_offset_encode(resume_at, path, &value);
	source_offsets_set(offsets_of(claim), key_of(resume_at), buffer_str(&value));
	buffer_free(&value);
	memcpy(claim->sender, resume_at->sender, sizeof(claim->sender));
}

static void run_store(void *context)
{
	const struct request *request = context;

	registry_store_on_loop(request->claim, request->resume_at, request->path);
}

void registry_store(struct claim *claim, const struct tail_offset *resume_at, const char *path)
{
	call(run_store, &(struct request){ .claim = claim, .resume_at = resume_at, .path = path });
}

static void run_update(void *context)
{
	const struct request *request = context;

	if (source_offsets_get(offsets_of(request->claim), key_of(request->resume_at)).len)
		run_store(context);
}

void registry_update(struct claim *claim, const struct tail_offset *resume_at, const char *path)
{
	call(run_update, &(struct request){ .claim = claim, .resume_at = resume_at, .path = path });
}

static uint64_t now_ms(const struct registry *registry)
{
	return uv_now(registry->calls.wake.loop);
}

void registry_join_socket(struct claim *claim, struct tail_offset *resume_at)
{
	struct registry *registry = claim->client->registry;

	claim->is_joined &= *claim->sender != '\0';
	claim->is_joined |= pending_senders_take(&registry->pending_senders, claim->inode,
						 claim->owner, now_ms(registry), claim->sender);
	if (claim->is_joined && !resume_at->writer.certain)
		memcpy(resume_at->sender, claim->sender, sizeof(claim->sender));
	else
		memcpy(claim->sender, resume_at->sender, sizeof(claim->sender));
}

struct sender_setting {
	struct claim *claim;
	struct tail_offset *resume_at;
	uid_t owner;
};

static void run_set_sender(void *context)
{
	const struct sender_setting *setting = context;
	struct claim *claim = setting->claim;

	claim->client->call_count++;
	claim->owner = setting->owner;
	claim->inode = setting->resume_at->inode;
	registry_join_socket(claim, setting->resume_at);
}

void registry_set_sender(struct claim *claim, struct tail_offset *resume_at, uid_t owner)
{
	loop_call(&claim->client->registry->calls, run_set_sender,
		  &(struct sender_setting){ claim, resume_at, owner });
}

const char *registry_join_log(struct registry *registry, uint64_t inode, uid_t user,
			      const char *sender)
{
	for (size_t i = 0; i < registry->claim_of_key.capacity; i++) {
		struct claim *claim = as_claim(registry->claim_of_key.slots[i].value);

		if (claim && inode && claim->inode == inode && claim->owner == user &&
		    *claim->sender) {
			claim->is_joined = true;
			return claim->sender;
		}
	}
	if (!registry->calls.is_closed)
		pending_senders_add(&registry->pending_senders, inode, user, sender,
				    now_ms(registry));
	return NULL;
}

struct main_log_search {
	const struct registry *registry;
	struct str dir;
	int64_t pid;
	struct source_offsets *found;
};

static void run_find_main_logs(void *context)
{
	const struct main_log_search *search = context;
	const struct source_offsets *offsets = &search->registry->intake->source_offsets;
	struct tail_offset log;
	struct str path;

	for (size_t i = 0; i < offsets->count; i++) {
		struct str value = buffer_str(&offsets->items[i].value);

		if (tail_offset_decode(value, &log, &path) && log.pid == search->pid &&
		    !*log.worker &&
		    str_equal(search->dir,
			      str_between(path.data, memrchr(path.data, '/', path.len))))
			source_offsets_set(search->found, offsets->items[i].key, value);
	}
}

void registry_find_main_logs(struct registry *registry, struct str dir, int64_t pid,
			     struct source_offsets *found)
{
	loop_call(&registry->calls, run_find_main_logs,
		  &(struct main_log_search){ registry, dir, pid, found });
}

struct loss {
	struct totals *totals;
	const char *source;
};

static void run_count_loss(void *context)
{
	const struct loss *loss = context;

	totals_row(loss->totals, str_of(loss->source))->reasons[REASON_LOG_LOST]++;
}

void registry_count_loss(struct registry *registry, const char *source)
{
	loop_call(&registry->calls, run_count_loss,
		  &(struct loss){ registry->intake->totals, source });
}
