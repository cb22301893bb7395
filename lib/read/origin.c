#include "lib/read/origin.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* How far a first time may trail, or lead, the monotonic clock and still be taken for it. */
#define MONOTONIC_MAX_LAG_NS (10 * NS_PER_MINUTE)
#define MONOTONIC_MAX_LEAD_NS NS_PER_SECOND
/* The maps of processes are cleared at this size. They only help to tell senders apart and to avoid
 * repeats. */
#define MAX_REMEMBERED_PROCESSES 4096
/* Once all streams together hold MAX_STACK_CLAIMS slots, a stream that has its minimum takes one
 * slot for all threads of its sender instead of one for each. */
#define MAX_STACK_CLAIMS 16384
#define MIN_STACK_CLAIMS_PER_STREAM 4

void read_context_free(struct read_context *context)
{
	map_free(&context->stack_claims);
	map_free(&context->process_names);
	map_free(&context->announced);
	map_free(&context->begun_pieces);
	map_free(&context->otlp_stored);
	buffer_free(&context->args);
	free(context->code_maps);
	free(context->otlp_attribute_cache);
}

struct position_text position_text(struct position position)
{
	struct position_text out = { "" };

	if (position.line)
		snprintf(out.text, sizeof(out.text),
			 position.column ? ":%" PRIu64 ":%" PRIu64 : ":%" PRIu64, position.line,
			 position.column);
	return out;
}

void origin_open(struct origin *origin, const char *sender)
{
	origin->sender = must_strdup(sender);
}

static uint64_t claim_key(uint64_t thread_key, uint64_t slot)
{
	return hash_pair(thread_key, slot);
}

void origin_close(struct origin *origin)
{
	for (size_t i = 0; i < origin->stack_slots.capacity; i++) {
		struct map_slot held = origin->stack_slots.slots[i];

		if (held.value)
			map_remove(&origin->context->stack_claims,
				   claim_key(held.key, held.value - 1));
	}
	map_free(&origin->stack_slots);
	free(origin->sender);
	origin->sender = NULL;
}

static void forget_numbers(struct origin *origin)
{
	origin->sender_text = origin->thread = origin->announced_process = origin->slot_thread = 0;
	origin->sampled_thread = 0;
}

/* Call again whenever the wall clock was set. */
static void follow_host_clock(struct origin *origin)
{
	if (origin->has_times)
		origin_set_shift(origin, origin->context->monotonic_shift_ns);
	origin->host_shift_ns = origin->context->monotonic_shift_ns;
	origin->announced_process = 0;
}

void origin_begin_chunk(struct origin *origin)
{
	struct catalog *catalog = origin_catalog(origin);

	catalog->texts_before = catalog_count(catalog, TABLE_TEXTS);
	origin->event_buffer_len_before = origin->context->event_buffer->events.len;
	if (origin->replaying) {
		origin->real_counts = origin->counts;
		origin->counts = &origin->context->replayed_counts;
	}
	if (origin->host_shift_ns && origin->host_shift_ns != origin->context->monotonic_shift_ns)
		follow_host_clock(origin);
	if (origin->generation == catalog->generation)
		return;
	origin->generation = catalog->generation;
	origin->source_text = catalog_add_own_text(catalog, str_of(origin->source));
	forget_numbers(origin);
}

/* Emits one loss event for each chunk and reason, so that a flood of bad lines does not flood the
 * spool. */
void origin_end_chunk(struct origin *origin)
{
	for (enum reason reason = 0; reason < REASON_REJECTED_COUNT; reason++) {
		if (!origin->pending_losses[reason])
			continue;

		struct event loss = {
			.kind = EVENT_LOSS,
			.name = catalog_add_own_text(origin_catalog(origin),
						     str_of(reason_info(reason)->text)),
			.ts_ns = origin->has_times ? origin->latest_ns : origin->context->now_ns,
			.number = (int64_t)origin->pending_losses[reason],
		};

		origin_emit(origin, loss, STR(""), NULL);
		origin->pending_losses[reason] = 0;
	}
	origin->counts->reasons[REASON_NAME_SHORTENED] += origin_catalog(origin)->shortened_count;
	origin_catalog(origin)->shortened_count = 0;
	if (origin->replaying) {
		origin->context->event_buffer->events.len = origin->event_buffer_len_before;
		origin->counts = origin->real_counts;
	} else if (origin->context->live) {
		origin->counts->bytes +=
			origin->context->event_buffer->events.len - origin->event_buffer_len_before;
	}
}

