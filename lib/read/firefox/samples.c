/* Reads the two time series tables: stack samples and counters. */
#include "lib/read/firefox/profile.h"

/* Both tables start with these columns. */
enum {
	TIME,
	TIME_DELTA,
	FIRST_OWN_COLUMN
};
enum {
	STACK = FIRST_OWN_COLUMN,
	WEIGHT
};
static const char *const sample_columns[] = { "time", "timeDeltas", "stack", "weight", NULL };

/* Where to place the ticks of a row whose weight is above 1. The format does not specify it. */
enum tick_layout {
	TICKS_BEFORE,    /* the row has the last tick's time, as samply writes */
	TICKS_AFTER,     /* the row has the first tick's time, as Vernier writes */
	TICKS_END_TO_END /* they do not fit between rows, as in a converted summary */
};

/* State for the samples of one thread. */
struct sampling {
	struct firefox_process *process;
	enum tick_layout layout;
	int64_t previous_ns, next_ns; /* the times of the rows around this one */
	int64_t laid_until_ns;
};

/* Advances `ns` to the row's time. */
static bool read_time(const struct firefox_process *process, const struct table *table, int64_t *ns)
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
	return false;
}

/* Like read_time(), but rejects a row that has no time. */
static bool take_time(struct firefox_process *process, const struct table *table, int64_t *ns)
{
	if (read_time(process, table, ns))
		return true;
	origin_reject(process->file->origin, REASON_BAD_FIELD, (struct position){ 0 },
		      "a sample needs a time");
	return false;
}

