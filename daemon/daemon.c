#include "daemon/daemon.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/outputs/finisher.h"
#include "daemon/sources/listener.h"
#include "daemon/sources/listening.h"
#include "daemon/sources/tail.h"
#include "daemon/state.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/spool/store.h"

/* On a stop, reading goes on until senders fall silent, so that what they have sent is kept. */
#define DRAIN_QUIET_MS 10
#define DRAIN_MAX_MS 2000
#define MAX_DEFAULT_INSTANCES 100

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };

struct daemon {
	uv_loop_t loop;
	const struct config *config;
	struct ledger ledger;
	struct intake intake;
	struct finisher finisher;
	struct connections connections;
	struct tail tail;
	struct listener **listeners;
	size_t listener_count;
	uv_signal_t signals[COUNT_OF(handled_signals)];

	enum {
		RUNNING,
		DRAINING,
		FINISHING,
		CLOSED
	} phase;
	uv_timer_t drain_timer; /* runs until the sources have given what they hold */
	uint64_t drain_deadline_ms, drain_activity;
	bool failed;
};

static void close_listeners(struct daemon *daemon)
{
	while (daemon->listener_count)
		listener_close(daemon->listeners[--daemon->listener_count]);
}

static void close_sources(struct daemon *daemon)
{
	daemon->phase = FINISHING;
	close_listeners(daemon);
	connections_cut_off(&daemon->connections);
	tail_close(&daemon->tail);
}

static void close_all(struct daemon *daemon)
{
	daemon->phase = CLOSED;
	connections_close(&daemon->connections);
	finisher_close(&daemon->finisher);
	intake_close(&daemon->intake);
	uv_close((uv_handle_t *)&daemon->drain_timer, NULL);
	/* Closing the handles would let a late signal kill a daemon that has done its job. */
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
		uv_unref((uv_handle_t *)&daemon->signals[i]);
}

static void close_if_finished(struct daemon *daemon)
{
	const struct spooler *spooler = &daemon->intake.spooler;

	if (daemon->phase != FINISHING || spooler->writing || daemon->finisher.job)
		return;
	if (spooler->error)
		log_error(
			"stopping with events that could not be written to the spool; they are lost");
	if (finisher_has_failures(&daemon->finisher))
		log_error("stopping with unfinished segments in %s; the next start writes them",
			  daemon->config->state_dir);
	daemon->failed = spooler->error || finisher_has_failures(&daemon->finisher);
	close_all(daemon);
}

static void on_intake_progress(struct intake *intake)
{
	struct daemon *daemon = CONTAINER_OF(intake, struct daemon, intake);

	finisher_segments_closed(&daemon->finisher, intake->spooler.written_segment);
	close_if_finished(daemon);
}

static void on_finisher_progress(struct finisher *finisher, uint64_t freed_bytes)
{
	struct daemon *daemon = CONTAINER_OF(finisher, struct daemon, finisher);

	intake_release(&daemon->intake, freed_bytes);
	close_if_finished(daemon);
}

static void stop(struct daemon *daemon)
{
	close_sources(daemon);
	intake_rotate(&daemon->intake);
	if (daemon->intake.marks.changed_count)
		intake_checkpoint(&daemon->intake);
	finisher_retry_now(&daemon->finisher);
	close_if_finished(daemon);
}

/* A rotation that was asked for waits only for tailed files: senders have their receipts. */
static bool is_drained(struct daemon *daemon)
{
	uint64_t activity = 1 + daemon->connections.bytes_read + daemon->connections.accepted;
	bool quiet = activity == daemon->drain_activity &&
		     list_is_empty(&daemon->intake.waiting_for_room);

	daemon->drain_activity = activity;
	return !daemon->tail.has_backlog && (quiet || daemon->phase == RUNNING);
}

static void on_drain_tick(uv_timer_t *timer)
{
	struct daemon *daemon = CONTAINER_OF(timer, struct daemon, drain_timer);

	if (!is_drained(daemon) && uv_now(&daemon->loop) < daemon->drain_deadline_ms)
		return;
	uv_timer_stop(timer);
	if (daemon->phase == DRAINING)
		stop(daemon);
	else
		intake_rotate(&daemon->intake);
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct daemon *daemon = handle->data;

	if (daemon->phase != RUNNING)
		return;
	if (number != SIGUSR1)
		daemon->phase = DRAINING;
	daemon->drain_deadline_ms = uv_now(&daemon->loop) + DRAIN_MAX_MS;
	daemon->drain_activity = 0;
	tail_catch_up(&daemon->tail);
	uv_timer_start(&daemon->drain_timer, on_drain_tick, DRAIN_QUIET_MS, DRAIN_QUIET_MS);
	on_drain_tick(&daemon->drain_timer);
}

