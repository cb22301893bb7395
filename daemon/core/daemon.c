#include "daemon/core/daemon.h"

#include <signal.h>

#include "daemon/base/allocator.h"
#include "daemon/base/log_queue.h"
#include "daemon/base/thread.h"
#include "daemon/core/announce.h"
#include "daemon/core/flushes.h"
#include "daemon/core/recent.h"
#include "daemon/core/sockets.h"
#include "daemon/core/spool_link.h"
#include "daemon/core/state.h"
#include "daemon/core/status.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* On a stop, reading goes on until senders fall silent, so that what they have sent is kept. */
#define DRAIN_QUIET_MS 10
#define DRAIN_MAX_MS 2000
/* While a flush or the stop waits, to see whether the spool hangs. */
#define WATCH_MS 500

struct daemon {
	struct parts parts;
	struct state state;
	struct output_context outputs;
	struct reloader reloader;
	struct recent recent;
	struct list flushes;
	size_t stopping_collectors, waiting_statuses;
	uv_signal_t signals[4];

	enum {
		DAEMON_RUNNING,
		DAEMON_DRAINING,
		DAEMON_FINISHING,
		DAEMON_CLOSED
	} phase;
	uv_timer_t drain_timer; /* runs until the sources have no unread input */
	uint64_t drain_deadline_ms, drain_activity;
	uv_timer_t watch_timer;
	bool failed, is_hung;
};

#define DAEMON_OF(pointer, member) CONTAINER_OF(pointer, struct daemon, member)

static void begin_stopping(struct daemon *daemon);
static void check_progress(struct daemon *daemon);

static void on_collector_closed(void *context)
{
	struct daemon *daemon = context;

	daemon->stopping_collectors--;
	check_progress(daemon);
}

static void stop_collector(struct daemon *daemon)
{
	if (!daemon->parts.collector)
		return;
	daemon->stopping_collectors++;
	collector_stop(daemon->parts.collector);
	daemon->parts.collector = NULL;
}

static void configure_collector(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;
	const struct broker *broker = parts->config->collect;

	allocator_tune(broker || config_takes_otlp(parts->config));
	if (parts->collector && broker_equal(collector_client(parts->collector)->broker, broker)) {
		nats_client_reload(collector_client(parts->collector));
		return;
	}
	stop_collector(daemon);
	if (!broker)
		return;
	parts->collector = collector_start(&parts->loop, &parts->intake, parts->config,
					   on_collector_closed, daemon);
	log_info("listening on %s", broker->shown);
}

static void close_sources(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;

	daemon->phase = DAEMON_FINISHING;
	reloader_close(&daemon->reloader);
	recent_stop_waiting(&daemon->recent);
	listeners_close(&parts->listeners, false);
	connections_cut_off(&parts->connections);
	otlp_receiver_cut_off(&parts->otlp);
	tail_close(&parts->tail);
	if (parts->collector)
		collector_pause(parts->collector);
}

static void close_all(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;

	daemon->phase = DAEMON_CLOSED;
	flushes_answer(&daemon->flushes, &parts->scheduler, "the daemon stopped first");
	recent_close(&daemon->recent);
	control_server_close(&parts->control);
	metrics_close(&parts->metrics);
	memory_gauge_close(&parts->memory);
	service_close(&parts->service);
	connections_close(&parts->connections);
	otlp_receiver_close(&parts->otlp);
	scheduler_close(&parts->scheduler);
	intake_close(&parts->intake);
	uv_close((uv_handle_t *)&daemon->drain_timer, NULL);
	uv_close((uv_handle_t *)&daemon->watch_timer, NULL);
	/* Closing the handles would let a late signal kill a daemon that has done its job. */
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
		uv_unref((uv_handle_t *)&daemon->signals[i]);
}

