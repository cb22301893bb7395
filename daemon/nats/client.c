#include "daemon/nats/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/units.h"

#define PING_EVERY_MS 5000
#define CLUSTER_REPLICAS 3
/* What is over sooner, as the election of a leader often is, is not worth a line in the log. */
#define LOG_FAILURE_AFTER_MS 500
/* A connection that was denied a permission is replaced after this, to find out if it still is. */
#define DENIED_RETRY_MS 2000

void nats_client_notify(struct nats_client *client)
{
	uv_async_send(&client->news);
}

/* Such a snapshot holds the state of the kernel's random numbers too. */
uint64_t nats_unique_number(void)
{
	uint64_t number;

	arc4random_buf(&number, sizeof(number));
	return hash_pair(number, (uint64_t)clock_ns(CLOCK_REALTIME));
}

char *nats_client_new_inbox(const struct nats_client *client)
{
	return must_format("%s.%016" PRIx64, client->ops->inbox_prefix, nats_unique_number());
}

void nats_client_wake(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);
	client->is_woken = true;
	uv_cond_signal(&client->wake);
	uv_mutex_unlock(&client->lock);
}

void nats_client_sleep(struct nats_client *client, uint64_t ms)
{
	uv_mutex_lock(&client->lock);
	if (!client->is_woken)
		uv_cond_timedwait(&client->wake, &client->lock, ms * NS_PER_MS);
	client->is_woken = false;
	uv_mutex_unlock(&client->lock);
}

bool nats_client_is_stopping(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);

	bool is_stopping = client->is_stopping;

	uv_mutex_unlock(&client->lock);
	return is_stopping;
}

void nats_client_set_failure(struct nats_client *client, const char *format, ...)
{
	va_list arguments;

	uv_mutex_lock(&client->lock);

	bool had_failure = *client->failure;

	if (!had_failure)
		client->failure_since_ms = clock_monotonic_ms();
	va_start(arguments, format);
	vsnprintf(client->failure, sizeof(client->failure), format, arguments);
	va_end(arguments);
	client->is_denied = *client->failure && (client->is_denied || client->denied_at_ms);
	if (had_failure || *client->failure)
		nats_client_notify(client);
	uv_mutex_unlock(&client->lock);
}

bool nats_client_is_denied(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);

	bool is_denied = client->is_denied;

	uv_mutex_unlock(&client->lock);
	return is_denied;
}

/* The broker reports a denial apart from the call, which times out or seems to succeed. libnats
 * keeps that report for as long as the connection lasts. */
static bool report_denial(struct nats_client *client)
{
	const char *text = NULL;

	if (!client->connection ||
	    libnats.natsConnection_GetLastError(client->connection, &text) != NATS_NOT_PERMITTED)
		return false;
	if (!client->denied_at_ms)
		client->denied_at_ms = clock_monotonic_ms();
	nats_client_set_failure(client, "its user lacks a permission: %s", text);
	return true;
}

/* libnats was given no URL with a password, so its messages cannot hold one. */
int nats_client_check(struct nats_client *client, natsStatus status)
{
	natsStatus last;
	const char *text = libnats.nats_GetLastError(&last),
		   *after_place = text ? strstr(text, "): ") : NULL;

	if (after_place)
		text = after_place + strlen("): ");
	if (report_denial(client))
		return status ? -EIO : 0;
	if (status == NATS_OK)
		nats_client_set_failure(client, "%s", "");
	else if (status == NATS_NO_RESPONDERS)
		nats_client_set_failure(
			client,
			"JetStream does not answer: it is off, or its servers have no leader");
	else
		nats_client_set_failure(client, "%s",
					last == status && text && *text
						? text
						: libnats.natsStatus_GetText(status));
	return status ? -EIO : 0;
}

static void ignore_error(natsConnection *connection, natsSubscription *subscription,
			 natsStatus status, void *context)
{
	(void)connection, (void)subscription, (void)status, (void)context;
}

static int set_credentials(struct nats_client *client, natsOptions *options)
{
	const struct broker *broker = client->broker;
	struct buffer stored = { 0 };
	int err = broker->password_file ? file_load(broker->password_file, 4 * KiB, &stored) : 0;

	if (stored.data)
		stored.data[strcspn(stored.data, "\r\n")] = '\0';

	const char *password = stored.data ? stored.data : broker->password;

	if (err)
		nats_client_set_failure(client, "cannot read %s: %s", broker->password_file,
					strerror(-err));
	else if (broker->user && password)
		libnats.natsOptions_SetUserInfo(options, broker->user, password);
	else
		libnats.natsOptions_SetToken(options, broker->user ? broker->user : password);
	buffer_free(&stored);
	return err;
}