static void set_sender(struct origin *origin, char *sender)
{
	free(origin->sender);
	origin->sender = sender;
	origin->has_own_pid = false;
	forget_numbers(origin);
}

/* By hash, since the name may be long or hold a NUL. */
static void change_sender(struct origin *origin, const char *scope, struct str name)
{
	set_sender(origin, must_format("%s/%016" PRIx64, scope, hash_str(name, 0)));
}

void origin_claim_log(struct origin *origin, uint64_t inode)
{
	struct read_context *context = origin->context;
	const char *sender =
		context->sender_of_log && !origin->path
			? context->sender_of_log(context, inode, origin->user, origin->sender)
			: NULL;

	if (sender)
		set_sender(origin, must_strdup(sender));
}

void origin_name_sender(struct origin *origin, struct str name)
{
	change_sender(origin, origin->name_scope, name);
	origin->has_process_name = true;
	/* Such a file is one of ours, whose frames were mapped when they could be. */
	if (!origin->context->live)
		origin->scripts.user = SCRIPT_ID_NONE;
}

static uint64_t process_key(const struct origin *origin, struct identity pid)
{
	return catalog_identity_key(origin_catalog(origin), pid,
				    hash_str(str_of(origin->sender), 0));
}

static void remember(struct map *map, uint64_t key, uint64_t value)
{
	if (map->count == MAX_REMEMBERED_PROCESSES)
		map_free(map);
	map_set(map, key, value);
}

void origin_see_process_name(struct origin *origin, struct identity pid, struct str name)
{
	struct map *names = &origin->context->process_names;
	uint64_t key = process_key(origin, pid), known = map_get(names, key),
		 given = hash_str(name, 0) | 1;

	if (!known)
		remember(names, key, given);
	else if (known != given && !origin->has_times && !origin->has_process_name)
		change_sender(origin, origin->sender, name);
	origin->has_process_name = true;
}

uint32_t origin_switch_thread(struct origin *origin, uint32_t pid_text, int64_t pid_number,
			      uint32_t tid_text, int64_t tid_number)
{
	struct identity pid = { .text = pid_text, .number = pid_number },
			tid = { .text = tid_text, .number = tid_number };
	struct catalog *catalog = origin_catalog(origin);

	if (!origin->sender_text)
		origin->sender_text = catalog_add_own_text(catalog, str_of(origin->sender));
	pid.owner = origin->sender_text;

	struct identity own = pid;

	if (unlikely(origin->has_own_pid) && pid.number == origin->shown_pid)
		own.number = origin->own_pid;
	tid.owner =
		origin->thread && pid.number == origin->pid.number && pid.text == origin->pid.text
			? origin->tid.owner
			: catalog_add_process(catalog, own);
	origin->pid = pid;
	origin->tid = tid;
	origin->thread = catalog_add_thread(catalog, tid);
	return origin->thread;
}

/* Whether another stream has this slot on all threads of the sender. */
static bool is_slot_reserved(const struct origin *origin, uint64_t sender_key, uint64_t slot)
{
	uint64_t key = hash_pair(sender_key, slot);

	return map_get(&origin->context->stack_claims, claim_key(key, slot)) &&
	       !map_get(&origin->stack_slots, key);
}

uint64_t origin_claim_stack_slot(struct origin *origin)
{
	struct map *claims = &origin->context->stack_claims;

	if (!origin->context->live)
		return 0;
	/* Begins and ends without times are dated by the wall clock. */
	if (!origin->has_times && !origin->host_shift_ns)
		follow_host_clock(origin);

	uint64_t key = catalog_identity_key(origin_catalog(origin), origin->tid,
					    process_key(origin, origin->pid));
	uint64_t slot = map_get(&origin->stack_slots, key);

	if (slot)
		return slot - 1;

	uint64_t sender_key = hash_str(str_of(origin->sender), 0);

	while (map_get(claims, claim_key(key, slot)) || is_slot_reserved(origin, sender_key, slot))
		slot++;
	if (claims->count >= MAX_STACK_CLAIMS &&
	    origin->stack_slots.count >= MIN_STACK_CLAIMS_PER_STREAM)
		key = hash_pair(sender_key, slot);
	map_set(claims, claim_key(key, slot), 1);
	map_set(&origin->stack_slots, key, slot + 1);
	return slot;
}

