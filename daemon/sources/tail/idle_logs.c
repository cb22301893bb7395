/* They are spread over buckets by key. A bucket is one source offset: a tag, and then its logs. */
#include "daemon/sources/tail/idle_logs.h"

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

bool idle_logs_add(struct source_offsets *source_offsets, const struct idle_log *log)
{
	uint64_t bucket = bucket_of(log->key);

	if (logs_in(source_offsets, bucket).len / sizeof(*log) >= IDLE_LOGS_MAX / BUCKET_COUNT)
		return false;
	rewrite(source_offsets, bucket, log->key, NULL, log);
	return true;
}

bool idle_logs_find(const struct source_offsets *source_offsets, uint64_t key, struct idle_log *log)
{
	for (struct str logs = logs_in(source_offsets, bucket_of(key)); take_log(&logs, log);)
		if (log->key == key)
			return true;
	return false;
}

void idle_logs_remove(struct source_offsets *source_offsets, uint64_t key)
{
	rewrite(source_offsets, bucket_of(key), key, NULL, NULL);
}

void idle_logs_prune(struct source_offsets *source_offsets, const struct map *kept)
{
	for (uint64_t bucket = 0; bucket < BUCKET_COUNT; bucket++)
		rewrite(source_offsets, bucket, 0, kept, NULL);
}
