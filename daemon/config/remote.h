/* daemon/config/remote.h: the settings that a broker and an OTLP back end have in common. */
#pragma once

#include "daemon/config/setting.h"

/* The default for `backlog`. */
#define REMOTE_BACKLOG_BYTES (1024 * (int64_t)MiB)
/* Far more than a bundle of all public authorities. */
#define REMOTE_MAX_FILE_BYTES (16 * MiB)

/* `text` is what precedes the '@' of a URL. Without a colon, the password is NULL. The caller frees
 * both. */
void remote_split_user(struct str text, char **user, char **password);
/* The port is optional. `text` lies in a string that ends with a NUL. */
bool remote_is_host_and_port(struct str text);

void remote_read_path(const struct setting *object, const char *key, char **path);
void remote_read_tls(const struct setting *object, char **ca, char **cert, char **key);
void remote_read_backlog(const struct setting *object, int64_t *bytes);
/* Fails if a file cannot be read. Any path may be NULL. */
int remote_check_files(const char *const *paths, size_t count, const char *server,
		       struct error *error);
