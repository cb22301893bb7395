/* daemon/config/setting.h: typed access to a JSON configuration, with errors that say where and
 * what to do.
 *
 * Only the first error is kept, so a caller reads on and checks `err` once at the end. */
#pragma once

#include <json-c/json.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct setting {
	struct json_object *value;
	bool present;
	char path[128]; /* such as outputs[1].formats */
	struct settings_file *file;
};

struct settings_file {
	const char *name;
	struct json_object *root;
	int err;             /* of the first failure */
	struct error *error; /* the caller's, filled in at the first failure */
};

/* Reads JSON with comments. The root is not present if that failed. */
struct setting settings_load(struct settings_file *file, const char *name, struct error *error);

void setting_fail(const struct setting *setting, const char *format, ...) PRINTF_LIKE(2);
/* Fails with `error` if `err` is not 0. */
void setting_check(const struct setting *setting, int err, const struct error *error);

#define SETTING_KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Whether it is an object, all of whose keys are among `keys`, which end with NULL. */
bool setting_is_object_of(const struct setting *setting, const char *const *keys);
struct setting setting_member(const struct setting *object, const char *key);
/* A single value counts as a list of one item. */
size_t setting_count(const struct setting *list);
struct setting setting_item(const struct setting *list, size_t index);

/* NULL if it is absent or wrong. */
const char *setting_text(const struct setting *setting);
/* Each of these sets its result only if the setting is present and valid. */
void setting_copy_text(const struct setting *setting, char **copy);
void setting_switch(const struct setting *setting, bool *on);
void setting_choice(const struct setting *setting, const char *const *words, int *index);
void setting_integer(const struct setting *setting, int64_t least, int64_t most, int64_t *number);
void setting_size(const struct setting *setting, int64_t least, int64_t most, int64_t *bytes);
void setting_duration(const struct setting *setting, int64_t least_ns, int64_t *ns);

#define EACH_SETTING(item, list)                                                          \
	for (size_t index_ = 0;                                                           \
	     index_ < setting_count(list) && ((item) = setting_item(list, index_), true); \
	     index_++)
