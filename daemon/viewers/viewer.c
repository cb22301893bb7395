#include "daemon/viewers/viewer.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/write/format.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define UNRESERVED ALPHANUMERIC "-._~"

/* The first is the default. */
static const struct viewer viewers[] = {
	{ .name = "perfetto",
	  .title = "Perfetto",
	  .default_url = "https://ui.perfetto.dev",
	  .url_variable = "TRACED_PERFETTO_URL",
	  .route = "#!/?url=",
	  .only_port = 9001,
	  .port_key = "rpc_port",
	  .port_flag = "Relax Content Security Policy for 127.0.0.1:*" },
	{ .name = "speedscope",
	  .title = "speedscope",
	  .default_url = "https://www.speedscope.app",
	  .url_variable = "TRACED_SPEEDSCOPE_URL",
	  .route = "#profileURL=",
	  .is_strict = true },
	{ .name = "firefox",
	  .title = "the Firefox Profiler",
	  .default_url = "https://profiler.firefox.com",
	  .url_variable = "TRACED_FIREFOX_URL",
	  .route = "from-url/",
	  .route_is_path = true },
};

const struct viewer *viewer_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(viewers); i++)
		if (!strcmp(viewers[i].name, name))
			return &viewers[i];
	return NULL;
}

const struct viewer *viewer_of_path(const char *path)
{
	const struct output_format *format = output_format_of_path(path);
	const struct viewer *viewer = format ? viewer_named(format->name) : NULL;

	return viewer ? viewer : viewers;
}

void viewer_list(struct buffer *out)
{
	for (size_t i = 0; i < COUNT_OF(viewers); i++)
		buffer_format(out, "%s%s", i ? ", " : "", viewers[i].name);
}

/* The suffix matters: speedscope chooses its importer by it. */
char *viewer_file_name(const struct viewer *viewer, const char *path)
{
	const char *suffix = output_format_named(str_of(viewer->name))->suffix;
	const struct output_format *format = output_format_of_path(path);
	struct str stem = str_of(basename(path));
	struct buffer name = { 0 };

	if (str_ends_with(stem, ".gz"))
		stem.len -= strlen(".gz");
	if (format)
		stem.len -= strlen(format->suffix);
	if (viewer->route_is_path || !stem.len || str_is(stem, "-") || str_is(stem, "."))
		stem = STR("trace");
	utf8_append_repaired(&name, stem);
	buffer_format(&name, "%s", suffix);
	return name.data;
}

/* Returns the end of the name or the bracketed IPv6 address; `host` itself if there is none. */
static const char *skip_host(const char *host)
{
	if (*host != '[')
		return host + strspn(host, UNRESERVED);

	const char *end = host + 1 + strspn(host + 1, "0123456789abcdefABCDEF:");

	return *end == ']' ? end + 1 : host;
}

int site_init(struct site *site, const struct viewer *viewer, const char *url, struct error *error)
{
	bool secure = !strncasecmp(url, "https://", strlen("https://"));
	const char *scheme = secure ? "https://" : "http://";

	*site = (struct site){ .viewer = viewer };
	if (strncasecmp(url, scheme, strlen(scheme)) != 0)
		return error_set(error, -EINVAL,
				 "the viewer's address \"%s\" must start with http:// or https://",
				 url);

	const char *host = url + strlen(scheme), *host_end = skip_host(host);
	const unsigned long usual_port = secure ? 443 : 80;
	unsigned long port = usual_port;
	char *path = (char *)host_end;

	if (*host_end == ':' && isdigit((unsigned char)host_end[1]))
		port = strtoul(host_end + 1, &path, 10);
	if (host == host_end || !port || port > UINT16_MAX || (*path && *path != '/') ||
	    path[strspn(path, UNRESERVED "/%+,=@:")])
		return error_set(
			error, -EINVAL,
			"the viewer's address \"%s\" must be a host, with a port and a path at most",
			url);

	struct buffer origin = { 0 };

	buffer_format(&origin, "%.*s", STR_ARG(str_between(url, host_end)));
	for (size_t i = 0; i < origin.len; i++)
		origin.data[i] = (char)tolower((unsigned char)origin.data[i]);
	if (port != usual_port)
		buffer_format(&origin, ":%lu", port);
	site->origin = origin.data;
	site->path = *path ? path : "/";
	return 0;
}

static void append_escaped(struct buffer *out, const char *text, const char *plain)
{
	for (; *text; text++)
		buffer_format(out, strchr(plain, *text) ? "%c" : "%%%02X", (unsigned char)*text);
}

char *site_link(const struct site *site, uint16_t port, const char *path)
{
	const struct viewer *viewer = site->viewer;
	bool needs_slash = viewer->route_is_path && !str_ends_with(str_of(site->path), "/");
	struct buffer trace = { 0 }, link = { 0 };

	buffer_format(&trace, "http://127.0.0.1:%u", port);
	append_escaped(&trace, path, UNRESERVED "/");
	buffer_format(&link, "%s%s%s%s", site->origin, site->path, needs_slash ? "/" : "",
		      viewer->route);
	append_escaped(&link, trace.data, UNRESERVED);
	if (viewer->only_port && port != viewer->only_port)
		buffer_format(&link, "&%s=%u", viewer->port_key, port);
	buffer_free(&trace);
	return link.data;
}

void site_free(struct site *site)
{
	free(site->origin);
}
