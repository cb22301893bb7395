/* Counter values, which come as separate events or attached to other events. */
#include "lib/base/units.h"
#include "lib/read/perfetto/trace.h"

/* An incremental counter restarts from 0 when its sequence is cleared. */
static double value_on(const struct perfetto_trace *trace, struct track *track, double reading)
{
	bool adds = track->is_incremental && track->clear_count == trace->sequence->clear_count;

	track->clear_count = trace->sequence->clear_count;
	track->latest = reading * track->unit + (adds ? track->latest : 0);
	return track->latest;
}

void perfetto_read_value(struct perfetto_trace *trace, struct track *track, double reading)
{
	if (unlikely(track->needs_name))
		perfetto_name_track(trace, track, 0);

	struct event counter = { .kind = EVENT_COUNTER,
				 .thread = track->thread,
				 .name = track->name,
				 .category = track->category,
				 .ts_ns = trace->ts_ns,
				 .value = value_on(trace, track, reading) };

	if (counter.name && __builtin_isfinite(counter.value))
		origin_accept(trace->origin, counter, STR(""), NULL);
	else
		perfetto_leave_out(trace, LEFT_OUT_TRACK_EVENT, 1);
}

/* The track of the value at `index`, as named by the event or else by its sequence. May be NULL. */
static struct track *track_of_value(const struct perfetto_trace *trace, const uint64_t *uuids,
				    size_t count, const struct buffer *defaults, size_t index)
{
	if (!count) {
		uuids = (const uint64_t *)defaults->data;
		count = defaults->len / sizeof(*uuids);
	}
	return index < count ? perfetto_find_track(trace, uuids[index]) : NULL;
}

static void read_extra(struct perfetto_trace *trace, struct track *track, double reading,
		       double *cpu_ns)
{
	if (track && track->kind == TRACK_OF_CPU)
		*cpu_ns = value_on(trace, track, reading);
	else if (track && track->kind == TRACK_OF_VALUES)
		perfetto_read_value(trace, track, reading);
	else
		perfetto_leave_out(trace, LEFT_OUT_TRACK_EVENT, 1);
}

int64_t perfetto_read_extra_values(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	struct sequence *sequence = trace->sequence;
	double cpu_ns = -1;

	if (unlikely(event->has_cpu_us))
		cpu_ns = (double)event->cpu_us * NS_PER_US;
	else if (unlikely(event->has_cpu_delta_us) &&
		 !__builtin_add_overflow(sequence->delta_base_cpu_us, event->cpu_delta_us,
					 &sequence->delta_base_cpu_us))
		cpu_ns = (double)sequence->delta_base_cpu_us * NS_PER_US;
	for (size_t i = 0; i < event->n_extra_counter_values; i++)
		read_extra(trace,
			   track_of_value(trace, event->extra_counter_track_uuids,
					  event->n_extra_counter_track_uuids,
					  &sequence->counter_uuids, i),
			   (double)event->extra_counter_values[i], &cpu_ns);
	for (size_t i = 0; i < event->n_extra_double_counter_values; i++)
		read_extra(trace,
			   track_of_value(trace, event->extra_double_counter_track_uuids,
					  event->n_extra_double_counter_track_uuids,
					  &sequence->double_counter_uuids, i),
			   event->extra_double_counter_values[i], &cpu_ns);
	return cpu_ns >= 0 && cpu_ns < 0x1p61 ? (int64_t)cpu_ns : -1;
}
