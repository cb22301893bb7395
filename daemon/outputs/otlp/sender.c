#include "daemon/outputs/otlp/sender.h"

#include <stdatomic.h>

#include "daemon/base/lag.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/outputs/otlp/http_client.h"
#include "lib/base/alloc.h"
#include "lib/base/gzip.h"
#include "lib/write/otlp/part.h"

#define FIRST_PAUSE_MS 250
#define MAX_PAUSE_MS 8000
/* A longer Retry-After is cut to this. */
#define MAX_RETRY_AFTER_MS 300000
#define DRAIN_MS 10000
/* How often in a row a stop tries a back end that says it is busy. */
#define DRAIN_TRIES 3
/* An outage is logged once, unless the back end worked for this long in between. */
#define QUIET_MS 60000

enum rejection {
	REJECTED_PARTIAL,
	REJECTED_BAD_REQUEST,
	REJECTED_TOO_LARGE,
	REJECTED_SERVER_ERROR,
	REJECTED_OTHER,
	REJECTED_DAMAGED,
	REJECTION_COUNT
};

static const char *const rejection_names[REJECTION_COUNT] = {
	"partial_success", "bad_request", "too_large", "server_error", "other_status", "damaged",
};

struct sender {
	struct task task;
	struct worker *worker;
	struct queue *queue;
	char *name;
	void (*on_closed)(void *context);
	void *context;
	_Atomic uint64_t give_up_at_ms; /* 0 until it is stopped */
	struct endpoint *_Atomic next_endpoint;

	/* Used only by its worker. */
	struct http_client *client;
	uint64_t pause_ms, failed_at_ms;
	size_t too_many_bytes; /* the smallest request that was too large, unpacked; 0 for none */
	unsigned drain_tries;
	bool gave_up, has_logged_failure;
	struct log_limit log_limit;

	pthread_mutex_t mutex;
	/* Under the mutex. */
	uint64_t sent_spans, sent_requests, sent_bytes, retries, rejected[REJECTION_COUNT];
	char *last_error;
	bool is_failing;
};

/* A request, in one of its forms or both. */
struct request {
	struct str packed;
	struct buffer unpacked;
	size_t unpacked_bytes, span_count;
};

static bool gives_up(void *context)
{
	struct sender *sender = context;
	uint64_t at_ms = sender->give_up_at_ms;

	return sender->gave_up |= at_ms && clock_monotonic_ms() >= at_ms;
}

static void take_new_settings(struct sender *sender)
{
	struct endpoint *endpoint = atomic_exchange(&sender->next_endpoint, NULL);

	if (!endpoint)
		return;
	http_client_free(sender->client);
	sender->client = http_client_new(endpoint, gives_up, sender);
	sender->pause_ms = sender->too_many_bytes = 0;
}

static char *text_of(const struct reply *reply)
{
	struct buffer text = { 0 };

	if (reply->status)
		buffer_format(&text, "HTTP %u%s", reply->status, reply->message.len ? ": " : "");
	buffer_format(&text, "%.*s", STR_ARG(buffer_str(&reply->message)));
	if (reply->hint)
		buffer_format(&text, "; %s", reply->hint);
	return text.data;
}

/* Takes over `text`. */
static void set_last_error(struct sender *sender, char *text, bool is_failing)
{
	pthread_mutex_lock(&sender->mutex);
	free(sender->last_error);
	sender->last_error = text;
	sender->is_failing = is_failing;
	sender->retries += is_failing;
	pthread_mutex_unlock(&sender->mutex);
}

static void note_failure(struct sender *sender, const struct reply *reply)
{
	char *text = text_of(reply);
	uint64_t now_ms = clock_monotonic_ms();
	bool is_new_outage = !sender->is_failing &&
			     (!sender->failed_at_ms || now_ms >= sender->failed_at_ms + QUIET_MS);
	bool is_new_setting = reply->verdict == REPLY_BAD_SETTING &&
			      (!sender->is_failing || !sender->has_logged_failure);

	if (is_new_outage || is_new_setting) {
		log_error("cannot export to %s: %s; spans wait on disk", sender->name, text);
		sender->has_logged_failure = true;
	}
	sender->failed_at_ms = now_ms;
	set_last_error(sender, text, true);
}

