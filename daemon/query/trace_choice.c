#include "daemon/query/trace_choice.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "daemon/query/span_times.h"
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/model/pause.h"
#include "lib/rules/trace_ids.h"

/* VERSION-TRACE-PARENT-FLAGS, of 2, 32, 16 and 2 digits. */
#define TRACEPARENT_BYTES 55

/* An error lists this many of the traces that could be meant. */
#define MAX_LISTED 8

struct trace_choice {
	struct str wanted;
	struct trace_candidate {
		struct trace_id id;
		char text[UINT8_MAX + 1]; /* the id as it is shown */
		bool is_named;
	} candidates[MAX_LISTED], others[MAX_LISTED], exact;
	size_t candidate_count, other_count; /* each stops at one more than is listed */
	struct span_times span_times;
	struct event_consumer finder;
	struct event_filter filter;
};

static struct str without_blanks(struct str text)
{
	while (text.len && isspace((unsigned char)*text.data))
		text = str_after(text, 1);
	while (text.len && isspace((unsigned char)str_end(text)[-1]))
		text.len--;
	return text;
}

static struct str id_in(const char *given)
{
	struct str text = without_blanks(str_of(given)), value = text;
	uint64_t half;

	if (!strncasecmp(text.data, "traceparent:", strlen("traceparent:")))
		value = without_blanks(str_after(text, strlen("traceparent:")));
	if (value.len < TRACEPARENT_BYTES || value.data[2] != '-' ||
	    value.data[3 + TRACE_ID_DIGITS] != '-' ||
	    !span_id_parse((struct str){ value.data + 3, SPAN_ID_DIGITS }, &half))
		return text;
	return (struct str){ value.data + 3, TRACE_ID_DIGITS };
}

static bool is_exact(const struct trace_choice *choice, const struct event *event, struct str text)
{
	const struct span_context *span = span_context_of(event);

	return span->flags & SPAN_NAMED_TRACE ? str_equal(text, choice->wanted)
					      : trace_id_is(span->trace_id, choice->wanted);
}

static bool has_prefix(const struct trace_choice *choice, struct str text)
{
	return choice->wanted.len && text.len >= choice->wanted.len &&
	       !strncasecmp(text.data, choice->wanted.data, choice->wanted.len);
}

/* A name is one candidate, though each host has its own trace of that name. */
static bool is_of(const struct trace_candidate *candidate, const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	char digits[TRACE_ID_DIGITS];

	return span->flags & SPAN_NAMED_TRACE
		       ? candidate->is_named &&
				 str_is(trace_id_text(event, digits), candidate->text)
		       : trace_id_equal(span->trace_id, candidate->id);
}

static struct trace_candidate candidate_of(const struct event *event, struct str text)
{
	const struct span_context *span = span_context_of(event);
	struct trace_candidate candidate = { .id = span->trace_id,
					     .is_named = span->flags & SPAN_NAMED_TRACE };

	snprintf(candidate.text, sizeof(candidate.text), "%.*s", STR_ARG(text));
	return candidate;
}

static void list(struct trace_candidate *listed, size_t *count, const struct event *event,
		 struct str text)
{
	if (*count > MAX_LISTED)
		return;
	for (size_t i = 0; i < *count; i++)
		if (is_of(&listed[i], event))
			return;
	if (*count < MAX_LISTED)
		listed[*count] = candidate_of(event, text);
	++*count;
}

bool trace_choice_may_need(struct trace_choice *choice, const struct event *event)
{
	char digits[TRACE_ID_DIGITS];

	if (event->kind == EVENT_COUNTER || event->kind == EVENT_LOSS)
		return false;
	/* Without a context, only the timeline can tell its trace, by the slices around it. */
	if (!span_context_of(event) || event->kind == EVENT_BEGIN || event->kind == EVENT_END)
		return true;

	struct str text = trace_id_text(event, digits);

	if (has_prefix(choice, text) || is_exact(choice, event, text))
		return true;
	list(choice->others, &choice->other_count, event, text);
	return false;
}

static bool passes(struct event_filter *filter, const struct event *event)
{
	return trace_choice_may_need(CONTAINER_OF(filter, struct trace_choice, filter), event);
}

struct event_filter *trace_choice_filter(struct trace_choice *choice)
{
	return choice ? &choice->filter : NULL;
}