static void add_listener(struct daemon *daemon, int fd, const struct address *address,
			 const struct listen_config *config)
{
	daemon->listeners[daemon->listener_count++] =
		listener_new(&daemon->loop, fd, address, config, &daemon->connections);
}

/* A second daemon of one user takes the next name. */
static bool listen_by_default(struct daemon *daemon)
{
	static const struct listen_config defaults;
	struct address address;
	int fd = -EADDRINUSE;

	for (unsigned instance = 1; fd == -EADDRINUSE && instance <= MAX_DEFAULT_INSTANCES;
	     instance++) {
		char *problem = listening_default_address("events", instance, &address);

		if (problem) {
			log_error("%s", problem);
			free(problem);
			return false;
		}
		fd = listening_open(&address);
	}
	if (fd < 0)
		listening_log_failure(&address, fd);
	else
		add_listener(daemon, fd, &address, &defaults);
	return fd >= 0;
}

static bool open_listeners(struct daemon *daemon)
{
	const struct config *config = daemon->config;

	daemon->listeners = must_alloc((config->listen_count + 1) * sizeof(struct listener *));
	for (size_t i = 0; i < config->listen_count; i++) {
		struct address address = config->listens[i].address;
		int fd = listening_open(&address);

		if (fd < 0) {
			listening_log_failure(&address, fd);
			return false;
		}
		add_listener(daemon, fd, &address, &config->listens[i]);
	}
	return config->listen_count || config->listens_nowhere || listen_by_default(daemon);
}

static void greet(const struct daemon *daemon)
{
	const struct config *config = daemon->config;
	char program[PATH_MAX];
	size_t len = sizeof(program);

	for (size_t i = 0; i < config->output_count; i++)
		log_info("writing to %s, every %s and on exit", config->outputs[i].dir,
			 format_duration(config->rotate_every_ns).text);
	for (size_t i = 0; i < config->tail_count; i++)
		log_info("tailing %s", config->tails[i].pattern);
	for (size_t i = 0; i < daemon->listener_count; i++)
		log_info("listening on %s", address_text(&daemon->listeners[i]->address).text);
	if (daemon->listener_count > config->listen_count && uv_exepath(program, &len) == 0)
		fprintf(stderr,
			"Send an event from another terminal:\n  echo '{\"name\":\"hello\",\"dur\":1500}' | '%s' send --to '%s'\n",
			program, address_text(&daemon->listeners[0]->address).text);
}

static void start(struct daemon *daemon, const struct state *state)
{
	daemon->intake = (struct intake){ .config = daemon->config,
					  .ledger = &daemon->ledger,
					  .on_progress = on_intake_progress,
					  .marks = state->marks,
					  .segment = state->open_segment,
					  .segment_bytes = state->open_segment_bytes };
	daemon->finisher = (struct finisher){ .config = daemon->config,
					      .ledger = &daemon->ledger,
					      .first_own_segment = state->open_segment,
					      .on_progress = on_finisher_progress };
	intake_init(&daemon->intake, &daemon->loop);
	finisher_init(&daemon->finisher, &daemon->loop, state->first_segment);
	daemon->intake.closed_bytes =
		store_segment_bytes(daemon->config->state_dir,
				    finisher_first_needed(&daemon->finisher), state->open_segment);
	connections_init(&daemon->connections, &daemon->intake);
	tail_init(&daemon->tail, &daemon->loop, &daemon->intake);
	uv_timer_init(&daemon->loop, &daemon->drain_timer);
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
		uv_signal_init(&daemon->loop, &daemon->signals[i]);
		uv_signal_start(&daemon->signals[i], on_signal, handled_signals[i]);
		daemon->signals[i].data = daemon;
	}
	daemon->failed = !open_listeners(daemon);
	if (daemon->failed) {
		close_sources(daemon);
		close_all(daemon);
		return;
	}
	/* Once the open segment has the marks, those before it can be finished and removed. */
	intake_checkpoint(&daemon->intake);
	tail_catch_up(&daemon->tail);
	greet(daemon);
}

bool daemon_run(const struct config *config)
{
	/* Static, since its signal handles stay open until the process ends. */
	static struct daemon daemon;
	struct state state;

	signal(SIGPIPE, SIG_IGN);
	if (state_open(&state, config) < 0) {
		state_close(&state);
		return false;
	}
	daemon.config = config;
	uv_loop_init(&daemon.loop);
	start(&daemon, &state);
	uv_run(&daemon.loop, UV_RUN_DEFAULT);
	ledger_log_reasons(&daemon.ledger);
	if (ledger_total(&daemon.ledger).received)
		ledger_log_total(&daemon.ledger);
	ledger_free(&daemon.ledger);
	free(daemon.listeners);
	state_close(&state);
	return !daemon.failed;
}
