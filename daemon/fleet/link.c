#include "daemon/fleet/link.h"

#include <stdarg.h>
#include <stdlib.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "lib/base/file.h"
#include "lib/base/units.h"

#define PING_EVERY_MS 5000
#define CLUSTER_REPLICAS 3
/* What is over sooner, as the election of a leader often is, is not worth a line in the log. */
#define LOG_PROBLEM_AFTER_MS 500
/* A connection that was denied a permission is replaced after this, to find out if it still is. */
#define DENIED_RETRY_MS 2000

void link_notify(struct link *link)
{
	uv_async_send(&link->news);
}

void link_wake(struct link *link)
{
	uv_mutex_lock(&link->lock);
	link->is_woken = true;
	uv_cond_signal(&link->wake);
	uv_mutex_unlock(&link->lock);
}

void link_sleep(struct link *link, uint64_t ms)
{
	uv_mutex_lock(&link->lock);
	if (!link->is_woken)
		uv_cond_timedwait(&link->wake, &link->lock, ms * NS_PER_MS);
	link->is_woken = false;
	uv_mutex_unlock(&link->lock);
}

bool link_is_stopping(struct link *link)
{
	uv_mutex_lock(&link->lock);

	bool is_stopping = link->is_stopping;

	uv_mutex_unlock(&link->lock);
	return is_stopping;
}

void link_set_problem(struct link *link, const char *format, ...)
{
	va_list arguments;

	uv_mutex_lock(&link->lock);

	bool had_problem = *link->problem;

	if (!had_problem)
		link->problem_since_ms = clock_monotonic_ms();
	va_start(arguments, format);
	vsnprintf(link->problem, sizeof(link->problem), format, arguments);
	va_end(arguments);
	link->is_denied = *link->problem && (link->is_denied || link->denied_at_ms);
	if (had_problem || *link->problem)
		link_notify(link);
	uv_mutex_unlock(&link->lock);
}

bool link_is_denied(struct link *link)
{
	uv_mutex_lock(&link->lock);

	bool is_denied = link->is_denied;

	uv_mutex_unlock(&link->lock);
	return is_denied;
}

/* The broker reports a denial apart from the call, which times out or seems to succeed. libnats
 * keeps that report for as long as the connection lasts. */
static bool report_denial(struct link *link)
{
	const char *text = NULL;

	if (!link->connection ||
	    natsConnection_GetLastError(link->connection, &text) != NATS_NOT_PERMITTED)
		return false;
	if (!link->denied_at_ms)
		link->denied_at_ms = clock_monotonic_ms();
	link_set_problem(link, "its user lacks a permission: %s", text);
	return true;
}

/* libnats was given no URL with a password, so its messages cannot hold one. */
bool link_check(struct link *link, natsStatus status)
{
	natsStatus last;
	const char *text = nats_GetLastError(&last),
		   *after_place = text ? strstr(text, "): ") : NULL;

	if (after_place)
		text = after_place + strlen("): ");
	if (report_denial(link))
		return status == NATS_OK;
	if (status == NATS_OK)
		link_set_problem(link, "%s", "");
	else if (status == NATS_NO_RESPONDERS)
		link_set_problem(
			link,
			"JetStream does not answer: it is off, or its servers have no leader");
	else
		link_set_problem(link, "%s",
				 last == status && text && *text ? text
								 : natsStatus_GetText(status));
	return status == NATS_OK;
}

static void ignore_error(natsConnection *connection, natsSubscription *subscription,
			 natsStatus status, void *context)
{
	(void)connection, (void)subscription, (void)status, (void)context;
}

static bool set_credentials(struct link *link, natsOptions *options)
{
	const struct broker *broker = link->broker;
	struct buffer stored = { 0 };
	int err = broker->password_file ? file_load(broker->password_file, 4 * KiB, &stored) : 0;

	if (stored.data)
		stored.data[strcspn(stored.data, "\r\n")] = '\0';

	const char *password = stored.data ? stored.data : broker->password;

	if (err)
		link_set_problem(link, "cannot read %s: %s", broker->password_file, strerror(-err));
	else if (broker->user && password)
		natsOptions_SetUserInfo(options, broker->user, password);
	else
		natsOptions_SetToken(options, broker->user ? broker->user : password);
	buffer_free(&stored);
	return !err;
}

