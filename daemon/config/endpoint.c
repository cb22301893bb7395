#include "daemon/config/endpoint.h"

#include <errno.h>
#include <strings.h>

#include "daemon/config/headers_file.h"
#include "daemon/config/remote.h"
#include "daemon/http/libcurl.h"
#include "lib/base/alloc.h"

#define TRACES_PATH "/v1/traces"

/* The address of every string that it owns. */
#define TEXTS_OF(endpoint)                                                                       \
	{                                                                                        \
		&(endpoint)->url, &(endpoint)->shown, &(endpoint)->user, &(endpoint)->password,  \
			&(endpoint)->headers_file, &(endpoint)->ca_file, &(endpoint)->cert_file, \
			&(endpoint)->key_file                                                    \
	}

static bool is_https(const char *text)
{
	return !strncasecmp(text, "https://", strlen("https://"));
}

bool is_endpoint_url(const char *text)
{
	return is_https(text) || !strncasecmp(text, "http://", strlen("http://"));
}

static bool is_visible_ascii(const char *text)
{
	while (*text > ' ' && *text < 0x7f)
		text++;
	return !*text;
}

static bool is_loopback(struct str host)
{
	struct str name = str_take_until(&(struct str){ host.data, host.len }, ':');

	return str_starts_with(host, "[::1]") || str_is(name, "localhost") ||
	       (str_starts_with(name, "127.") && strspn(name.data, "0123456789.") == name.len);
}

int endpoint_parse(const char *url, struct endpoint **result, struct error *error)
{
	const char *scheme = is_https(url) ? "https://" : "http://";
	const char *start = url + strlen(scheme), *at = strrchr(start, '@');
	const char *end = start + strcspn(start, "/?#");

	/* There is no telling whether what precedes such an '@' is a host or a password. */
	if (at && at > end)
		return error_set(
			error, -EINVAL,
			"in a back end's address, write / ? and # in a password as %%2F %%3F and %%23, and @ in a path as %%40");

	struct str host = str_between(at ? at + 1 : start, end), path = { end, strcspn(end, "?#") };
	struct str query = { str_end(path), strcspn(str_end(path), "#") };

	if (!remote_is_host_and_port(host) || !is_visible_ascii(end))
		return error_set(
			error, -EINVAL,
			"a back end's address is http://HOST:PORT or https://HOST:PORT, with any USER:PASSWORD@ before the host and any path after the port");

	int err = libcurl_load(error);

	if (err)
		return err;
	while (str_ends_with(path, "/"))
		path.len--;
	path.len -= str_ends_with(path, TRACES_PATH) ? strlen(TRACES_PATH) : 0;

	struct endpoint *endpoint = *result = must_alloc(sizeof(*endpoint));
	char *base = must_format("%s%.*s%.*s", scheme, STR_ARG(host), STR_ARG(path));

	*endpoint = (struct endpoint){
		.url = must_format("%s" TRACES_PATH "%.*s", base, STR_ARG(query)),
		.shown = must_format("%s%s", base, str_end(query)),
		.backlog_bytes = REMOTE_BACKLOG_BYTES,
		.compress = true,
		.is_loopback = is_loopback(host),
	};
	if (at && at > start)
		remote_split_user(str_between(start, at), &endpoint->user, &endpoint->password);
	free(base);
	return 0;
}

static bool endpoint_uses_tls(const struct endpoint *endpoint)
{
	return is_https(endpoint->url);
}

struct endpoint *endpoint_read(const struct setting *object, const struct setting *address)
{
	struct setting compress = setting_member(object, "compress");
	struct endpoint *endpoint = NULL;
	struct error error;

	if (setting_text(address))
		setting_check(address, endpoint_parse(setting_text(address), &endpoint, &error),
			      &error);
	if (!endpoint)
		return NULL;
	remote_read_path(object, "headers_file", &endpoint->headers_file);
	remote_read_tls(object, &endpoint->ca_file, &endpoint->cert_file, &endpoint->key_file);
	remote_read_backlog(object, &endpoint->backlog_bytes);
	setting_switch(&compress, &endpoint->compress);
	if ((endpoint->ca_file || endpoint->cert_file) && !endpoint_uses_tls(endpoint))
		setting_fail(object, "\"ca\", \"cert\" and \"key\" need an https:// address");
	return endpoint;
}

int endpoint_check_files(const struct endpoint *endpoint, struct error *error)
{
	const char *paths[] = { endpoint->headers_file, endpoint->ca_file, endpoint->cert_file,
				endpoint->key_file };
	struct buffer headers = { 0 };
	int err = remote_check_files(paths, COUNT_OF(paths), endpoint->shown, error);

	if (!err && endpoint->headers_file)
		err = headers_file_load(endpoint->headers_file, &headers, error);
	buffer_free(&headers);
	return err;
}

struct endpoint *endpoint_copy(const struct endpoint *endpoint)
{
	struct endpoint *copy = must_alloc(sizeof(*copy));
	char **texts[] = TEXTS_OF(copy);

	*copy = *endpoint;
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		*texts[i] = *texts[i] ? must_strdup(*texts[i]) : NULL;
	return copy;
}

void endpoint_free(struct endpoint *endpoint)
{
	if (!endpoint)
		return;

	char **texts[] = TEXTS_OF(endpoint);

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		free(*texts[i]);
	free(endpoint);
}