/* Takes the next step of a stop, if the previous step is done. */
static void continue_stopping(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;
	const struct spooler *spooler = &parts->intake.spooler;

	if (spooler_is_busy(spooler) || !scheduler_conclude(&parts->scheduler))
		return;
	output_set_stop(&parts->scheduler.outputs);
	stop_collector(daemon);
	if (daemon->outputs.stopping_count || daemon->stopping_collectors ||
	    daemon->waiting_statuses)
		return;
	if (spooler->error)
		log_error(
			"stopping with events that could not be put safely in the spool; those that had no receipt may be lost");
	if (scheduler_has_failures(&parts->scheduler))
		log_error("stopping with unfinished segments in %s; the next start writes them",
			  parts->config->state_dir);
	daemon->failed = spooler->error || scheduler_has_failures(&parts->scheduler);
	close_all(daemon);
}

static void on_watch(uv_timer_t *timer)
{
	check_progress(DAEMON_OF(timer, watch_timer));
}

static void check_progress(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;
	const struct spooler *spooler = &parts->intake.spooler;
	bool is_hung = spooler_waiting_ms(spooler) >= SCHEDULER_PATIENCE_MS;

	if (daemon->phase == DAEMON_CLOSED)
		return;
	flushes_answer(&daemon->flushes, &parts->scheduler,
		       spooler->error || is_hung
			       ? "the spool cannot be written; 'traced status' says why"
			       : NULL);
	recent_answer(&daemon->recent);
	reloader_check_progress(&daemon->reloader);
	if (daemon->phase == DAEMON_FINISHING || !list_is_empty(&daemon->flushes))
		uv_timer_start(&daemon->watch_timer, on_watch, WATCH_MS, 0);
	if (daemon->phase == DAEMON_FINISHING && is_hung) {
		log_error(
			"stopping while the disk of %s hangs; events that had no receipt may be lost",
			parts->config->state_dir);
		daemon->failed = daemon->is_hung = true;
		uv_stop(&parts->loop);
	} else if (daemon->phase == DAEMON_FINISHING) {
		continue_stopping(daemon);
	}
}

static void on_intake_progress(struct intake *intake)
{
	struct daemon *daemon = DAEMON_OF(intake, parts.intake);

	if (intake->spooler.has_lost_blocks && daemon->phase == DAEMON_RUNNING) {
		log_error(
			"the disk has lost part of the spool that was not yet synced; stopping, so that the next start goes on from what is left");
		begin_stopping(daemon);
	}
	/* A segment counts as closed only once the next one's first block is synced, because that
	 * block holds the source offsets. */
	if (intake->spooler.synced.block_count)
		scheduler_spool_synced(&daemon->parts.scheduler, intake->spooler.synced.segment,
				       intake->spooler.synced.offset);
	check_progress(daemon);
}

static void on_file(struct output_context *outputs, const char *path)
{
	flushes_note_file(&DAEMON_OF(outputs, outputs)->flushes, path);
}

static void on_queued(struct output_context *outputs)
{
	flushes_note_queued(&DAEMON_OF(outputs, outputs)->flushes);
}

static void on_output_due(struct output_context *outputs)
{
	scheduler_wake(&DAEMON_OF(outputs, outputs)->parts.scheduler);
}

static void on_output_stopped(struct output_context *outputs)
{
	check_progress(DAEMON_OF(outputs, outputs));
}

static void on_segment_too_large(struct scheduler *scheduler, uint64_t segment_bytes)
{
	intake_shrink_segments(&DAEMON_OF(scheduler, parts.scheduler)->parts.intake, segment_bytes);
}

static void on_match_expected(struct scheduler *scheduler, int64_t at_ns)
{
	intake_expect_match(&DAEMON_OF(scheduler, parts.scheduler)->parts.intake, at_ns);
}

static void on_scheduler_progress(struct scheduler *scheduler, uint64_t freed_bytes)
{
	struct daemon *daemon = DAEMON_OF(scheduler, parts.scheduler);
	struct intake *intake = &daemon->parts.intake;

	/* Release everything once all segments are done: the size of a deleted one is unknown. */
	intake_release(intake,
		       scheduler->first_saved >= intake->segment ? UINT64_MAX : freed_bytes);
	intake->has_live_outputs = scheduler_has_live_outputs(scheduler);
	service_notify(&daemon->parts.service, "");
	check_progress(daemon);
}

