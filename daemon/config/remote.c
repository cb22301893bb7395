#include "daemon/config/remote.h"

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/base/file.h"
#include "lib/base/percent.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define IPV6_CHARACTERS "abcdefABCDEF0123456789.:"

static char *remote_percent_decoded(struct str text)
{
	char *decoded = must_alloc(text.len + 1), *to = decoded;

	while (text.len)
		*to++ = (char)percent_take_byte(&text);
	return decoded;
}

void remote_split_user(struct str text, char **user, char **password)
{
	const char *colon = memchr(text.data, ':', text.len);

	*user = remote_percent_decoded(colon ? str_between(text.data, colon) : text);
	*password = colon ? remote_percent_decoded(str_between(colon + 1, str_end(text))) : NULL;
}

/* Strict, because hosts are logged: if the user forgot the '@', this text holds a password. */
bool remote_is_host_and_port(struct str text)
{
	bool is_ipv6 = str_starts_with(text, "[");
	size_t len = strspn(text.data + is_ipv6, is_ipv6 ? IPV6_CHARACTERS : NAME_CHARACTERS);
	int64_t port;

	if (!len || (is_ipv6 && text.data[1 + len] != ']'))
		return false;
	text = str_after(text, is_ipv6 ? len + 2 : len);
	return !text.len || (*text.data == ':' && decimal_to_integer(str_after(text, 1), &port) &&
			     port >= 1 && port <= UINT16_MAX);
}

void remote_read_path(const struct setting *object, const char *key, char **path)
{
	struct setting member = setting_member(object, key);

	setting_copy_text(&member, path);
}

void remote_read_tls(const struct setting *object, char **ca, char **cert, char **key)
{
	remote_read_path(object, "ca", ca);
	remote_read_path(object, "cert", cert);
	remote_read_path(object, "key", key);
	if (!*cert != !*key)
		setting_fail(object, "\"cert\" and \"key\" go together");
}

void remote_read_backlog(const struct setting *object, int64_t *bytes)
{
	struct setting backlog = setting_member(object, "backlog");

	setting_size(&backlog, KiB, INT64_C(1) << 44, bytes);
}

int remote_check_files(const char *const *paths, size_t count, const char *server,
		       struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		struct buffer content = { 0 };
		int err = paths[i] ? file_load(paths[i], REMOTE_MAX_FILE_BYTES, &content) : 0;

		buffer_free(&content);
		if (err)
			return error_set(error, err, "cannot read %s, which %s needs: %s", paths[i],
					 server, strerror(-err));
	}
	return 0;
}