/* It reconnects for ever, and notices a dead server in seconds; by default it does neither. */
static natsStatus set_options(const struct nats_client *client, natsOptions *options)
{
	const struct broker *broker = client->broker;
	natsStatus status = libnats.natsOptions_SetServers(options, (const char **)broker->servers,
							   (int)broker->server_count);

	libnats.natsOptions_SetName(options, "traced");
	libnats.natsOptions_SetCustomInboxPrefix(options, client->ops->inbox_prefix);
	libnats.natsOptions_SetTimeout(options, NATS_CLIENT_TIMEOUT_MS);
	libnats.natsOptions_SetWriteDeadline(options, 2 * (int64_t)PING_EVERY_MS);
	libnats.natsOptions_SetMaxReconnect(options, -1);
	libnats.natsOptions_SetReconnectWait(options, NATS_CLIENT_RETRY_MS);
	libnats.natsOptions_SetFailRequestsOnDisconnect(options, true);
	libnats.natsOptions_SetPingInterval(options, PING_EVERY_MS);
	libnats.natsOptions_SetSendAsap(options, true);
	libnats.natsOptions_SetErrorHandler(options, ignore_error, NULL);
	if (!status && broker_uses_tls(broker))
		status = libnats.natsOptions_SetSecure(options, true);
	if (!status && broker->ca_file)
		status = libnats.natsOptions_LoadCATrustedCertificates(options, broker->ca_file);
	if (!status && broker->cert_file)
		status = libnats.natsOptions_LoadCertificatesChain(options, broker->cert_file,
								   broker->key_file);
	if (!status && broker->credentials_file)
		status = libnats.natsOptions_SetUserCredentialsFromFiles(
			options, broker->credentials_file, NULL);
	return status;
}

static void disconnect(struct nats_client *client)
{
	libnats.jsCtx_Destroy(client->js);
	libnats.natsConnection_Destroy(client->connection);
	client->js = NULL;
	client->connection = NULL;
	client->denied_at_ms = 0;
}

static bool is_connected(const struct nats_client *client)
{
	return libnats.natsConnection_Status(client->connection) == NATS_CONN_STATUS_CONNECTED;
}

/* libnats reconnects by itself, but with the files as it first read them. It does not repeat a
 * subscription that was denied, and gives up on a server that refuses its credentials. */
static bool needs_new_connection(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);

	bool is_reloaded = client->is_reloaded;

	client->is_reloaded = false;
	uv_mutex_unlock(&client->lock);
	return libnats.natsConnection_IsClosed(client->connection) ||
	       (report_denial(client) &&
		clock_monotonic_ms() - client->denied_at_ms >= DENIED_RETRY_MS) ||
	       ((is_reloaded || !is_connected(client)) &&
		broker_hash_files(client->broker) != client->files_hash);
}

int nats_client_connect(struct nats_client *client)
{
	natsOptions *options = NULL;

	if (client->connection && needs_new_connection(client))
		disconnect(client);
	if (client->connection && is_connected(client))
		return 0;
	if (client->connection) {
		nats_client_set_failure(client, "the connection is lost");
		return -ENOTCONN;
	}
	client->files_hash = broker_hash_files(client->broker);

	natsStatus status = libnats.natsOptions_Create(&options);

	if (!status && !(status = set_options(client, options)) &&
	    set_credentials(client, options) == 0 &&
	    !(status = libnats.natsConnection_Connect(&client->connection, options)))
		status = libnats.natsConnection_JetStream(
			&client->js, client->connection,
			&(jsOptions){ .Wait = NATS_CLIENT_TIMEOUT_MS });
	if (status) {
		nats_client_check(client, status);
		disconnect(client);
	}
	libnats.natsOptions_Destroy(options);
	return client->connection ? 0 : -ENOTCONN;
}

