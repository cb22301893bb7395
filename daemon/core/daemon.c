#include "daemon/core/daemon.h"

#include <signal.h>
#include <stdio.h>

#include "daemon/base/clock.h"
#include "daemon/base/log_queue.h"
#include "daemon/base/thread.h"
#include "daemon/base/worker.h"
#include "daemon/core/flushes.h"
#include "daemon/core/left_spool.h"
#include "daemon/core/recent.h"
#include "daemon/core/requests.h"
#include "daemon/core/state.h"
#include "daemon/core/status.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* On a stop, reading goes on until senders fall silent, so that what they have sent is kept. */
#define DRAIN_QUIET_MS 10
#define DRAIN_MAX_MS 2000

static void begin_stopping(struct daemon *daemon);

static void close_sources(struct daemon *daemon)
{
	daemon->phase = DAEMON_FINISHING;
	listeners_close(&daemon->listeners, false);
	connections_cut_off(&daemon->connections);
	tail_close(&daemon->tail);
	if (daemon->fleet.collector)
		collector_pause(daemon->fleet.collector);
}

static void close_all(struct daemon *daemon)
{
	daemon->phase = DAEMON_CLOSED;
	flushes_answer(daemon);
	recent_answer(daemon);
	control_server_close(&daemon->control);
	metrics_close(&daemon->metrics);
	service_close(&daemon->service);
	connections_close(&daemon->connections);
	finisher_close(&daemon->finisher);
	intake_close(&daemon->intake);
	uv_close((uv_handle_t *)&daemon->drain_timer, NULL);
	/* Closing the handles would let a late signal kill a daemon that has done its job. */
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
		uv_unref((uv_handle_t *)&daemon->signals[i]);
}

static void see_progress(struct daemon *daemon)
{
	const struct spooler *spooler = &daemon->intake.spooler;

	flushes_answer(daemon);
	recent_answer(daemon);
	if (daemon->phase != DAEMON_FINISHING || spooler_is_busy(spooler) || daemon->finisher.job ||
	    !finisher_conclude(&daemon->finisher) || !fleet_stop(&daemon->fleet))
		return;
	if (spooler->error)
		log_error(
			"stopping with events that could not be put safely in the spool; those that had no receipt may be lost");
	if (finisher_has_failures(&daemon->finisher))
		log_error("stopping with unfinished segments in %s; the next start writes them",
			  daemon->config->state_dir);
	daemon->failed = spooler->error || finisher_has_failures(&daemon->finisher);
	close_all(daemon);
}

static void describe(struct service *service, struct buffer *out)
{
	struct daemon *daemon = CONTAINER_OF(service, struct daemon, service);
	struct counts total = totals_sum(&daemon->totals);

	buffer_format(
		out,
		"%s%s events received, %s written, %s rejected; %zu connections, %zu tailed files",
		daemon->intake.spooler.error || finisher_has_failures(&daemon->finisher)
			? "Cannot write: see 'traced status'. "
			: "",
		format_count(total.received).text, format_count(total.written).text,
		format_count(counts_of_class(&total, CLASS_REJECTED)).text,
		daemon->connections.count, daemon->tail.count);
}

static void on_intake_progress(struct intake *intake)
{
	struct daemon *daemon = CONTAINER_OF(intake, struct daemon, intake);

	if (intake->spooler.has_lost_blocks && daemon->phase == DAEMON_RUNNING) {
		log_error(
			"the disk has lost part of the spool that was not yet synced; stopping, so that the next start goes on from what is left");
		begin_stopping(daemon);
	}
	/* Not before the next segment's first block is safe: that has the source offsets. */
	if (intake->spooler.synced.block_count)
		finisher_segments_closed(&daemon->finisher, intake->spooler.synced.segment);
	see_progress(daemon);
}

static void on_fleet_stopped(struct fleet *fleet)
{
	see_progress(CONTAINER_OF(fleet, struct daemon, fleet));
}

static void on_outbox_written(struct finisher *finisher)
{
	struct daemon *daemon = CONTAINER_OF(finisher, struct daemon, finisher);

	flushes_see_forwarding(daemon);
	if (daemon->fleet.forwarder)
		forwarder_wake(daemon->fleet.forwarder);
}

static void on_file_written(struct finisher *finisher, const char *path)
{
	log_info("wrote %s", path);
	flushes_add_file(CONTAINER_OF(finisher, struct daemon, finisher), path);
}

static void on_segment_too_large(struct finisher *finisher, uint64_t segment_bytes)
{
	intake_shrink_segments(&CONTAINER_OF(finisher, struct daemon, finisher)->intake,
			       segment_bytes);
}

