/* The two tables that are series in time: stack samples and counters. */
#include "lib/read/firefox/profile.h"

/* Both tables start with these columns. */
enum {
	TIME,
	TIME_DELTA,
	FIRST_OWN_COLUMN
};

/* Moves `ns` on to the row's time, or rejects the row. */
static bool take_time(struct firefox_process *process, const struct table *table, int64_t *ns)
{
	int64_t value;

	if (cell_ns(table, TIME, &value)) {
		*ns = process->start_ns + value;
		return true;
	}
	if (cell_ns(table, TIME_DELTA, &value) && llabs(*ns + value) < EVENT_MAX_BASE_NS) {
		*ns += value;
		return true;
	}
	origin_reject(process->file->origin, REASON_BAD_FIELD, (struct position){ 0 },
		      "a sample needs a time");
	return false;
}

static enum sample_unit unit_of(struct document *document, const char *at)
{
	const char *type = NULL;

	document_find_at(document, at, (const char *const[]){ "weightType", NULL }, &type);

	struct str name = document_text_at(document, type);

	return str_is(name, "bytes")        ? UNIT_BYTES
	       : str_is(name, "tracing-ms") ? UNIT_TIME
					    : UNIT_TICKS;
}

/* A row that weighs several ticks stands for those that led up to it. */
static bool accept_ticks(struct firefox_process *process, struct event sample, int64_t count,
			 int64_t previous_ns)
{
	struct firefox_file *file = process->file;

	if (count < 0 || count - 1 > file->repeats_left)
		return false;
	file->repeats_left -= MAX(count - 1, 0);

	int64_t step_ns =
		count > 1 ? MAX(0, MIN(process->interval_ns, (sample.ts_ns - previous_ns) / count))
			  : 0;

	for (sample.ts_ns -= step_ns * (count - 1); count--; sample.ts_ns += step_ns)
		origin_accept(file->origin, sample, buffer_str(&file->args), NULL);
	return true;
}

bool firefox_read_samples(struct firefox_process *process, uint32_t thread, const char *at)
{
	enum {
		STACK = FIRST_OWN_COLUMN,
		WEIGHT
	};
	struct origin *origin = process->file->origin;
	struct buffer *stack = &process->file->args;
	int64_t now_ns = process->start_ns, previous_ns = now_ns, laid_until_ns = now_ns;
	struct table table;
	bool any = false;

	table_open(&table, process->document, at,
		   (const char *const[]){ "time", "timeDeltas", "stack", "weight", NULL });

	enum sample_unit unit = table.has_column[WEIGHT] && !table.has_schema
					? unit_of(process->document, at)
					: UNIT_TICKS;

	for (; table_next(&table); previous_ns = now_ns) {
		struct event sample = { .kind = EVENT_SAMPLE, .thread = thread };
		int64_t weight = table.cells[WEIGHT].at ? -1 : 1;

		if (!any && unit != UNIT_TICKS)
			origin_emit_unit(origin, thread, unit);
		any = true;
		if (!take_time(process, &table, &now_ns))
			continue;
		json_number_scaled(table.cells[WEIGHT].number,
				   unit == UNIT_TICKS  ? 0
				   : unit == UNIT_TIME ? 6
						       : 3,
				   &weight);
		/* Bytes have no place in time, and are laid end to end. */
		sample.ts_ns = unit == UNIT_TICKS  ? now_ns
			       : unit == UNIT_TIME ? MAX(now_ns, laid_until_ns)
						   : laid_until_ns;
		if (table.cells[STACK].at) {
			stacks_get(&process->stacks, cell_index(&table, STACK), stack);
			sample.flags = unit == UNIT_TICKS ? EVENT_NOMINAL : 0;
			sample.dur_ns = unit == UNIT_TICKS ? process->interval_ns : weight;
		} else {
			stack->len = 0;
			stack_push(stack, label_frame(origin_catalog(origin), "(idle)"));
		}
		if (unit != UNIT_TICKS && weight >= 0 && event_end_ns(&sample) < EVENT_MAX_NS) {
			origin_accept(origin, sample, buffer_str(stack), NULL);
			laid_until_ns = event_end_ns(&sample);
		} else if (unit != UNIT_TICKS ||
			   !accept_ticks(process, sample, weight, previous_ns)) {
			origin_reject(
				origin, REASON_BAD_FIELD, (struct position){ 0 },
				"a sample's weight is negative, as in a comparison, or too large");
		}
	}
	return any;
}

void firefox_read_counter(struct firefox_process *process, uint32_t thread, uint32_t name,
			  bool is_running_sum, const char *at)
{
	enum {
		CHANGE = FIRST_OWN_COLUMN
	};
	struct event counter = {
		.kind = EVENT_COUNTER, .thread = thread, .name = name, .value = 0
	};
	int64_t now_ns = process->start_ns;
	struct table table;
	double change;

	for (table_open(&table, process->document, at,
			(const char *const[]){ "time", "timeDeltas", "count", NULL });
	     table_next(&table);) {
		if (!take_time(process, &table, &now_ns))
			continue;
		if (!table.cells[CHANGE].number.raw.len ||
		    !decimal_to_double(table.cells[CHANGE].number.raw, &change) ||
		    !__builtin_isfinite(change + counter.value)) {
			origin_reject(process->file->origin, REASON_BAD_FIELD,
				      (struct position){ 0 }, "a counter's sample needs a count");
			continue;
		}
		counter.ts_ns = now_ns;
		counter.value = change + (is_running_sum ? counter.value : 0);
		origin_accept(process->file->origin, counter, STR(""), NULL);
	}
}
