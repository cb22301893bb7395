#include "lib/read/perf/events.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"

#define MAX_NAME_BYTES 128
#define MODIFIERS "ukhIGHpPSDWeb"

/* A hybrid CPU has a unit for each kind of core, and they count the same event. */
static struct str without_unit(struct str event)
{
	struct str rest = event, unit = str_take_until(&rest, '/');

	return rest.len && (str_is(unit, "cpu") || str_is(unit, "cpu_core") ||
			    str_is(unit, "cpu_atom"))
		       ? rest
		       : event;
}

struct str perf_event_base(struct str event)
{
	struct str rest = without_unit(event), name = str_take_until(&rest, '/');
	size_t len = name.len;

	while (len && name.data[len - 1] && strchr(MODIFIERS, name.data[len - 1]))
		len--;
	return len && name.data[len - 1] == ':' ? (struct str){ name.data, len - 1 } : name;
}

bool perf_event_is_clock(struct str event)
{
	return str_is(perf_event_base(event), "cpu-clock") ||
	       str_is(perf_event_base(event), "task-clock");
}

/* By default, an event that tells where the CPU's time went comes before any other. */
static unsigned rank_of(const struct perf_events *events, struct str event)
{
	const char *wanted = events->origin->context->sample_type;
	struct str base = perf_event_base(event);

	if (wanted)
		return str_is(event, wanted) ? 2 : str_is(base, wanted);
	return perf_event_is_clock(event)                             ? 3
	       : str_is(base, "cycles") || str_is(base, "cpu-cycles") ? 2
								      : 1;
}

void perf_events_offer(struct perf_events *events, struct str event)
{
	unsigned rank = rank_of(events, event);

	if (rank <= events->rank)
		return;
	events->rank = rank;
	events->chosen.len = 0;
	buffer_append_str(&events->chosen, event);
}

bool perf_events_is_chosen(struct perf_events *events, struct str event)
{
	if (unlikely(!events->rank))
		perf_events_offer(events, event);

	struct str chosen = buffer_str(&events->chosen);
	const char *wanted = events->origin->context->sample_type;

	return events->rank && (likely(str_equal(event, chosen)) ||
				(!(wanted && str_is(chosen, wanted)) &&
				 str_equal(without_unit(event), without_unit(chosen))));
}

void perf_events_leave_out(struct perf_events *events, struct str event)
{
	struct str name = { event.data, MIN(event.len, MAX_NAME_BYTES) };
	uint32_t id = events->left_out.count < PERF_MAX_NAMED_EVENTS
			      ? intern_text(&events->left_out, name)
			      : interner_find_text(&events->left_out, name);

	if (id != INTERNER_MISSING)
		events->counts[id]++;
	origin_count_received(events->origin);
	events->origin->counts->reasons[REASON_OTHER_SAMPLE_TYPE]++;
}

static void append_name(struct buffer *out, struct str event)
{
	utf8_append_printable(out,
			      event.len ? (struct str){ event.data, MIN(event.len, MAX_NAME_BYTES) }
					: STR("an unnamed event"));
}

void perf_events_report(struct perf_events *events)
{
	struct origin *origin = events->origin;
	struct buffer text = { 0 };

	if (!events->left_out.count || (events->rank && origin->context->sample_type))
		return;
	if (events->rank) {
		buffer_format(&text, "the samples of ");
		append_name(&text, buffer_str(&events->chosen));
		buffer_format(&text, " are used; --sample-type chooses one of those left out: ");
	} else {
		buffer_format(&text, "the recording has no such sample type; it has ");
	}
	for (uint32_t i = 0; i < events->left_out.count; i++) {
		buffer_append_str(&text, i ? STR(", ") : STR(""));
		append_name(&text, interner_text(&events->left_out, i));
		buffer_format(&text, " (%s sample%s)", format_count(events->counts[i]).text,
			      plural_s(events->counts[i]));
	}
	if (events->rank)
		origin->report(origin, (struct position){ 0 }, text.data);
	else
		origin_reject(origin, REASON_BAD_FIELD, (struct position){ 0 }, text.data);
	buffer_free(&text);
}

void perf_events_free(struct perf_events *events)
{
	buffer_free(&events->chosen);
	interner_free(&events->left_out);
}