/* It reconnects for ever, and notices a dead server in seconds; by default it does neither. */
static natsStatus set_options(const struct broker *broker, natsOptions *options)
{
	natsStatus status = natsOptions_SetServers(options, (const char **)broker->servers,
						   (int)broker->server_count);

	natsOptions_SetName(options, "traced");
	natsOptions_SetTimeout(options, LINK_TIMEOUT_MS);
	natsOptions_SetWriteDeadline(options, 2 * (int64_t)PING_EVERY_MS);
	natsOptions_SetMaxReconnect(options, -1);
	natsOptions_SetReconnectWait(options, LINK_RETRY_MS);
	natsOptions_SetFailRequestsOnDisconnect(options, true);
	natsOptions_SetPingInterval(options, PING_EVERY_MS);
	natsOptions_SetSendAsap(options, true);
	natsOptions_SetErrorHandler(options, ignore_error, NULL);
	if (!status && broker_uses_tls(broker))
		status = natsOptions_SetSecure(options, true);
	if (!status && broker->ca_file)
		status = natsOptions_LoadCATrustedCertificates(options, broker->ca_file);
	if (!status && broker->cert_file)
		status = natsOptions_LoadCertificatesChain(options, broker->cert_file,
							   broker->key_file);
	if (!status && broker->credentials_file)
		status = natsOptions_SetUserCredentialsFromFiles(options, broker->credentials_file,
								 NULL);
	return status;
}

static void disconnect(struct link *link)
{
	jsCtx_Destroy(link->js);
	natsConnection_Destroy(link->connection);
	link->js = NULL;
	link->connection = NULL;
	link->denied_at_ms = 0;
}

static bool is_connected(const struct link *link)
{
	return natsConnection_Status(link->connection) == NATS_CONN_STATUS_CONNECTED;
}

/* libnats reconnects by itself, but with the files as it first read them. It does not repeat a
 * subscription that was denied, and gives up on a server that refuses its credentials. */
static bool needs_new_connection(struct link *link)
{
	uv_mutex_lock(&link->lock);

	bool is_reloaded = link->is_reloaded;

	link->is_reloaded = false;
	uv_mutex_unlock(&link->lock);
	return natsConnection_IsClosed(link->connection) ||
	       (report_denial(link) &&
		clock_monotonic_ms() - link->denied_at_ms >= DENIED_RETRY_MS) ||
	       ((is_reloaded || !is_connected(link)) &&
		broker_hash_files(link->broker) != link->files_hash);
}

bool link_connect(struct link *link)
{
	natsOptions *options = NULL;

	if (link->connection && needs_new_connection(link))
		disconnect(link);
	if (link->connection && is_connected(link))
		return true;
	if (link->connection) {
		link_set_problem(link, "the connection is lost");
		return false;
	}
	link->files_hash = broker_hash_files(link->broker);

	natsStatus status = natsOptions_Create(&options);

	if (!status && !(status = set_options(link->broker, options)) &&
	    set_credentials(link, options) &&
	    !(status = natsConnection_Connect(&link->connection, options)))
		status = natsConnection_JetStream(&link->js, link->connection,
						  &(jsOptions){ .Wait = LINK_TIMEOUT_MS });
	if (status) {
		link_check(link, status);
		disconnect(link);
	}
	natsOptions_Destroy(options);
	return link->connection;
}

/* A full stream refuses, where by default it would drop what no collector has had. */
static natsStatus add_stream(struct link *link, int64_t replicas, jsErrCode *code)
{
	jsStreamConfig stream;

	jsStreamConfig_Init(&stream);
	stream.Name = STREAM_NAME;
	stream.Subjects = (const char *[]){ SUBJECT_PREFIX ">" };
	stream.SubjectsLen = 1;
	stream.Retention = js_WorkQueuePolicy;
	stream.Discard = js_DiscardNew;
	stream.Storage = js_FileStorage;
	stream.Replicas = replicas;
	return js_AddStream(NULL, link->js, &stream, NULL, code);
}