static void on_finisher_progress(struct finisher *finisher, uint64_t freed_bytes)
{
	struct daemon *daemon = CONTAINER_OF(finisher, struct daemon, finisher);

	/* Segments that someone deleted cannot say how large they were. */
	intake_release(&daemon->intake, finisher_first_needed(finisher) >= daemon->intake.segment
						? UINT64_MAX
						: freed_bytes);
	service_notify(&daemon->service, "");
	see_progress(daemon);
}

/* A rotation that was asked for waits only for tailed files: senders have their receipts. */
static bool is_drained(struct daemon *daemon)
{
	uint64_t activity = 1 + daemon->connections.bytes_read + daemon->connections.accepted;
	bool quiet = activity == daemon->drain_activity &&
		     list_is_empty(&daemon->intake.waiting_for_room) &&
		     !(daemon->fleet.collector && collector_has_backlog(daemon->fleet.collector));

	daemon->drain_activity = activity;
	return !daemon->tail.has_backlog && (quiet || daemon->phase == DAEMON_RUNNING);
}

static void on_drain_tick(uv_timer_t *timer)
{
	struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);

	if (!is_drained(daemon) && uv_now(&daemon->loop) < daemon->drain_deadline_ms)
		return;
	uv_timer_stop(timer);
	if (daemon->phase == DAEMON_DRAINING)
		close_sources(daemon);
	intake_rotate(&daemon->intake);
	if (daemon->phase == DAEMON_FINISHING && daemon->intake.source_offsets.changed_count)
		intake_save_offsets(&daemon->intake);
	flushes_see_rotation(daemon);
	finisher_retry_now(&daemon->finisher);
	see_progress(daemon);
}

void daemon_rotate(struct daemon *daemon, bool promptly)
{
	tail_catch_up(&daemon->tail);
	if (!uv_is_active((uv_handle_t *)&daemon->drain_timer)) {
		daemon->drain_deadline_ms = uv_now(&daemon->loop) + DRAIN_MAX_MS;
		uv_timer_start(&daemon->drain_timer, on_drain_tick, DRAIN_QUIET_MS, DRAIN_QUIET_MS);
	}
	if (promptly)
		on_drain_tick(&daemon->drain_timer);
}

static void begin_stopping(struct daemon *daemon)
{
	daemon->phase = DAEMON_DRAINING;
	daemon->drain_activity = 0;
	service_notify(&daemon->service, "STOPPING=1\n");
	/* Whoever connects to a socket of systemd's from now on waits for the next process. */
	listeners_close(&daemon->listeners, true);
	daemon_rotate(daemon, true);
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct daemon *daemon = handle->data;

	if (daemon->phase != DAEMON_RUNNING)
		return;
	if (number == SIGUSR1)
		daemon_rotate(daemon, true);
	else if (number == SIGHUP)
		free(daemon_reload(daemon));
	else
		begin_stopping(daemon);
}

static void greet(const struct daemon *daemon)
{
	const struct config *config = daemon->config;
	const struct address *own = listeners_default_address(&daemon->listeners);
	char program[PATH_MAX];
	size_t len = sizeof(program);

	for (size_t i = 0; i < config->output_count; i++)
		log_info("%s to %s, every %s and on exit",
			 config->outputs[i].forward        ? "forwarding"
			 : config->outputs[i].trigger.when ? "writing incidents"
							   : "writing",
			 config->outputs[i].dir, format_duration(config->rotate_every_ns).text);
	for (size_t i = 0; i < config->tail_count; i++)
		log_info("tailing %s", config->tails[i].pattern);
	listeners_announce(&daemon->listeners);
	if (!own || uv_exepath(program, &len) < 0)
		return;

	char *hint = must_format(
		"Send an event from another terminal:\n  echo '{\"name\":\"hello\",\"dur\":1500}' | '%s' send --to '%s'\n",
		program, address_text(own).text);

	log_queue_write(str_of(hint));
	free(hint);
}

static struct json_object *get_status(struct metrics *metrics)
{
	return status_of(CONTAINER_OF(metrics, struct daemon, metrics));
}