static void find(struct event_consumer *consumer, const struct event *event)
{
	struct trace_choice *choice = CONTAINER_OF(consumer, struct trace_choice, finder);
	char digits[TRACE_ID_DIGITS];

	if (!span_context_of(event) || *choice->exact.text)
		return;

	struct str text = trace_id_text(event, digits);

	if (is_exact(choice, event, text))
		choice->exact = candidate_of(event, text);
	else if (has_prefix(choice, text))
		list(choice->candidates, &choice->candidate_count, event, text);
	else
		list(choice->others, &choice->other_count, event, text);
}

bool trace_choice_has(const struct trace_choice *choice, const struct event *event)
{
	if (span_context_of(event))
		return is_of(&choice->exact, event);
	if (!choice->span_times.count)
		return false;
	if (event->kind == EVENT_SAMPLE)
		return sample_goes_by_time(event) && span_times_cover(&choice->span_times, event);
	return event_is_pause(choice->span_times.catalog, event) &&
	       span_times_overlap(&choice->span_times, event);
}

static void note_span(struct event_consumer *consumer, const struct event *event)
{
	struct trace_choice *choice = CONTAINER_OF(consumer, struct trace_choice, finder);

	if (event->kind == EVENT_SLICE && span_context_of(event) && is_of(&choice->exact, event))
		span_times_add(&choice->span_times, event);
}

int trace_choice_find_samples(struct trace_choice *choice, struct timeline *timeline)
{
	const struct track_table *track_table = timeline_track_table(timeline);

	if (!track_table_threads_with(track_table, 1u << EVENT_SAMPLE) &&
	    !catalog_may_have_pauses(track_table->catalog))
		return 0;
	choice->span_times.catalog = track_table->catalog;
	choice->finder.put = note_span;

	int err = timeline_drain(timeline, &choice->finder);

	span_times_sort(&choice->span_times);
	return err;
}

void trace_choice_free(struct trace_choice *choice)
{
	if (choice)
		span_times_free(&choice->span_times);
	free(choice);
}

struct trace_choice *trace_choice_new(const char *text)
{
	struct trace_choice *choice = must_alloc(sizeof(*choice));

	choice->wanted = id_in(text);
	choice->finder.put = find;
	choice->filter.passes = passes;
	return choice;
}

int trace_choice_search(struct trace_choice *choice, struct timeline *timeline)
{
	return timeline_drain(timeline, &choice->finder);
}

static void append_list(struct buffer *out, const struct trace_candidate *listed, size_t count)
{
	for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
		buffer_format(out, "\n  ");
		utf8_append_printable(out, str_of(listed[i].text));
	}
	if (count > MAX_LISTED)
		buffer_format(out, "\n  and more");
}

int trace_choice_decide(struct trace_choice *choice, struct error *error)
{
	struct buffer listed = { 0 };

	if (!*choice->exact.text && choice->candidate_count == 1)
		choice->exact = choice->candidates[0];
	if (*choice->exact.text)
		return 0;
	if (choice->candidate_count) {
		append_list(&listed, choice->candidates, choice->candidate_count);
		error_set(error, 0, "several trace ids start with \"%.*s\"; give more of one:%.*s",
			  STR_ARG(choice->wanted), STR_ARG(buffer_str(&listed)));
	} else {
		append_list(&listed, choice->others, choice->other_count);
		error_set(error, 0, "no trace id starts with \"%.*s\"; %s%.*s",
			  STR_ARG(choice->wanted),
			  choice->other_count ? "the traces are:" : "no event has a trace id",
			  STR_ARG(buffer_str(&listed)));
	}
	buffer_free(&listed);
	return -ENOENT;
}

struct str trace_choice_wanted(const struct trace_choice *choice)
{
	return choice->wanted;
}

void trace_choice_offer(struct trace_choice *choice, struct str id, bool is_exact)
{
	struct trace_candidate *candidate = &choice->exact;

	if (!is_exact) {
		size_t count = choice->candidate_count;

		for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
			if (str_is(id, choice->candidates[i].text))
				return;
		choice->candidate_count = MIN(count, MAX_LISTED) + 1;
		if (count >= MAX_LISTED)
			return;
		candidate = &choice->candidates[count];
	}
	snprintf(candidate->text, sizeof(candidate->text), "%.*s", STR_ARG(id));
}

int trace_choice_decide_offered(struct trace_choice *choice, struct buffer *id, struct error *error)
{
	int err = *choice->exact.text || choice->candidate_count
			  ? trace_choice_decide(choice, error)
			  : error_set(error, -ENOENT, "no trace id starts with \"%.*s\"",
				      STR_ARG(choice->wanted));

	buffer_append_str(id, str_of(choice->exact.text));
	return err;
}
