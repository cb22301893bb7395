#include "daemon/fleet/host.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/spool/store.h"

#define ID_PATH "%s/host"

int host_load(const struct config *config, struct host *host)
{
	char *path = must_format(ID_PATH, config->state_dir);
	struct buffer text = { 0 };
	struct utsname machine;
	int err = 0;

	*host = (struct host){ 0 };
	store_load_marks(path, &text);
	if (text.len == sizeof(host->id)) {
		memcpy(host->id, text.data, text.len);
	} else {
		arc4random_buf(host->id, sizeof(host->id));
		err = store_save_marks(path, STR_OF_VALUE(host->id));
	}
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
