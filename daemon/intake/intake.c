#include "daemon/intake/intake.h"

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"
#include "lib/model/span_args.h"

/* Small enough to be copied to the spooler from the CPU's cache. */
#define BLOCK_BYTES (64 * KiB)
/* While one run is being written, reading stops short of the end of the next. */
#define SPOOL_QUEUE_BYTES (SPOOLER_BUFFER_BYTES - 2 * STREAM_CHUNK_BYTES)
#define MAX_NAME_BYTES (64 * KiB)
/* Finishing a segment keeps counts for each of its sources. */
#define MAX_UNLISTED_SOURCES 2048
/* A smaller difference between the two clocks is the time it took to read them. */
#define CLOCK_STEP_NS (5 * NS_PER_MS)
/* A smaller step is not worth a segment of its own. */
#define NOTED_STEP_NS (500 * NS_PER_MS)
#define MIN_SEGMENT_BYTES (256 * KiB)
/* The least time between two segments that have only heartbeats. */
#define MIN_MATCH_WAIT_MS 100

static bool may_have_spans(const struct catalog *catalog, struct str events)
{
	EACH_EVENT(event, events)
		if (span_context_of(event))
			return true;
	return span_keys_of(catalog).trace;
}

/* So that a live output costs nothing while senders have no spans. */
static void note_spans(struct intake *intake, struct str events)
{
	if (intake->last_span_segment < intake->segment && events.len &&
	    (!intake->has_live_outputs || may_have_spans(&intake->catalog, events)))
		intake->last_span_segment = intake->segment;
	intake->spooler.syncs_soon =
		intake->has_live_outputs && intake->last_span_segment == intake->segment;
}

static void add_block(struct intake *intake)
{
	struct buffer *events = &intake->event_buffer.events, metadata = { 0 };
	/* The room that one large block needed is kept only while the blocks stay large. */
	size_t kept_bytes = MIN(MAX(4 * events->len, MiB), 3 * MiB);

	if (intake->config->metrics.address.len)
		arrival_counter_add(&intake->arrival_counter, &intake->catalog,
				    &intake->config->rules, intake->segment, buffer_str(events));
	note_spans(intake, buffer_str(events));
	source_offsets_write(&intake->source_offsets, &metadata, !intake->segment_bytes);
	if (intake->arrivals.len)
		metadata_append(&metadata, STR(BLOCK_ARRIVALS_KEY), buffer_str(&intake->arrivals));
	block_make_head(&intake->head, &intake->chain, &intake->catalog,
			(struct block){ .arrival_ns = intake->block_arrival_ns,
					.metadata = buffer_str(&metadata),
					.events = buffer_str(events) });
	spooler_add(&intake->spooler,
		    &(struct spooled_block){ intake->segment, intake->segment_bytes,
					     buffer_str(&intake->head), buffer_str(events),
					     events->capacity > kept_bytes });
	intake->segment_bytes += intake->head.len + events->len;
	intake->segment_has_events |= events->len > 0;
	intake->block_arrival_ns = intake->reading.now_ns;
	intake->arrivals.len = intake->last_arrival.offset = 0;

	buffer_reset(&intake->head, BLOCK_BYTES);
	buffer_reset(events, kept_bytes);
	buffer_free(&metadata);
}

void intake_flush(struct intake *intake)
{
	if (intake->event_buffer.events.len)
		add_block(intake);
	uv_timer_stop(&intake->flush_timer);
	spooler_flush(&intake->spooler);
}

static void sync_all(struct intake *intake, bool may_join)
{
	if (intake->event_buffer.events.len)
		add_block(intake);
	uv_timer_stop(&intake->flush_timer);
	intake->sync_asked_count = intake->spooler.added_count;
	(may_join ? spooler_sync_joined : spooler_sync)(&intake->spooler);
}

void intake_save_offsets(struct intake *intake)
{
	add_block(intake);
	sync_all(intake, false);
}

bool intake_start(struct intake *intake)
{
	bool has_earlier = intake->spooler.written.segment;

	intake->last_span_segment = intake->segment - 1;
	add_block(intake);
	if (has_earlier)
		sync_all(intake, false);
	else
		intake_flush(intake);
	return has_earlier;
}

static void on_flush_due(uv_timer_t *timer)
{
	intake_flush(CONTAINER_OF(timer, struct intake, flush_timer));
}

static void on_rotation_due(uv_timer_t *timer)
{
	intake_rotate(CONTAINER_OF(timer, struct intake, rotate_timer));
}

static void wake_first(struct list *waiters)
{
	struct intake_waiter *waiter = CONTAINER_OF(waiters->next, struct intake_waiter, link);

	list_remove(&waiter->link);
	waiter->wake(waiter);
}