static void init_parts(struct daemon *daemon, struct state *state)
{
	static const int numbers[COUNT_OF(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };

	daemon->intake = (struct intake){ .config = daemon->config,
					  .totals = &daemon->totals,
					  .on_progress = on_intake_progress,
					  .source_offsets = state->source_offsets,
					  .segment = state->open_segment,
					  .segment_bytes = state->open_segment_bytes };
	daemon->finisher = (struct finisher){ .totals = &daemon->totals,
					      .first_own_segment = state->open_segment,
					      .on_progress = on_finisher_progress,
					      .on_written = on_file_written,
					      .on_too_large = on_segment_too_large,
					      .steps = &daemon->intake.steps,
					      .boot_shift_ns = &daemon->intake.boot_shift_ns,
					      .memory.state_dir = &state->dir,
					      .on_outbox_written = on_outbox_written };
	daemon->fleet = (struct fleet){ .loop = &daemon->loop,
					.intake = &daemon->intake,
					.on_stopped = on_fleet_stopped };
	daemon->metrics = (struct metrics){ .loop = &daemon->loop, .get_status = get_status };
	intake_init(&daemon->intake, &daemon->loop, &state->dir, state->last);
	finisher_init(&daemon->finisher, &daemon->loop, daemon->config, state->first_segment,
		      state->output_locks);
	daemon->intake.closed_bytes =
		store_bytes(daemon->config->state_dir, STORE_SEGMENT,
			    finisher_first_needed(&daemon->finisher), state->open_segment);
	connections_init(&daemon->connections, &daemon->intake, &daemon->loop);
	listeners_init(&daemon->listeners, &daemon->loop, &daemon->connections);
	tail_init(&daemon->tail, &daemon->loop, &daemon->intake);
	control_server_init(&daemon->control, &daemon->loop, requests_dispatch);
	service_init(&daemon->service, &daemon->loop, describe);
	list_init(&daemon->flushes);
	list_init(&daemon->recent_requests);
	uv_timer_init(&daemon->loop, &daemon->drain_timer);
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
		uv_signal_init(&daemon->loop, &daemon->signals[i]);
		uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
		daemon->signals[i].data = daemon;
	}
}

static void fail_to_start(struct daemon *daemon)
{
	daemon->failed = true;
	close_sources(daemon);
	close_all(daemon);
}

static void start(struct daemon *daemon)
{
	if (!workers_have_started()) {
		fail_to_start(daemon);
		return;
	}

	struct error error;

	if (daemon_open_sockets(daemon, daemon->config, &error) < 0 ||
	    control_server_listen(&daemon->control, daemon->config, &error) < 0) {
		log_error("%s", error.text);
		fail_to_start(daemon);
		return;
	}
	if (!intake_start(&daemon->intake))
		finisher_segments_closed(&daemon->finisher, daemon->intake.segment);
	tail_catch_up(&daemon->tail);
	greet(daemon);
	fleet_configure(&daemon->fleet, daemon->config);
	service_notify(&daemon->service, "READY=1\n");
}

static void start_finishing(struct daemon *daemon)
{
	intake_save_offsets(&daemon->intake);
	fleet_configure(&daemon->fleet, daemon->config);
	close_sources(daemon);
}

static bool start_log_queue(void)
{
	int err = log_queue_start();

	if (err)
		log_error("cannot start a thread: %s; " THREAD_LIMIT_HINT, strerror(-err));
	return !err;
}

static bool load_service(void)
{
	struct error error;
	int err = service_load(&error);

	if (err)
		log_error("%s", error.text);
	return !err;
}

static bool run(struct config *config, void (*begin)(struct daemon *daemon),
		config_loader *load_config, const void *load_context)
{
	/* Static, since its signal handles stay open until the process ends. */
	static struct daemon daemon;
	struct state state;

	signal(SIGPIPE, SIG_IGN);
	daemon = (struct daemon){ .config = config,
				  .load_config = load_config,
				  .load_context = load_context,
				  .started_ns = clock_ns(CLOCK_BOOTTIME) };
	daemon.failed = state_open(&state, config) < 0 || !load_service() || !start_log_queue();
	if (!daemon.failed) {
		uv_loop_init(&daemon.loop);
		init_parts(&daemon, &state);
		begin(&daemon);
		uv_run(&daemon.loop, UV_RUN_DEFAULT);
	}
	left_spool_settle_note(daemon.spool_note, daemon.config->state_dir);
	totals_log_reasons(&daemon.totals);
	if (totals_sum(&daemon.totals).received)
		totals_log_sum(&daemon.totals);
	totals_free(&daemon.totals);
	config_release(daemon.config);
	state_close(&state);
	log_queue_stop();
	return !daemon.failed;
}

bool daemon_run(struct config *config, config_loader *load_config, const void *load_context)
{
	return run(config, start, load_config, load_context);
}

bool daemon_finish(struct config *config)
{
	config_clear_listens(config);
	return run(config, start_finishing, NULL, NULL);
}