int nats_client_open_stream(struct nats_client *client, jsStreamConfig *config, jsStreamInfo **info)
{
	int64_t replicas = client->broker->replicas;
	jsErrCode code = 0;
	natsStatus status = libnats.js_GetStreamInfo(info, client->js, config->Name, NULL, &code);

	config->Storage = js_FileStorage;
	config->Replicas = replicas ? replicas : CLUSTER_REPLICAS;
	if (code == JSStreamNotFoundErr)
		status = libnats.js_AddStream(info, client->js, config, NULL, &code);
	config->Replicas = 1;
	if (code == JSStreamReplicasNotSupportedErr && !replicas)
		status = libnats.js_AddStream(info, client->js, config, NULL, &code);
	return status ? nats_client_check(client, status) : 0;
}

/* A full stream refuses, where by default it would drop what no collector has had. */
int nats_client_find_stream(struct nats_client *client)
{
	jsStreamConfig stream;
	jsStreamInfo *info = NULL;

	libnats.jsStreamConfig_Init(&stream);
	stream.Name = STREAM_NAME;
	stream.Subjects = (const char *[]){ SUBJECT_PREFIX ">" };
	stream.SubjectsLen = 1;
	stream.Retention = js_WorkQueuePolicy;
	stream.Discard = js_DiscardNew;

	int err = nats_client_open_stream(client, &stream, &info);

	client->oldest_message = info && info->State.Msgs ? info->State.FirstSeq : 0;
	libnats.jsStreamInfo_Destroy(info);
	return err;
}

/* Without spinning, its locks cost less. */
static void open_library(void)
{
	libnats.nats_Open(0);
}

static void run_thread(void *context)
{
	static uv_once_t once = UV_ONCE_INIT;
	struct nats_client *client = context;

	/* Of two threads that open it at once, one would fail. */
	uv_once(&once, open_library);
	client->ops->run(client);
	disconnect(client);
	libnats.nats_ReleaseThreadMemory();
	uv_mutex_lock(&client->lock);
	client->has_ended = true;
	nats_client_notify(client);
	uv_mutex_unlock(&client->lock);
}

static void on_closed(uv_handle_t *handle)
{
	struct nats_client *client = CONTAINER_OF(handle, struct nats_client, news);
	struct config *config = client->config;

	uv_cond_destroy(&client->wake);
	uv_mutex_destroy(&client->lock);
	client->ops->on_closed(client);
	config_release(config);
}

static void on_news(uv_async_t *news)
{
	struct nats_client *client = CONTAINER_OF(news, struct nats_client, news);
	char failure[sizeof(client->failure)];

	uv_mutex_lock(&client->lock);

	bool has_ended = client->has_ended, is_denied = client->is_denied,
	     is_lasting = has_ended || is_denied ||
			  clock_monotonic_ms() - client->failure_since_ms >= LOG_FAILURE_AFTER_MS;

	memcpy(failure, client->failure, sizeof(failure));
	uv_mutex_unlock(&client->lock);
	if (*failure && is_lasting &&
	    !(is_denied ? client->has_logged_denial : client->has_logged_failure))
		log_error("cannot %s %s: %s; %s", client->ops->verb, client->broker->shown, failure,
			  client->ops->meanwhile);
	else if (!*failure && client->has_logged_failure)
		log_info("can %s %s again", client->ops->verb, client->broker->shown);
	client->has_logged_failure = *failure && (is_lasting || client->has_logged_failure);
	client->has_logged_denial = is_denied;
	client->ops->on_news(client);
	if (has_ended) {
		uv_thread_join(&client->thread);
		uv_close((uv_handle_t *)news, on_closed);
	}
}

void nats_client_start(struct nats_client *client, const struct nats_client_ops *ops,
		       uv_loop_t *loop, struct config *config, const struct broker *broker)
{
	*client = (struct nats_client){ .ops = ops,
					.config = config_retain(config),
					.broker = broker };
	uv_mutex_init(&client->lock);
	uv_cond_init(&client->wake);
	uv_async_init(loop, &client->news, on_news);
	if (uv_thread_create(&client->thread, run_thread, client) < 0)
		abort();
}

void nats_client_reload(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);
	client->is_reloaded = true;
	uv_mutex_unlock(&client->lock);
	nats_client_wake(client);
}

void nats_client_stop(struct nats_client *client)
{
	uv_mutex_lock(&client->lock);
	client->is_stopping = true;
	uv_mutex_unlock(&client->lock);
	nats_client_wake(client);
}

void nats_client_describe(const struct nats_client *client, struct json_object *status)
{
	json_put_text(status, "address", str_of(client->broker->shown));
	if (*client->failure)
		json_put_text(status, "error", str_of(client->failure));
}