/* Whether the start or the end is a recent time on the monotonic clock. */
static bool is_monotonic_now(const struct read_context *context, int64_t ts_ns, int64_t dur_ns)
{
	int64_t uptime_ns = context->now_ns - context->monotonic_shift_ns;
	/* Soon after boot, a clock that starts with its process looks much the same. */
	int64_t earliest_ns = uptime_ns - MIN(MONOTONIC_MAX_LAG_NS, uptime_ns / 2),
		latest_ns = uptime_ns + MONOTONIC_MAX_LEAD_NS;

	if (ts_ns >= earliest_ns)
		return ts_ns <= latest_ns;
	return ts_ns >= 0 && dur_ns >= earliest_ns - ts_ns && dur_ns <= latest_ns - ts_ns;
}

static bool is_epoch_ms_now(const struct read_context *context, int64_t ts_ns)
{
	return llabs(ts_ns - context->now_ns / 1000) < NS_PER_DAY / 1000;
}

void origin_set_shift(struct origin *origin, int64_t shift_ns)
{
	origin->has_times = true;
	origin->shift_ns = shift_ns;
	origin->host_shift_ns = 0;
	origin->announced_process = 0;
}

void origin_choose_clock(struct origin *origin, int64_t ts_ns, int64_t dur_ns)
{
	const struct read_context *context = origin->context;
	bool guess = origin->clock == ORIGIN_CLOCK_AUTO;

	origin->has_times = true;
	origin->host_shift_ns = 0;
	if (!context->live)
		return;
	if (origin->clock == ORIGIN_CLOCK_MONOTONIC ||
	    (guess && is_monotonic_now(context, ts_ns, dur_ns))) {
		follow_host_clock(origin);
	} else if (guess && is_epoch_ms_now(context, ts_ns) && !origin->replaying) {
		origin->report(
			origin, (struct position){ 0 },
			"\"ts\" looks like milliseconds since 1970, but the format counts microseconds; "
			"multiply \"ts\" and \"dur\" by 1000");
	}
}

static void emit_shift(struct origin *origin, enum property property, int64_t shift_ns)
{
	struct event shift = { .kind = EVENT_PROPERTY,
			       .thread = origin->thread,
			       .property = property,
			       .ts_ns = origin->has_times ? origin->latest_ns
							  : origin->context->now_ns,
			       .number = shift_ns };

	if (shift_ns)
		origin_emit(origin, shift, STR(""), NULL);
}

/* Whether `key` is announced for the first time in this generation. */
static bool announces(struct origin *origin, uint64_t key)
{
	struct read_context *context = origin->context;

	if (context->announced_generation != origin->generation ||
	    context->announced_shift_ns != context->monotonic_shift_ns)
		map_free(&context->announced);
	context->announced_generation = origin->generation;
	context->announced_shift_ns = context->monotonic_shift_ns;
	if (origin->replaying || map_get(&context->announced, key))
		return false;
	remember(&context->announced, key, 1);
	return true;
}

void origin_announce_process(struct origin *origin)
{
	bool is_own =
		origin->program && !origin->pid.text && origin->pid.number == origin->default_pid;

	origin->announced_process = origin->tid.owner;
	if (!is_own && !origin->shift_ns && !origin->host_shift_ns)
		return;

	uint64_t key =
		hash_pair(hash_pair((uint64_t)origin->shift_ns, (uint64_t)origin->host_shift_ns),
			  (uint64_t)origin->tid.owner << 1 | is_own);

	if (!announces(origin, key))
		return;
	if (is_own)
		origin_emit_property(origin, origin->thread, PROPERTY_PROGRAM,
				     str_of(origin->program));
	emit_shift(origin, PROPERTY_CLOCK_SHIFT_NS, origin->shift_ns);
	emit_shift(origin, PROPERTY_MONOTONIC_SHIFT_NS, origin->host_shift_ns);
}

void origin_reject(struct origin *origin, enum reason reason, struct position position,
		   const char *cause)
{
	origin_count_received(origin);
	origin->counts->reasons[reason]++;
	origin->rejected++;
	origin->pending_losses[reason]++;
	if (!origin->replaying)
		origin->report(origin, position, cause);
}

