#include "daemon/outputs/nats/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

struct stored_id {
	uint8_t id[sizeof(((struct host *)NULL)->id)];
	uint64_t place;
};

/* It differs for a copy of the directory, and for a clone of the machine. If a copy kept the id,
 * a collector would take its processes for the original's. */
static uint64_t location_hash(const char *state_dir)
{
	struct statx dir = { 0 };
	struct buffer text = { 0 };

	file_load("/etc/machine-id", KiB, &text);
	statx(AT_FDCWD, state_dir, 0, STATX_BTIME, &dir);
	buffer_format(&text, "%lld.%u", dir.stx_btime.tv_sec, dir.stx_btime.tv_nsec);

	uint64_t place = hash_str(buffer_str(&text), 0);

	buffer_free(&text);
	return place;
}

static int load_id(const char *state_dir, struct host *host)
{
	char *path = must_format("%s/host", state_dir);
	uint64_t place = location_hash(state_dir);
	struct stored_id stored = { 0 };
	struct buffer metadata = { 0 };
	int err = 0;

	store_load_metadata(path, &metadata);
	if (metadata.len == sizeof(stored))
		memcpy(&stored, metadata.data, metadata.len);
	if (stored.place != place) {
		stored.place = place;
		arc4random_buf(stored.id, sizeof(stored.id));
		err = store_save_metadata(path, STR_OF_VALUE(stored));
	}
	if (!err)
		memcpy(host->id, stored.id, sizeof(host->id));
	buffer_free(&metadata);
	free(path);
	return err;
}

int host_update(const struct config *config, struct host *host)
{
	bool has_id = *host->name;
	int err = has_id ? 0 : load_id(config->state_dir, host);
	struct buffer text = { 0 };
	struct utsname machine;

	if (err)
		return err;
	uname(&machine);
	utf8_append_repaired(&text,
			     str_of(config->host_name ? config->host_name : machine.nodename));

	struct str name =
		text.len ? utf8_prefix(buffer_str(&text), HOST_NAME_BYTES - 1) : STR("(unnamed)");

	memset(host->name, 0, sizeof(host->name));
	memcpy(host->name, name.data, name.len);
	buffer_free(&text);
	return 0;
}

/* A process may take over a segment that has no events yet, so the last metadata entry before them
 * counts. */
int host_read_run(const char *state_dir, uint64_t segment, uint64_t *run)
{
	char *path = store_path(state_dir, segment, STORE_SEGMENT);
	const uint64_t key = STORE_RUN_KEY;
	struct block block = { 0 };
	struct block_file file;

	block_file_open(&file, path, NULL);
	free(path);
	while (!block.events.len && block_file_next(&file, &block)) {
		struct str value = metadata_find(block.metadata, STR_OF_VALUE(key));

		if (value.len == sizeof(*run))
			*run = load_u64(value.data);
	}

	int err = block_file_close(&file);

	return err == -ENOENT ? 0 : err;
}