/* Only a stop waits for senders to fall silent. A requested rotation waits just for tailed files
 * and new connections, since senders can ask for receipts. */
static bool is_drained(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;
	uint64_t activity = 1 + parts->connections.bytes_read + parts->connections.accepted +
			    parts->otlp.accepted;
	bool quiet = activity == daemon->drain_activity &&
		     !otlp_receiver_has_backlog(&parts->otlp) &&
		     list_is_empty(&parts->intake.waiting_for_room) &&
		     !(parts->collector && collector_has_backlog(parts->collector));

	daemon->drain_activity = activity;
	return !listeners_have_backlog(&parts->listeners) && !tail_has_backlog(&parts->tail) &&
	       (quiet || daemon->phase == DAEMON_RUNNING);
}

static void on_drain_tick(uv_timer_t *timer)
{
	struct daemon *daemon = DAEMON_OF(timer, drain_timer);
	struct intake *intake = &daemon->parts.intake;

	if (!is_drained(daemon) && uv_now(timer->loop) < daemon->drain_deadline_ms)
		return;
	uv_timer_stop(timer);
	if (daemon->phase == DAEMON_DRAINING)
		close_sources(daemon);
	intake_rotate(intake);
	if (daemon->phase == DAEMON_FINISHING && intake->source_offsets.changed_count)
		intake_save_offsets(intake);
	flushes_note_rotation(&daemon->flushes, intake->segment);
	scheduler_retry_now(&daemon->parts.scheduler);
	check_progress(daemon);
}

/* Closes the segment once the sources have no unread input. With `promptly` that is checked now,
 * and otherwise at the next tick. */
static void rotate(struct daemon *daemon, bool promptly)
{
	tail_catch_up(&daemon->parts.tail);
	if (!uv_is_active((uv_handle_t *)&daemon->drain_timer)) {
		daemon->drain_deadline_ms = uv_now(&daemon->parts.loop) + DRAIN_MAX_MS;
		uv_timer_start(&daemon->drain_timer, on_drain_tick, DRAIN_QUIET_MS, DRAIN_QUIET_MS);
	}
	if (promptly)
		on_drain_tick(&daemon->drain_timer);
}

static void begin_stopping(struct daemon *daemon)
{
	daemon->phase = DAEMON_DRAINING;
	daemon->drain_activity = 0;
	service_notify(&daemon->parts.service, "STOPPING=1\n");
	reloader_refuse(&daemon->reloader);
	/* Whoever connects to a socket of systemd's from now on waits for the next process. */
	listeners_close(&daemon->parts.listeners, true);
	rotate(daemon, true);
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct daemon *daemon = handle->data;

	if (daemon->phase != DAEMON_RUNNING)
		return;
	if (number == SIGUSR1)
		rotate(daemon, true);
	else if (number == SIGHUP)
		reloader_ask(&daemon->reloader, NULL);
	else
		begin_stopping(daemon);
}

static void reply_with_status(struct memory_gauge *memory, void *client)
{
	struct daemon *daemon = DAEMON_OF(memory, parts.memory);

	daemon->waiting_statuses--;
	control_reply(client, status_of(&daemon->parts));
	check_progress(daemon);
}

static void on_request(struct control_server *server, struct control_client *client,
		       struct json_object *request)
{
	struct daemon *daemon = DAEMON_OF(server, parts.control);
	struct str command = str_of(json_text_at(request, "command"));

	if (str_is(command, "status")) {
		daemon->waiting_statuses++;
		memory_gauge_read(&daemon->parts.memory, reply_with_status, client);
	} else if (str_is(command, STORE_SEGMENT) || str_is(command, STORE_CHECKPOINT)) {
		recent_open_file(&daemon->recent, client, json_count_at(request, "number"),
				 str_is(command, STORE_SEGMENT) ? STORE_SEGMENT : STORE_CHECKPOINT);
	} else if (str_is(command, STORE_FRAMES)) {
		recent_open_file(&daemon->recent, client, 0, STORE_FRAMES);
	} else if (daemon->phase != DAEMON_RUNNING) {
		control_reply_error(client, "the daemon is stopping");
	} else if (str_is(command, "flush")) {
		flushes_add(&daemon->flushes, client);
		/* Wait a tick, to read what was sent just before the flush. */
		rotate(daemon, false);
	} else if (str_is(command, "recent")) {
		recent_ask(&daemon->recent, client);
	} else if (str_is(command, "reload")) {
		reloader_ask(&daemon->reloader, client);
	} else {
		control_reply_error(
			client,
			"the daemon does not know this command; restart it if traced was upgraded");
	}
}

