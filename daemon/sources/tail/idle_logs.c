/* Idle logs are spread over buckets by key. Each bucket is stored as one source offset: a tag, and
 * then its logs. */
#include "daemon/sources/tail/idle_logs.h"

#include <errno.h>
#include <fcntl.h>

#include "lib/base/hash.h"
#include "lib/base/units.h"

#define OFFSET_TAG "idle"
#define BUCKET_COUNT 512

uint64_t idle_log_key(const char *path)
{
	struct statx status;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) < 0)
		return 0;
	if (!(status.stx_mask & STATX_BTIME))
		return hash_str(str_of(path), status.stx_ino) | 1;
	return hash_pair(hash_pair(status.stx_ino, status.stx_btime.tv_nsec),
			 (uint64_t)status.stx_btime.tv_sec) |
	       1;
}

uint64_t idle_log_change(const struct stat *status)
{
	return hash_pair((uint64_t)status->st_size, (uint64_t)timespec_ns(status->st_ctim));
}

static uint64_t bucket_of(uint64_t key)
{
	return (key >> 1) % BUCKET_COUNT;
}

static struct str logs_in(const struct source_offsets *source_offsets, uint64_t bucket)
{
	struct str value = source_offsets_get(source_offsets, hash_str(STR(OFFSET_TAG), bucket));

	return str_starts_with(value, OFFSET_TAG) ? str_after(value, strlen(OFFSET_TAG)) : STR("");
}

static bool take_log(struct str *logs, struct idle_log *log)
{
	if (logs->len < sizeof(*log))
		return false;
	memcpy(log, logs->data, sizeof(*log));
	*logs = str_after(*logs, sizeof(*log));
	return true;
}

/* `kept` and `added` may be NULL. */
static void rewrite(struct source_offsets *source_offsets, uint64_t bucket, uint64_t removed_key,
		    const struct map *kept, const struct idle_log *added)
{
	struct str logs = logs_in(source_offsets, bucket);
	struct buffer value = { 0 };

	buffer_append_str(&value, STR(OFFSET_TAG));
	for (struct idle_log log; take_log(&logs, &log);)
		if (log.key != removed_key && (!kept || map_get(kept, log.key)))
			buffer_append(&value, &log, sizeof(log));
	if (added)
		buffer_append(&value, added, sizeof(*added));
	source_offsets_set(source_offsets, hash_str(STR(OFFSET_TAG), bucket),
			   value.len > strlen(OFFSET_TAG) ? buffer_str(&value) : STR(""));
	buffer_free(&value);
}

struct request {
	struct registry *registry;
	struct idle_log log;
	struct source_offsets *copy;
	const struct map *seen;
	bool succeeded;
};

static bool call(void (*run)(void *context), struct request *request)
{
	loop_call(&request->registry->calls, run, request);
	return request->succeeded;
}

static struct source_offsets *offsets_of(const struct request *request)
{
	return &request->registry->intake->source_offsets;
}

static void run_add(void *context)
{
	struct request *request = context;
	const struct idle_log *log = &request->log;
	uint64_t bucket = bucket_of(log->key);

	request->succeeded = logs_in(offsets_of(request), bucket).len / sizeof(*log) <
			     IDLE_LOGS_MAX / BUCKET_COUNT;
	if (request->succeeded)
		rewrite(offsets_of(request), bucket, log->key, NULL, log);
	if (request->registry->is_pruning)
		map_set(&request->registry->idle_logs_kept, log->key, 1);
}

int idle_logs_add(struct registry *registry, const struct idle_log *log)
{
	return call(run_add, &(struct request){ .registry = registry, .log = *log }) ? 0 : -ENOSPC;
}

bool idle_logs_find_in(const struct source_offsets *copy, uint64_t key, struct idle_log *log)
{
	for (struct str logs = logs_in(copy, bucket_of(key)); take_log(&logs, log);)
		if (log->key == key)
			return true;
	return false;
}

static void run_find(void *context)
{
	struct request *request = context;

	request->succeeded =
		idle_logs_find_in(offsets_of(request), request->log.key, &request->log);
}

bool idle_logs_find(struct registry *registry, uint64_t key, struct idle_log *log)
{
	struct request request = { .registry = registry, .log.key = key };
	bool found = call(run_find, &request);

	*log = request.log;
	return found;
}

static void run_remove(void *context)
{
	const struct request *request = context;

	rewrite(offsets_of(request), bucket_of(request->log.key), request->log.key, NULL, NULL);
}

void idle_logs_remove(struct registry *registry, uint64_t key)
{
	call(run_remove, &(struct request){ .registry = registry, .log.key = key });
}

static void run_copy(void *context)
{
	const struct request *request = context;

	for (uint64_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
		uint64_t key = hash_str(STR(OFFSET_TAG), bucket);

		source_offsets_set(request->copy, key,
				   source_offsets_get(offsets_of(request), key));
	}
}

void idle_logs_copy(struct registry *registry, struct source_offsets *copy)
{
	call(run_copy, &(struct request){ .registry = registry, .copy = copy });
}

static void run_keep(void *context)
{
	const struct request *request = context;

	for (size_t i = 0; i < request->seen->capacity; i++)
		if (request->seen->slots[i].value)
			map_set(&request->registry->idle_logs_kept, request->seen->slots[i].key, 1);
}

void idle_logs_keep(struct registry *registry, const struct map *seen)
{
	call(run_keep, &(struct request){ .registry = registry, .seen = seen });
}

void idle_logs_end_pruning(struct registry *registry)
{
	for (uint64_t bucket = 0; bucket < BUCKET_COUNT; bucket++)
		rewrite(&registry->intake->source_offsets, bucket, 0, &registry->idle_logs_kept,
			NULL);
	map_free(&registry->idle_logs_kept);
	registry->is_pruning = false;
}
