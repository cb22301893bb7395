#include "daemon/outputs/host.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/spool/store.h"

#define ID_PATH "%s/host"

struct stored_id {
	uint8_t id[sizeof(((struct host *)NULL)->id)];
	uint64_t place;
};

/* It differs for a copy of the directory, and for a clone of the machine. A copy that kept the id
 * would number its batches like the original, and a collector would drop them as repeats. */
static uint64_t place_of(const char *state_dir)
{
	struct statx dir = { 0 };
	struct buffer text = { 0 };

	file_load("/etc/machine-id", KiB, &text);
	statx(AT_FDCWD, state_dir, 0, STATX_BTIME, &dir);
	buffer_format(&text, "%lld.%u", dir.stx_btime.tv_sec, dir.stx_btime.tv_nsec);

	uint64_t place = XXH3_64bits(text.data, text.len);

	buffer_free(&text);
	return place;
}

int host_load(const struct config *config, struct host *host)
{
	char *path = must_format(ID_PATH, config->state_dir);
	uint64_t place = place_of(config->state_dir);
	struct stored_id stored = { 0 };
	struct buffer text = { 0 };
	struct utsname machine;
	int err = 0;

	*host = (struct host){ 0 };
	store_load_marks(path, &text);
	if (text.len == sizeof(stored))
		memcpy(&stored, text.data, text.len);
	if (stored.place != place) {
		stored.place = place;
		arc4random_buf(stored.id, sizeof(stored.id));
		err = store_save_marks(path, STR_OF_VALUE(stored));
	}
	memcpy(host->id, stored.id, sizeof(host->id));
	uname(&machine);
	text.len = 0;
	utf8_append_repaired(&text,
			     str_of(config->host_name ? config->host_name : machine.nodename));

	struct str name =
		text.len ? utf8_prefix(buffer_str(&text), HOST_NAME_BYTES - 1) : STR("(unnamed)");

	memcpy(host->name, name.data, name.len);
	buffer_free(&text);
	free(path);
	return err;
}

void host_forget_id(const char *state_dir)
{
	char *path = must_format(ID_PATH, state_dir);

	unlink(path);
	free(path);
}