/* A stop or a reload ends the pause. Only a reload overrides the back end's Retry-After. */
static void pause_after(struct sender *sender, const struct reply *reply)
{
	bool was_stopping = sender->give_up_at_ms;

	if (was_stopping && !sender->drain_tries++)
		sender->pause_ms = 0;
	sender->gave_up |= was_stopping &&
			   (reply->verdict != REPLY_BUSY || sender->drain_tries >= DRAIN_TRIES);
	sender->pause_ms = MIN(MAX(2 * sender->pause_ms, FIRST_PAUSE_MS), MAX_PAUSE_MS);

	uint64_t now_ms = clock_monotonic_ms();
	uint64_t allowed_ms = now_ms + MIN(reply->retry_after_ms, MAX_RETRY_AFTER_MS);
	uint64_t jittered_ms = allowed_ms + sender->pause_ms / 2 +
			       arc4random_uniform((uint32_t)sender->pause_ms / 2);

	while (!gives_up(sender) && !sender->next_endpoint) {
		uint64_t give_up_at_ms = sender->give_up_at_ms;
		uint64_t until_ms = give_up_at_ms && !was_stopping ? allowed_ms : jittered_ms;

		sender->gave_up = give_up_at_ms && until_ms >= give_up_at_ms;
		if (sender->gave_up || clock_monotonic_ms() >= until_ms)
			return;
		queue_wait(sender->queue, until_ms);
	}
}

static enum rejection rejection_of(const struct reply *reply)
{
	if (reply->verdict == REPLY_TAKEN)
		return REJECTED_PARTIAL;
	if (reply->verdict == REPLY_TOO_LARGE)
		return REJECTED_TOO_LARGE;
	if (reply->status == 400)
		return REJECTED_BAD_REQUEST;
	return reply->status >= 500 ? REJECTED_SERVER_ERROR : REJECTED_OTHER;
}

/* For an answer after which the request is not sent again. */
static void count(struct sender *sender, const struct reply *reply, size_t span_count, size_t bytes)
{
	bool is_taken = reply->verdict == REPLY_TAKEN;
	uint64_t rejected = is_taken ? MIN(reply->rejected_spans, span_count) : span_count;

	if (sender->has_logged_failure)
		log_info("%s answers again", sender->name);
	sender->has_logged_failure = false;
	sender->pause_ms = sender->drain_tries = 0;
	if (rejected || reply->message.len) {
		char *text = text_of(reply);

		if (rejected)
			log_limited(&sender->log_limit, "%s rejected %s span%s: %s", sender->name,
				    format_count(rejected).text, plural_s(rejected), text);
		else
			log_limited(&sender->log_limit, "%s warns: %s", sender->name, text);
		set_last_error(sender, text, false);
	}
	pthread_mutex_lock(&sender->mutex);
	sender->is_failing = false;
	sender->sent_spans += span_count - rejected;
	sender->sent_requests += is_taken;
	sender->sent_bytes += is_taken ? bytes : 0;
	sender->rejected[rejection_of(reply)] += rejected;
	pthread_mutex_unlock(&sender->mutex);
}

static struct str unpacked(struct request *request)
{
	if (!request->unpacked.len)
		gzip_unpack(&request->unpacked, request->packed, request->unpacked_bytes);
	return buffer_str(&request->unpacked);
}

static void send_request(struct sender *sender, struct request *request);

static void send_halves(struct sender *sender, struct request *whole)
{
	size_t starts[] = { 0, whole->span_count / 2, whole->span_count };

	for (size_t i = 0; i < 2 && !sender->gave_up; i++) {
		struct request half = { .span_count = starts[i + 1] - starts[i] };
		struct buffer packed = { 0 };

		otlp_append_part(&half.unpacked, unpacked(whole), starts[i], half.span_count);
		half.unpacked_bytes = half.unpacked.len;
		gzip_pack(&packed, buffer_str(&half.unpacked));
		half.packed = buffer_str(&packed);
		buffer_free(&half.unpacked);
		send_request(sender, &half);
		buffer_free(&packed);
	}
}

/* Returns whether the request is done with. */
static bool try_once(struct sender *sender, struct request *request)
{
	bool is_packed = http_client_endpoint(sender->client)->compress;
	struct str body = is_packed ? request->packed : unpacked(request);
	struct reply reply = http_client_post(sender->client, body);
	bool is_done = reply.verdict <= REPLY_TOO_LARGE;

	if (reply.verdict == REPLY_TOO_LARGE && request->span_count > 1) {
		sender->too_many_bytes = request->unpacked_bytes;
		is_done = false;
	} else if (is_done) {
		count(sender, &reply, request->span_count, body.len);
		sender->gave_up = false;
	} else if (!sender->gave_up) {
		note_failure(sender, &reply);
		pause_after(sender, &reply);
	}
	buffer_free(&reply.message);
	return is_done;
}