static void wake_waiters(struct intake *intake)
{
	struct list *for_disk = &intake->waiting_for_disk;

	while (!list_is_empty(for_disk) &&
	       CONTAINER_OF(for_disk->next, struct intake_waiter, link)->block_count <=
		       intake->spooler.synced.block_count)
		wake_first(for_disk);
	/* Those who come while a block that is waited for is being written share the next. */
	if (!list_is_empty(for_disk) &&
	    CONTAINER_OF(for_disk->previous, struct intake_waiter, link)->block_count >
		    intake->sync_asked_count &&
	    intake->spooler.written.block_count >= intake->sync_asked_count)
		sync_all(intake,
			 CONTAINER_OF(for_disk->previous, struct intake_waiter, link)->is_frequent);
	while (!list_is_empty(&intake->waiting_for_room) && !intake_is_full(intake))
		wake_first(&intake->waiting_for_room);
}

static void on_spooler_progress(struct spooler *spooler)
{
	struct intake *intake = CONTAINER_OF(spooler, struct intake, spooler);

	wake_waiters(intake);
	intake->on_progress(intake);
}

static void apply_config(struct intake *intake)
{
	intake->shares = config_memory_shares(intake->config);
	intake->max_segment_bytes = (uint64_t)intake->config->rotate_bytes;
	intake->has_heartbeats = heartbeats_are_needed(intake->config);
	/* What is known of them would go stale. */
	if (!intake->has_heartbeats)
		EACH_IN_LIST(processes, &intake->connected, struct connected_processes, link)
			connected_processes_free(processes);
	intake->catalog.redactor =
		rule_redactor_init(&intake->rule_redactor, &intake->config->redaction);
	intake->catalog.max_text_bytes = MAX_NAME_BYTES;
	intake->reading.max_symbol_bytes =
		MAX(intake->shares.symbols, intake->reading.symbol_bytes);
}

void intake_configure(struct intake *intake, const struct config *config)
{
	intake_rotate(intake);
	rule_redactor_free(&intake->rule_redactor);
	intake->config = config;
	apply_config(intake);
	wake_waiters(intake);
}

void intake_init(struct intake *intake, uv_loop_t *loop, struct state_dir *dir,
		 struct spool_position last)
{
	catalog_init(&intake->catalog);
	list_init(&intake->connected);
	intake->event_buffer = (struct event_buffer){ .catalog = &intake->catalog };
	intake->reading =
		(struct read_context){ .event_buffer = &intake->event_buffer, .live = true };
	apply_config(intake);
	intake->chunk = must_alloc(sizeof(*intake->chunk));
	intake->spooler.on_progress = on_spooler_progress;
	spooler_init(&intake->spooler, loop, dir, last);
	uv_timer_init(loop, &intake->flush_timer);
	uv_timer_init(loop, &intake->rotate_timer);
	uv_timer_init(loop, &intake->heartbeat_timer);
	uv_timer_init(loop, &intake->match_timer);
	list_init(&intake->waiting_for_room);
	list_init(&intake->waiting_for_disk);

	struct str steps = source_offsets_get(&intake->source_offsets, CLOCK_STEPS_KEY);

	if (steps.len == sizeof(intake->steps))
		memcpy(&intake->steps, steps.data, steps.len);
	intake_begin(intake);
}

void intake_close(struct intake *intake)
{
	uv_close((uv_handle_t *)&intake->flush_timer, NULL);
	uv_close((uv_handle_t *)&intake->rotate_timer, NULL);
	uv_close((uv_handle_t *)&intake->heartbeat_timer, NULL);
	uv_close((uv_handle_t *)&intake->match_timer, NULL);
	spooler_close(&intake->spooler);
	arrival_counter_free(&intake->arrival_counter);
	read_context_free(&intake->reading);
	rule_redactor_free(&intake->rule_redactor);
	source_offsets_free(&intake->source_offsets);
	map_free(&intake->unlisted_sources);
	buffer_free(&intake->arrivals);
	buffer_free(&intake->head);
	event_buffer_free(&intake->event_buffer);
	catalog_free(&intake->catalog);
	free(intake->chunk);
}

static void report(struct origin *origin, struct position position, const char *text)
{
	struct intake *intake = CONTAINER_OF(origin->context, struct intake, reading);

	log_limited(&intake->input_log, "%s%s: %s", origin->path ? origin->path : origin->source,
		    position_text(position).text, text);
}

void intake_adopt(struct intake *intake, struct origin *origin, const char *source)
{
	origin->context = &intake->reading;
	origin->counts = totals_row(intake->totals, str_of(source));
	origin->source = source;
	if (!totals_has_row(intake->totals, str_of(source)))
		map_set(&intake->unlisted_sources, hash_str(str_of(source), 0), 1);
	origin->report = report;
}