bool firefox_sampled_span(struct firefox_process *process, const char *at, struct span *span)
{
	int64_t now_ns = process->start_ns;
	struct table table;

	*span = SPAN_EMPTY;
	for (table_open(&table, process->document, at, sample_columns); table_next(&table);)
		if (read_time(process, &table, &now_ns))
			span_extend(span, now_ns - process->start_ns);
	return span->first_ns <= span->last_ns;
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

/* 0 if the ticks fill the room between two rows, 1 if they leave a pause, 2 if they do not fit. */
static int misfit(double ticks, double room)
{
	return ticks > 1.25 * room + 1 ? 2 : ticks < 0.75 * room - 0.5;
}

/* Chooses the layout in which the weights best match the gaps between rows. */
static enum tick_layout choose_layout(const struct firefox_process *process, struct table table)
{
	double total = 0, previous_ticks = 0, first_ticks = 0, total_room = 0;
	int64_t now_ns = process->start_ns, misfit_before = 0, misfit_after = 0, rows = 0;

	for (int64_t previous_ns = now_ns; table_next(&table); previous_ns = now_ns) {
		if (!read_time(process, &table, &now_ns))
			continue;

		double ticks = (double)MAX(cell_index(&table, WEIGHT), 1);
		double room = MAX(0, ((double)now_ns - (double)previous_ns) /
					     (double)process->interval_ns);

		if (rows++) {
			misfit_before += misfit(ticks, room);
			misfit_after += misfit(previous_ticks, room);
			total_room += room;
		} else {
			/* Only the start of the process bounds the first row. */
			misfit_before += misfit(ticks, room) == 2;
			first_ticks = ticks;
		}
		previous_ticks = ticks;
		total += ticks;
	}
	if (total > (double)rows && total - MAX(first_ticks, previous_ticks) > 2 * total_room)
		return TICKS_END_TO_END;
	return misfit_after < misfit_before ? TICKS_AFTER : TICKS_BEFORE;
}

static bool accept_ticks(struct sampling *sampling, struct event sample, int64_t count)
{
	struct firefox_file *file = sampling->process->file;
	int64_t step_ns = sampling->process->interval_ns;

	if (count < 0 || count - 1 > file->repeats_left || count > EVENT_MAX_NS / 8 / step_ns ||
	    sampling->laid_until_ns > EVENT_MAX_NS)
		return false;
	file->repeats_left -= MAX(count - 1, 0);
	if (sampling->layout == TICKS_END_TO_END) {
		sample.ts_ns = MAX(sample.ts_ns, sampling->laid_until_ns);
		sampling->laid_until_ns = sample.ts_ns + count * step_ns;
	} else if (count > 1 && sampling->layout == TICKS_BEFORE) {
		step_ns = MAX(0, MIN(step_ns, (sample.ts_ns - sampling->previous_ns) / count));
		sample.ts_ns -= step_ns * (count - 1);
	} else if (count > 1 && sampling->next_ns >= sample.ts_ns) {
		step_ns = MIN(step_ns, (sampling->next_ns - sample.ts_ns) / count);
	}
	for (; count--; sample.ts_ns += step_ns)
		origin_accept(file->origin, sample, buffer_str(&file->args), NULL);
	return true;
}

static void read_sample(struct sampling *sampling, const struct table *table, struct event sample,
			enum sample_unit unit)
{
	struct firefox_process *process = sampling->process;
	struct origin *origin = process->file->origin;
	struct buffer *stack = &process->file->args;
	int64_t weight = table->cells[WEIGHT].at ? -1 : 1;

	json_number_scaled(table->cells[WEIGHT].number,
			   unit == UNIT_TICKS  ? 0
			   : unit == UNIT_TIME ? 6
					       : 3,
			   &weight);
	/* Samples weighed in bytes have no duration, so they are placed end to end. */
	if (unit != UNIT_TICKS && (unit != UNIT_TIME || sample.ts_ns < sampling->laid_until_ns))
		sample.ts_ns = sampling->laid_until_ns;
	if (table->cells[STACK].at) {
		stacks_get(&process->stacks, cell_index(table, STACK), stack);
		sample.flags = unit == UNIT_TICKS ? EVENT_NOMINAL : 0;
		sample.dur_ns = unit == UNIT_TICKS ? process->interval_ns : weight;
	} else {
		stack->len = 0;
		stack_push(stack, label_frame(origin_catalog(origin), "(idle)"));
	}
	if (unit != UNIT_TICKS && weight >= 0 && event_end_ns(&sample) < EVENT_MAX_NS) {
		origin_accept_sample(origin, sample, unit, sample.dur_ns, buffer_str(stack));
		sampling->laid_until_ns = event_end_ns(&sample);
	} else if (unit != UNIT_TICKS || !accept_ticks(sampling, sample, weight)) {
		origin_reject(origin, REASON_BAD_FIELD, (struct position){ 0 },
			      "a sample's weight is negative, as in a comparison, or too large");
	}
}

bool firefox_read_samples(struct firefox_process *process, uint32_t thread, const char *at,
			  int64_t shift_ns)
{
	int64_t now_ns = process->start_ns;
	struct sampling sampling = { .process = process, .laid_until_ns = now_ns };
	struct table table;
	bool any = false;

	table_open(&table, process->document, at, sample_columns);

	enum sample_unit unit = table.has_column[WEIGHT] && !table.has_schema
					? unit_of(process->document, at)
					: UNIT_TICKS;
	struct table ahead = table;

	if (unit == UNIT_TICKS && table.has_column[WEIGHT])
		sampling.layout = choose_layout(process, table);
	table_next(&ahead);
	for (sampling.previous_ns = now_ns; table_next(&table); sampling.previous_ns = now_ns) {
		bool has_next = sampling.layout == TICKS_AFTER && table_next(&ahead);

		if (!any && unit != UNIT_TICKS)
			origin_emit_unit(process->file->origin, thread, unit);
		any = true;
		if (!take_time(process, &table, &now_ns))
			continue;
		sampling.next_ns = now_ns;
		if (!has_next || !read_time(process, &ahead, &sampling.next_ns))
			sampling.next_ns = INT64_MIN;
		read_sample(&sampling, &table,
			    (struct event){ .kind = EVENT_SAMPLE,
					    .thread = thread,
					    .ts_ns = now_ns + shift_ns },
			    unit);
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