/* Returns when the back end has taken or refused all of it, or `gave_up` is set. */
static void send_request(struct sender *sender, struct request *request)
{
	while (!gives_up(sender)) {
		take_new_settings(sender);
		if (sender->too_many_bytes && request->unpacked_bytes >= sender->too_many_bytes &&
		    request->span_count > 1) {
			send_halves(sender, request);
			break;
		}
		if (try_once(sender, request))
			break;
	}
	buffer_free(&request->unpacked);
}

static void wait_for_disk(struct sender *sender, int err)
{
	struct reply reply = { .verdict = REPLY_UNREACHABLE };

	buffer_format(&reply.message, "cannot read the waiting requests: %s", strerror(-err));
	note_failure(sender, &reply);
	pause_after(sender, &reply);
	buffer_free(&reply.message);
}

static void run(struct task *task)
{
	struct sender *sender = CONTAINER_OF(task, struct sender, task);
	struct queued_message queued = { 0 };

	while (!gives_up(sender)) {
		/* Read first, so that what was queued just before the stop is still sent. */
		bool is_stopping = sender->give_up_at_ms;
		int found = queue_peek(sender->queue, &queued);

		if (found < 0) {
			wait_for_disk(sender, found);
		} else if (found) {
			send_request(sender,
				     &(struct request){
					     .packed = queued.record.body,
					     .unpacked_bytes = queued.record.head.unpacked_bytes,
					     .span_count = queued.record.head.event_count });
			if (!sender->gave_up)
				queue_pop(sender->queue, &queued);
		} else if (is_stopping) {
			break;
		} else {
			buffer_free(&queued.content);
			queue_wait(sender->queue, 0);
		}
	}
	buffer_free(&queued.content);
	http_client_free(sender->client);
}

static void after_run(struct task *task)
{
	struct sender *sender = CONTAINER_OF(task, struct sender, task);
	uint64_t waiting = queue_backlog(sender->queue).event_count;

	if (waiting)
		log_warning("%s span%s for %s wait%s on disk, until traced next exports there",
			    format_count(waiting).text, plural_s(waiting), sender->name,
			    waiting == 1 ? "s" : "");
	worker_close(sender->worker);
	queue_release(sender->queue);
	endpoint_free(sender->next_endpoint);
	sender->on_closed(sender->context);
	pthread_mutex_destroy(&sender->mutex);
	free(sender->last_error);
	free(sender->name);
	free(sender);
}

struct sender *sender_start(uv_loop_t *loop, struct queue *queue, const struct endpoint *endpoint,
			    void (*when_closed)(void *context), void *context)
{
	struct sender *sender = must_alloc(sizeof(*sender));

	*sender = (struct sender){ .worker = worker_new(loop, "export"),
				   .queue = queue_retain(queue),
				   .name = must_strdup(endpoint->shown),
				   .on_closed = when_closed,
				   .context = context,
				   .next_endpoint = endpoint_copy(endpoint),
				   .mutex = PTHREAD_MUTEX_INITIALIZER };
	worker_submit(sender->worker, &sender->task, run, after_run);
	return sender;
}

void sender_configure(struct sender *sender, const struct endpoint *endpoint)
{
	endpoint_free(atomic_exchange(&sender->next_endpoint, endpoint_copy(endpoint)));
	queue_wake(sender->queue);
}

void sender_stop(struct sender *sender, bool drains)
{
	sender->give_up_at_ms = clock_monotonic_ms() + (drains ? DRAIN_MS : 0);
	queue_wake(sender->queue);
}

void sender_describe(struct sender *sender, struct json_object *row)
{
	struct queue_backlog backlog = queue_backlog(sender->queue);
	struct json_object *reasons = json_object_new_object();
	uint64_t rejected = 0, lost = queue_lost_events(sender->queue);

	pthread_mutex_lock(&sender->mutex);
	sender->rejected[REJECTED_DAMAGED] = lost;
	for (size_t i = 0; i < REJECTION_COUNT; i++) {
		json_put_count(reasons, rejection_names[i], sender->rejected[i]);
		rejected += sender->rejected[i];
	}
	json_put_count(row, "spans_sent", sender->sent_spans);
	json_put_count(row, "spans_rejected", rejected);
	json_put(row, "rejected", reasons);
	json_put_count(row, "spans_waiting", backlog.event_count);
	json_put_count(row, "backlog_bytes", backlog.bytes);
	json_put_lag(row, backlog.oldest_ns);
	json_put_count(row, "requests_sent", sender->sent_requests);
	json_put_count(row, "bytes_sent", sender->sent_bytes);
	json_put_count(row, "retries", sender->retries);
	if (sender->last_error)
		json_put_text(row, "last_error", str_of(sender->last_error));
	if (sender->last_error && sender->is_failing)
		json_put_text(row, "error", str_of(sender->last_error));
	pthread_mutex_unlock(&sender->mutex);
}