static struct json_object *get_status(struct metrics *metrics)
{
	return status_of(CONTAINER_OF(metrics, struct parts, metrics));
}

/* Events that have arrived are written by the old rules, so a reload starts a new segment. */
static void apply_config(struct reloader *reloader, struct config *config)
{
	struct daemon *daemon = DAEMON_OF(reloader, reloader);
	struct parts *parts = &daemon->parts;
	struct config *old = parts->config;

	parts->config = config;
	intake_configure(&parts->intake, config);
	connections_configure(&parts->connections);
	otlp_receiver_configure(&parts->otlp);
	scheduler_configure(&parts->scheduler, config, parts->intake.segment);
	tail_configure(&parts->tail);
	configure_collector(daemon);
	memory_gauge_set_periodic(&parts->memory, config->metrics.address.len);
	listeners_announce(&parts->listeners);
	config_release(old);
	parts->reloads++;
}

/* Creates and locks the directories. The outputs come first: the state may lie in one. */
static int open_storage(struct daemon *daemon, struct error *error)
{
	struct parts *parts = &daemon->parts;
	uint64_t last_used = 0;

	daemon->outputs = (struct output_context){ .loop = &parts->loop,
						   .totals = &parts->totals,
						   .on_file = on_file,
						   .on_queued = on_queued,
						   .on_due = on_output_due,
						   .on_stopped = on_output_stopped };

	int err = output_set_open(&parts->scheduler.outputs, &daemon->outputs, parts->config,
				  &last_used, error);

	return err ? err : state_open(&daemon->state, parts->config->state_dir, last_used, error);
}

static void init_storage(struct parts *parts, struct state *state)
{
	struct scheduler *scheduler = &parts->scheduler;

	request_table_init(&parts->requests.table);
	parts->intake = (struct intake){ .config = parts->config,
					 .arrival_counter.requests = &parts->requests,
					 .totals = &parts->totals,
					 .on_progress = on_intake_progress,
					 .source_offsets = state->source_offsets,
					 .segment = state->open_segment,
					 .segment_bytes = state->open_segment_bytes };
	intake_init(&parts->intake, &parts->loop, &state->dir, state->last);
	scheduler->state_dir = &state->dir;
	scheduler->requests = &parts->requests;
	scheduler->steps = &parts->intake.steps;
	scheduler->last_span_segment = &parts->intake.last_span_segment;
	scheduler->boot_shift_ns = &parts->intake.boot_shift_ns;
	scheduler->first_own_segment = state->open_segment;
	scheduler->on_too_large = on_segment_too_large;
	scheduler->on_match_expected = on_match_expected;
	scheduler->on_progress = on_scheduler_progress;
	scheduler_init(scheduler, state->first_segment);
	parts->intake.closed_bytes = store_bytes(state->dir.path, STORE_SEGMENT,
						 scheduler->first_saved, state->open_segment);
}

static void on_connection(struct listeners *listeners, int fd, const struct peer *peer,
			  const struct listen_config *config)
{
	struct parts *parts = CONTAINER_OF(listeners, struct parts, listeners);

	if (config->is_otlp)
		otlp_receiver_add(&parts->otlp, fd, peer, config);
	else
		connections_add(&parts->connections, fd, peer, config);
}