bool link_find_stream(struct link *link)
{
	int64_t replicas = link->broker->replicas;
	jsStreamInfo *info = NULL;
	jsErrCode code = 0;
	natsStatus status = js_GetStreamInfo(&info, link->js, STREAM_NAME, NULL, &code);

	link->oldest_message = info && info->State.Msgs ? info->State.FirstSeq : 0;
	jsStreamInfo_Destroy(info);
	if (code == JSStreamNotFoundErr)
		status = add_stream(link, replicas ? replicas : CLUSTER_REPLICAS, &code);
	if (code == JSStreamReplicasNotSupportedErr && !replicas)
		status = add_stream(link, 1, &code);
	return !status || link_check(link, status);
}

static void run_thread(void *context)
{
	struct link *link = context;

	link->ops->run(link);
	disconnect(link);
	nats_ReleaseThreadMemory();
	uv_mutex_lock(&link->lock);
	link->has_ended = true;
	link_notify(link);
	uv_mutex_unlock(&link->lock);
}

static void on_closed(uv_handle_t *handle)
{
	struct link *link = CONTAINER_OF(handle, struct link, news);
	struct config *config = link->config;

	uv_cond_destroy(&link->wake);
	uv_mutex_destroy(&link->lock);
	link->ops->on_closed(link);
	config_release(config);
}

static void on_news(uv_async_t *news)
{
	struct link *link = CONTAINER_OF(news, struct link, news);
	char problem[sizeof(link->problem)];

	uv_mutex_lock(&link->lock);

	bool has_ended = link->has_ended, is_denied = link->is_denied,
	     is_lasting = has_ended || is_denied ||
			  clock_monotonic_ms() - link->problem_since_ms >= LOG_PROBLEM_AFTER_MS;

	memcpy(problem, link->problem, sizeof(problem));
	uv_mutex_unlock(&link->lock);
	if (*problem && is_lasting &&
	    !(is_denied ? link->has_logged_denial : link->has_logged_problem))
		log_error("cannot %s %s: %s; %s", link->ops->verb, link->broker->shown, problem,
			  link->ops->meanwhile);
	else if (!*problem && link->has_logged_problem)
		log_info("can %s %s again", link->ops->verb, link->broker->shown);
	link->has_logged_problem = *problem && (is_lasting || link->has_logged_problem);
	link->has_logged_denial = is_denied;
	link->ops->on_news(link);
	if (has_ended) {
		uv_thread_join(&link->thread);
		uv_close((uv_handle_t *)news, on_closed);
	}
}

void link_start(struct link *link, const struct link_ops *ops, uv_loop_t *loop,
		struct config *config, const struct broker *broker)
{
	*link = (struct link){ .ops = ops, .config = config_retain(config), .broker = broker };
	/* Of two threads that open it at once, one fails. Without spinning, its locks cost less. */
	nats_Open(0);
	uv_mutex_init(&link->lock);
	uv_cond_init(&link->wake);
	uv_async_init(loop, &link->news, on_news);
	if (uv_thread_create(&link->thread, run_thread, link) < 0)
		abort();
}

void link_reload(struct link *link)
{
	uv_mutex_lock(&link->lock);
	link->is_reloaded = true;
	uv_mutex_unlock(&link->lock);
	link_wake(link);
}

void link_stop(struct link *link)
{
	uv_mutex_lock(&link->lock);
	link->is_stopping = true;
	uv_mutex_unlock(&link->lock);
	link_wake(link);
}

void link_describe(const struct link *link, struct json_object *status)
{
	json_put_text(status, "address", str_of(link->broker->shown));
	if (*link->problem)
		json_put_text(status, "error", str_of(link->problem));
}