static void note_arrival(struct intake *intake)
{
	struct arrival arrival = { (uint32_t)intake->event_buffer.events.len,
				   intake->reading.now_ns };

	if (!arrival.offset) {
		intake->block_arrival_ns = arrival.ns;
	} else if (arrival.offset == intake->last_arrival.offset) {
		/* That read brought no event. */
		put_u64(intake->arrivals.data + intake->arrivals.len - sizeof(int64_t),
			(uint64_t)arrival.ns);
	} else if (arrival.ns / NS_PER_MS != intake->last_arrival.ns / NS_PER_MS) {
		buffer_append(&intake->arrivals, &arrival, sizeof(arrival));
	} else {
		return;
	}
	intake->last_arrival = arrival;
}

static void start_segment(struct intake *intake)
{
	totals_note_rotation(intake->totals, ++intake->segment);
	intake->closed_bytes += intake->segment_bytes;
	intake->segment_bytes = 0;
	intake->segment_has_events = false;
	intake->chain = (struct block_chain){ 0 };
	intake->block_arrival_ns = intake->reading.now_ns;
	/* Its first block is what tells everyone, a later process included, that the last is
	 * complete. */
	intake_save_offsets(intake);
}

static void end_segment(struct intake *intake)
{
	intake_flush(intake);
	uv_timer_stop(&intake->rotate_timer);
	uv_timer_stop(&intake->heartbeat_timer);
	/* Rejected input can fill the catalog without making an event. */
	catalog_reset(&intake->catalog);
	map_free(&intake->unlisted_sources);
}

/* The time since boot goes on during a suspend, which is therefore no step. */
static void note_clock_step(struct intake *intake, int64_t boot_shift_ns)
{
	int64_t step_ns = intake->boot_shift_ns ? boot_shift_ns - intake->boot_shift_ns : 0;

	intake->boot_shift_ns = boot_shift_ns;
	if (llabs(step_ns) < NOTED_STEP_NS)
		return;
	log_info("the wall clock was set %s by %s", step_ns < 0 ? "back" : "forward",
		 format_duration(llabs(step_ns)).text);
	end_segment(intake);
	clock_steps_add(&intake->steps, (struct clock_step){ intake->segment + 1, step_ns });
	source_offsets_set(&intake->source_offsets, CLOCK_STEPS_KEY, STR_OF_VALUE(intake->steps));
	start_segment(intake);
}

/* Times are whole microseconds, as the events' own mostly are. */
void intake_read_clocks(struct intake *intake)
{
	struct read_context *reading = &intake->reading;
	int64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC), now_ns = clock_ns(CLOCK_REALTIME);

	reading->now_ns = now_ns / NS_PER_US * NS_PER_US;
	/* One shift serves all streams until the clock is set. */
	if (llabs(now_ns - monotonic_ns - reading->monotonic_shift_ns) <= CLOCK_STEP_NS)
		return;

	int64_t boot_ns = clock_ns(CLOCK_BOOTTIME);

	/* Being preempted between the readings looks like a step too. */
	if (clock_ns(CLOCK_MONOTONIC) - monotonic_ns >= CLOCK_STEP_NS)
		return;
	reading->monotonic_shift_ns = (now_ns - monotonic_ns) / NS_PER_US * NS_PER_US;
	note_clock_step(intake, now_ns - boot_ns);
}

void intake_begin(struct intake *intake)
{
	intake_read_clocks(intake);
	note_arrival(intake);
}

/* Finishing a segment takes a few times its size again, so the spool leaves that free. */
static uint64_t spool_budget(const struct intake *intake)
{
	return MIN((uint64_t)intake->config->spool_bytes,
		   MAX(intake->spooler.disk_free_bytes / 4, 256 * KiB));
}

/* So that one file has the same stretch of time from all hosts, they rotate together by the wall
 * clock, and a collector halfway in between. One that is nearly there gets in step next time. */
static int64_t time_to_rotation_ns(const struct intake *intake)
{
	const struct config *config = intake->config;
	int64_t every_ns = config->rotate_every_ns;
	int64_t phase_ns = config->collect ? every_ns / 2 : 0;
	int64_t left_ns = every_ns - (intake->reading.now_ns + phase_ns) % every_ns;

	if (!config_rotates_in_step(config))
		return every_ns;
	return left_ns < every_ns / 4 ? every_ns / 2 : left_ns;
}

/* While reading is held up, a silent process may have ended its slices long ago. */
static void add_heartbeats(struct intake *intake, bool only_silent)
{
	if (list_is_empty(&intake->connected) || intake_is_full(intake))
		return;
	intake_begin(intake);
	heartbeats_append(&intake->event_buffer.events, &intake->connected, only_silent,
			  intake->reading.now_ns, uv_now(intake->heartbeat_timer.loop));
}