static void emit_number(struct origin *origin, uint32_t thread, enum property property,
			int64_t number)
{
	event_append(&origin->context->event_buffer->events,
		     &(struct event){ .kind = EVENT_PROPERTY,
				      .thread = thread,
				      .source = origin->source_text,
				      .property = property,
				      .number = number },
		     STR(""), NULL);
}

static void announce_scripts(struct origin *origin, uint32_t thread)
{
	uint32_t process = catalog_process_of(origin_catalog(origin), thread);
	struct identity pid = catalog_process(origin_catalog(origin), process);
	bool is_own = origin->started_ns && !pid.text && pid.number == origin->default_pid;
	int64_t since_ns = is_own ? origin->started_ns : origin->scripts.since_ns;

	/* Another process's scripts are at least as old as its first sample. */
	if (since_ns == ORIGIN_SCRIPTS_AT_ARRIVAL)
		since_ns = origin->context->now_ns;
	origin->sampled_thread = origin->replaying ? 0 : thread;
	if (!since_ns || !announces(origin, hash_pair(process, PROPERTY_SCRIPTS_NS)))
		return;
	emit_number(origin, thread, PROPERTY_SCRIPT_USER, script_user_number(origin->scripts));
	emit_number(origin, thread, PROPERTY_SCRIPTS_NS, since_ns);
}

static struct event *append(struct origin *origin, const struct event *header, struct str args,
			    const struct event_extras *extras)
{
	if (unlikely(header->kind == EVENT_SAMPLE && header->thread != origin->sampled_thread))
		announce_scripts(origin, header->thread);

	struct event *event =
		event_append(&origin->context->event_buffer->events, header, args, extras);

	event->source = origin->source_text;
	return event;
}

void origin_emit(struct origin *origin, struct event header, struct str args,
		 const struct event_extras *extras)
{
	append(origin, &header, args, extras);
}

void origin_accept(struct origin *origin, struct event header, struct str args,
		   const struct event_extras *extras)
{
	if (unlikely(event_end_ns(&header) >= EVENT_MAX_NS)) {
		origin_reject(origin, REASON_BAD_FIELD, (struct position){ 0 },
			      "an event ends after the year 2116");
		return;
	}
	origin_count_received(origin);
	append(origin, &header, args, extras)->count = 1;
	event_buffer_flush_if_full(origin->context->event_buffer);
}

void origin_accept_sample(struct origin *origin, struct event sample, enum sample_unit unit,
			  int64_t amount, struct str stack)
{
	struct __attribute__((packed)) {
		uint8_t head[EVENT_FIELD_HEAD_BYTES];
		struct weight weight;
	} field = { { EVENT_FIELD_WEIGHT, EVENT_FIELD_TYPE_BYTES, sizeof(struct weight) },
		    weight_from_thousandths(amount, unit) };

	/* A thousandth of a weight takes 1 ns of the time axis: see NS_PER_WEIGHT. */
	sample.dur_ns = amount;
	origin_accept(origin, sample, stack,
		      unit < UNIT_COUNT ? NULL
					: &(struct event_extras){ .fields = STR_OF_VALUE(field) });
}

void origin_skip(struct origin *origin)
{
	origin_count_received(origin);
	origin->counts->reasons[REASON_UNSUPPORTED]++;
}

void origin_emit_unit(struct origin *origin, uint32_t thread, enum sample_unit unit)
{
	struct event event = { .kind = EVENT_PROPERTY,
			       .thread = thread,
			       .property = PROPERTY_SAMPLE_UNIT,
			       .number = unit };

	origin_emit(origin, event, STR(""), NULL);
}

void origin_emit_property(struct origin *origin, uint32_t thread, enum property property,
			  struct str text)
{
	struct event event = { .kind = EVENT_PROPERTY,
			       .thread = thread,
			       .property = property,
			       .name = catalog_add_text(origin_catalog(origin), text) };

	origin_emit(origin, event, STR(""), NULL);
}

bool origin_reserve(struct origin *origin, size_t bytes)
{
	struct read_context *context = origin->context;

	if (context->table_bytes + bytes > context->max_table_bytes)
		return false;
	context->table_bytes += bytes;
	return true;
}

void origin_release(struct origin *origin, size_t bytes)
{
	origin->context->table_bytes -= bytes;
}