static void init_parts(struct daemon *daemon)
{
	static const int numbers[COUNT_OF(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };
	struct parts *parts = &daemon->parts;
	uv_loop_t *loop = &parts->loop;

	init_storage(parts, &daemon->state);
	connections_init(&parts->connections, &parts->intake, loop);
	otlp_receiver_init(&parts->otlp, &parts->intake, loop);
	listeners_init(&parts->listeners, loop, on_connection);
	tail_init(&parts->tail, loop, &parts->intake);
	control_server_init(&parts->control, loop, on_request);
	parts->metrics = (struct metrics){ .loop = loop,
					   .get_status = get_status,
					   .requests = &parts->requests.table };
	memory_gauge_init(&parts->memory, loop);
	service_init(&parts->service, loop, announce_totals);
	reloader_init(&daemon->reloader);
	recent_init(&daemon->recent, parts);
	list_init(&daemon->flushes);
	uv_timer_init(loop, &daemon->drain_timer);
	uv_timer_init(loop, &daemon->watch_timer);
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
		uv_signal_init(loop, &daemon->signals[i]);
		uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
		daemon->signals[i].data = daemon;
	}
}

static int open_sockets(struct parts *parts, struct error *error)
{
	struct sockets_change change = sockets_snapshot(parts);
	int err = sockets_prepare(&change, parts->config, error);

	sockets_end(&change, !err);
	return err ? err : control_server_listen(&parts->control, parts->config, error);
}

static void start(struct daemon *daemon)
{
	struct parts *parts = &daemon->parts;
	struct error error;

	/* A worker has logged its own failure. */
	daemon->failed = !workers_have_started();
	if (!daemon->failed && (daemon->failed = open_sockets(parts, &error) < 0))
		log_error_of(&error);
	if (daemon->failed) {
		close_sources(daemon);
		close_all(daemon);
		return;
	}
	output_set_start(&parts->scheduler.outputs);
	parts->intake.has_live_outputs = scheduler_has_live_outputs(&parts->scheduler);
	if (!intake_start(&parts->intake))
		scheduler_spool_synced(&parts->scheduler, parts->intake.segment, 0);
	memory_gauge_set_periodic(&parts->memory, parts->config->metrics.address.len);
	tail_catch_up(&parts->tail);
	announce_start(parts);
	configure_collector(daemon);
	service_notify(&parts->service, "READY=1\n");
}

static void start_finishing(struct daemon *daemon)
{
	output_set_start(&daemon->parts.scheduler.outputs);
	intake_save_offsets(&daemon->parts.intake);
	close_sources(daemon);
}

static int start_log_queue(struct error *error)
{
	int err = log_queue_start();

	return err ? error_set(error, err, "cannot start a thread: %s; " THREAD_LIMIT_HINT,
			       strerror(-err))
		   : 0;
}

static int run(struct config *config, void (*begin)(struct daemon *daemon),
	       config_loader *load_config, const void *load_context)
{
	/* Static, since its signal handles stay open, and a hung worker may use it, until the
	 * process ends. */
	static struct daemon daemon;
	struct parts *parts = &daemon.parts;
	struct error error;

	signal(SIGPIPE, SIG_IGN);
	parts->config = config;
	parts->started_ns = clock_ns(CLOCK_BOOTTIME);
	daemon.reloader = (struct reloader){ .parts = parts,
					     .load_config = load_config,
					     .load_context = load_context,
					     .apply = apply_config };
	uv_loop_init(&parts->loop);
	if (open_storage(&daemon, &error) < 0 || service_load(&error) < 0 ||
	    start_log_queue(&error) < 0) {
		log_error_of(&error);
		return EXIT_FAILURE;
	}
	init_parts(&daemon);
	begin(&daemon);
	uv_run(&parts->loop, UV_RUN_DEFAULT);
	if (!daemon.is_hung)
		spool_link_settle(daemon.reloader.spool_link, parts->config->state_dir);
	totals_log_reasons(&parts->totals);
	if (totals_sum(&parts->totals).received)
		totals_log_sum(&parts->totals);
	log_queue_stop();
	return daemon.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int daemon_run(struct config *config, config_loader *load_config, const void *load_context)
{
	return run(config, start, load_config, load_context);
}

int daemon_finish(struct config *config)
{
	config_clear_listens(config);
	return run(config, start_finishing, NULL, NULL);
}