/* Those between rotations give an open slice its length in a window that ends there. */
static void on_heartbeat_due(uv_timer_t *timer)
{
	struct intake *intake = CONTAINER_OF(timer, struct intake, heartbeat_timer);

	add_heartbeats(intake, true);
	intake_end(intake);
}

static void close_segment(struct intake *intake)
{
	end_segment(intake);
	if (intake->segment_has_events)
		start_segment(intake);
}

static void on_match_due(uv_timer_t *timer)
{
	struct intake *intake = CONTAINER_OF(timer, struct intake, match_timer);

	if (uv_is_active((uv_handle_t *)&intake->rotate_timer))
		return;
	if (intake_is_full(intake)) {
		uv_timer_start(timer, on_match_due, HEARTBEAT_MS, 0);
		return;
	}
	add_heartbeats(intake, false);
	close_segment(intake);
}

void intake_expect_match(struct intake *intake, int64_t at_ns)
{
	int64_t left_ms = (at_ns - clock_ns(CLOCK_REALTIME)) / NS_PER_MS + 2;

	uv_timer_start(&intake->match_timer, on_match_due,
		       (uint64_t)MAX(left_ms, MIN_MATCH_WAIT_MS), 0);
}

void intake_note_connected(struct intake *intake, struct connected_processes *processes,
			   size_t offset)
{
	if (intake->has_heartbeats)
		connected_processes_note(
			processes, &intake->connected, &intake->catalog,
			str_after(buffer_str(&intake->event_buffer.events), offset),
			intake->reading.now_ns, uv_now(intake->heartbeat_timer.loop));
}

void intake_end(struct intake *intake)
{
	size_t unwritten_bytes = intake->event_buffer.events.len;

	buffer_reset(&intake->event_buffer.scratch, EVENT_BUFFER_FULL_BYTES);
	buffer_reset(&intake->reading.args, EVENT_BUFFER_FULL_BYTES);
	if ((unwritten_bytes || intake->segment_has_events) &&
	    !uv_is_active((uv_handle_t *)&intake->rotate_timer)) {
		uv_timer_start(&intake->rotate_timer, on_rotation_due,
			       (uint64_t)(time_to_rotation_ns(intake) / NS_PER_MS), 0);
		if (intake->has_heartbeats)
			uv_timer_start(&intake->heartbeat_timer, on_heartbeat_due, HEARTBEAT_MS,
				       HEARTBEAT_MS);
	}
	if (unwritten_bytes >= BLOCK_BYTES)
		add_block(intake);
	if (unwritten_bytes && !uv_is_active((uv_handle_t *)&intake->flush_timer))
		uv_timer_start(&intake->flush_timer, on_flush_due, INTAKE_FLUSH_MS, 0);
	if (intake->segment_bytes + intake->event_buffer.events.len >=
		    MIN(intake->max_segment_bytes, spool_budget(intake) / 2) ||
	    catalog_memory_bytes(&intake->catalog) >= intake->shares.catalog ||
	    intake->unlisted_sources.count >= MAX_UNLISTED_SOURCES)
		intake_rotate(intake);
}

bool intake_is_full(const struct intake *intake)
{
	return spooler_backlog_bytes(&intake->spooler) > SPOOL_QUEUE_BYTES ||
	       intake->closed_bytes >= spool_budget(intake);
}

bool intake_is_overfull(const struct intake *intake)
{
	return spooler_backlog_bytes(&intake->spooler) >
		       SPOOL_QUEUE_BYTES + (intake->spooler.error ? 0 : MiB) ||
	       intake->closed_bytes >=
		       spool_budget(intake) + MIN(spool_budget(intake) / 4,
						  (uint64_t)intake->config->rotate_bytes * 2);
}

void intake_wait_for_room(struct intake *intake, struct intake_waiter *waiter)
{
	list_append(&intake->waiting_for_room, &waiter->link);
}

void intake_wait_for_disk(struct intake *intake, struct intake_waiter *waiter)
{
	waiter->block_count = intake->spooler.added_count + (intake->event_buffer.events.len > 0);
	list_append(&intake->waiting_for_disk, &waiter->link);
	wake_waiters(intake);
}

void intake_rotate(struct intake *intake)
{
	if (intake->segment_has_events || intake->event_buffer.events.len)
		add_heartbeats(intake, false);
	close_segment(intake);
}

void intake_shrink_segments(struct intake *intake, uint64_t too_many_bytes)
{
	intake->max_segment_bytes =
		MIN(intake->max_segment_bytes, MAX(too_many_bytes / 8, MIN_SEGMENT_BYTES));
}

void intake_release(struct intake *intake, uint64_t bytes)
{
	intake->closed_bytes -= MIN(bytes, intake->closed_bytes);
	wake_waiters(intake);
}
