#include "lib/read/perf/samples.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/read/perf/events.h"

/* No CPU counts any event faster. */
#define MIN_NS_PER_COUNT (1.0 / 32)

/* A sample lasts in proportion to its period, so viewers that go by length show the right shares.
 * The scale is the highest rate that was seen, so a sample ends before the next one and covers no
 * time off the CPU. */
void perf_samples_measure(struct perf_samples *samples, const struct perf_header *previous,
			  const struct perf_header *header)
{
	double period = header->has_period ? (double)header->period : 1,
	       most_ns = previous && previous->tid == header->tid && header->ts_ns > previous->ts_ns
				 ? (double)(header->ts_ns - previous->ts_ns)
				 : NS_PER_MS;

	if (!samples->ns_per_count)
		samples->ns_per_count = NS_PER_WEIGHT;
	if (header->has_time && period * samples->ns_per_count > most_ns)
		samples->ns_per_count = MAX(most_ns / period, MIN_NS_PER_COUNT);
}

static bool is_idle_task(const struct perf_header *header)
{
	return header->tid == 0 || (header->tid == ID_ABSENT && str_is(header->comm, "swapper"));
}

/* The idle task also handles interrupts, which are work. */
static bool is_idle(const struct perf_header *header, const struct perf_stack *stack)
{
	static const char *const parts[] = { "idle", "halt", "mwait" };

	if (likely(!is_idle_task(header)) || !stack->count)
		return false;

	const struct catalog *catalog = origin_catalog(stack->origin);
	struct str leaf = catalog_text(catalog, catalog_frame(catalog, stack->frames[0]).name);

	for (size_t i = 0; i < COUNT_OF(parts); i++)
		if (memmem(leaf.data, leaf.len, parts[i], strlen(parts[i])))
			return true;
	return false;
}

/* Valid until the event buffer's scratch is used again. */
static struct buffer *repaired(struct origin *origin, struct str text)
{
	struct buffer *scratch = &origin->context->event_buffer->scratch;

	scratch->len = 0;
	utf8_append_repaired(scratch, text);
	return scratch;
}

/* Every CPU has an idle task, and they all have the id 0. */
static uint32_t thread_of(struct origin *origin, const struct perf_header *header)
{
	struct identity tid = identity_of_number(header->tid);
	bool is_per_cpu = is_idle_task(header) && header->cpu != ID_ABSENT;

	if (unlikely(is_per_cpu || header->tid == ID_ABSENT)) {
		struct buffer *name = repaired(origin, header->comm);

		if (is_per_cpu)
			buffer_format(name, "/%" PRId64, header->cpu);
		tid = (struct identity){ .text = catalog_add_text(origin_catalog(origin),
								  buffer_str(name)),
					 .number = ID_ABSENT };
	}
	return origin_thread(origin, identity_of_number(header->pid), tid);
}

/* The name changes on exec, and the last one is shown. */
static struct perf_thread *describe_thread(struct perf_samples *samples,
					   const struct perf_header *header, uint32_t id)
{
	struct origin *origin = samples->origin;
	uint64_t comm_hash = hash_str(header->comm, 0) | 1;

	ARRAY_RESERVE(samples->threads, samples->thread_capacity, id + 1ul);

	struct perf_thread *thread = &samples->threads[id];

	if (likely(thread->comm_hash == comm_hash))
		return thread;
	if (!thread->comm_hash)
		origin_emit_unit(origin, id, samples->unit);
	thread->comm_hash = comm_hash;
	if (origin->tid.text || !header->comm.len)
		return thread;

	struct str comm = buffer_str(repaired(origin, header->comm));

	origin_emit_property(origin, id, PROPERTY_THREAD_NAME, comm);
	if (header->pid != ID_ABSENT)
		origin_emit_property(origin, id,
				     header->pid == header->tid ? PROPERTY_PROCESS_NAME
								: PROPERTY_PROGRAM,
				     comm);
	return thread;
}

static void begin_generation(struct perf_samples *samples, const struct perf_header *header)
{
	struct catalog *catalog = origin_catalog(samples->origin);
	struct buffer *type =
		repaired(samples->origin,
			 header->event.len ? perf_event_base(header->event) : STR("events"));

	if (!samples->unit)
		samples->unit = header->has_period && perf_event_is_clock(header->event)
					? UNIT_TIME
					: UNIT_COUNT;
	if (!samples->ns_per_count)
		perf_samples_measure(samples, NULL, header);
	samples->type_text = catalog_add_text(catalog, buffer_str(type));
	samples->generation = catalog->generation;
	perf_samples_free(samples);
}

void perf_samples_emit(struct perf_samples *samples, const struct perf_header *header,
		       struct perf_stack *stack, struct position position)
{
	struct origin *origin = samples->origin;
	int64_t period = header->has_period ? header->period : 1;

	if (is_idle(header, stack)) {
		origin_count_received(origin);
		origin->counts->reasons[REASON_IDLE]++;
		return;
	}
	if (period >= EVENT_MAX_NS / NS_PER_WEIGHT) {
		origin_reject(origin, REASON_BAD_FIELD, position, "the period is over 4 x 10^15");
		return;
	}
	if (unlikely(samples->generation != origin_catalog(origin)->generation))
		begin_generation(samples, header);

	struct event sample = { .kind = EVENT_SAMPLE,
				.name = samples->type_text,
				.thread = thread_of(origin, header),
				.dur_ns = period };
	struct perf_thread *thread = describe_thread(samples, header, sample.thread);
	struct __attribute__((packed)) {
		uint8_t head[EVENT_FIELD_HEAD_BYTES];
		struct weight weight;
	} field = { { EVENT_FIELD_WEIGHT, EVENT_FIELD_TYPE_BYTES, sizeof(struct weight) },
		    { (double)period, UNIT_COUNT } };

	sample.ts_ns = header->has_time ? header->ts_ns : thread->end_ns;
	if (samples->unit == UNIT_COUNT)
		sample.dur_ns = MAX((int64_t)((double)period * samples->ns_per_count), period > 0);
	/* A timer's samples come a little early or late. One that overlapped the next would be cut,
	 * and lose weight. */
	else if (sample.ts_ns < thread->end_ns && thread->end_ns - sample.ts_ns < NS_PER_SECOND)
		sample.ts_ns = thread->end_ns;
	thread->end_ns = MIN(event_end_ns(&sample), EVENT_MAX_BASE_NS);
	sample.ts_ns = origin_time(origin, sample.ts_ns);
	origin_accept(origin, sample, perf_stack_end(stack),
		      samples->unit == UNIT_COUNT
			      ? &(struct event_extras){ .fields = STR_OF_VALUE(field) }
			      : NULL);
}

void perf_samples_free(struct perf_samples *samples)
{
	free(samples->threads);
	samples->threads = NULL;
	samples->thread_capacity = 0;
}
