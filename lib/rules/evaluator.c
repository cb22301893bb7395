/* Each comparison is computed once per text or frame, and cached by its number. */
#include "lib/rules/evaluator.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/model/args.h"
#include "lib/model/stack.h"

#define LABEL_FIELDS (1u << OF_NAME | 1u << OF_CAT)
#define THREAD_FIELDS (1u << OF_PID | 1u << OF_TID | 1u << OF_PROCESS | 1u << OF_THREAD)

struct comparison {
	uint8_t *known; /* 0, or 1 + the result */
	size_t known_capacity;
	/* keys[i][k] is the parts i to k of the path joined by dots, as flat attributes
	 * spell them. */
	uint32_t keys[EXPRESSION_MAX_PATH][EXPRESSION_MAX_PATH];
	int64_t indexes[EXPRESSION_MAX_PATH]; /* -1 unless the part is a number */
};

static void bind_paths(struct evaluator *evaluator, const struct term *term)
{
	struct buffer joined = { 0 };

	for (; term; term = term->next) {
		bind_paths(evaluator, term->operands);
		for (unsigned i = 0; i < term->path_length; i++) {
			struct comparison *comparison = &evaluator->comparisons[term->index];

			if (!decimal_to_integer(buffer_str(&term->path[i]),
						&comparison->indexes[i]))
				comparison->indexes[i] = -1;
			joined.len = 0;
			for (unsigned k = i; k < term->path_length; k++) {
				buffer_append(&joined, ".", k > i);
				buffer_append_str(&joined, buffer_str(&term->path[k]));
				comparison->keys[i][k] = catalog_add_own_text(
					evaluator->shared->catalog, buffer_str(&joined));
			}
		}
	}
	buffer_free(&joined);
}

void evaluator_init(struct evaluator *evaluator, struct evaluation *shared,
		    const struct expression *expression)
{
	*evaluator = (struct evaluator){
		.shared = shared,
		.expression = expression,
		.comparisons = must_alloc(expression->comparison_count * sizeof(struct comparison)),
		.truth_of_thread = TRUTH_UNKNOWN,
	};
	bind_paths(evaluator, expression->root);
}

void evaluator_free(struct evaluator *evaluator)
{
	for (unsigned i = 0; evaluator->expression && i < evaluator->expression->comparison_count;
	     i++)
		free(evaluator->comparisons[i].known);
	free(evaluator->comparisons);
}

bool evaluation_finds(struct evaluation *shared, const struct pattern *pattern, struct str text)
{
	enum pattern_result result = pattern_find(pattern, &shared->matcher, text);

	shared->patterns_given_up += result == PATTERN_GAVE_UP;
	return result == PATTERN_YES;
}

static enum truth truth_of(bool holds)
{
	return holds ? TRUTH_YES : TRUTH_NO;
}

static bool compare_number(const struct term *term, long double number)
{
	long double limit = term->values[0].number;

	switch (term->operation) {
	case OP_LESS:
		return number < limit;
	case OP_AT_MOST:
		return number <= limit;
	case OP_GREATER:
		return number > limit;
	case OP_AT_LEAST:
		return number >= limit;
	default:
		for (size_t i = 0; i < term->value_count; i++)
			if (term->values[i].type == VALUE_NUMBER &&
			    number == term->values[i].number)
				return true;
		return false;
	}
}

/* A string that holds a number also compares as that number. */
static bool compare_text(struct evaluator *evaluator, const struct term *term, struct str text)
{
	bool wants_number = false;
	int64_t integer;
	double real;

	if (term->operation == OP_MATCH)
		return evaluation_finds(evaluator->shared, term->pattern, text);
	for (size_t i = 0; i < term->value_count; i++) {
		if (term->values[i].type == VALUE_TEXT &&
		    str_equal(text, buffer_str(&term->values[i].text)))
			return true;
		wants_number |= term->values[i].type == VALUE_NUMBER;
	}
	if (wants_number && decimal_to_integer(text, &integer))
		return compare_number(term, integer);
	return wants_number && decimal_to_double(text, &real) && compare_number(term, real);
}

static bool compare_integer(struct evaluator *evaluator, const struct term *term, int64_t integer)
{
	char text[24];

	if (term->value_count == 1 && term->values[0].type == VALUE_NUMBER)
		return compare_number(term, integer);
	return compare_text(
		evaluator, term,
		(struct str){ text, (size_t)snprintf(text, sizeof(text), "%" PRId64, integer) });
}

static bool compare_categories(struct evaluator *evaluator, const struct term *term,
			       struct str list)
{
	if (compare_text(evaluator, term, list))
		return true;
	for (const char *at = list.data, *comma = memchr(at, ',', list.len); comma;
	     at = comma + 1) {
		comma = memchr(at, ',', (size_t)(str_end(list) - at));
		while (at < str_end(list) && *at == ' ')
			at++;
		if (compare_text(evaluator, term, str_between(at, comma ? comma : str_end(list))))
			return true;
		if (!comma)
			break;
	}
	return false;
}

static bool compare_identity(struct evaluator *evaluator, const struct term *term,
			     struct identity id)
{
	if (id.text)
		return compare_text(evaluator, term,
				    catalog_text(evaluator->shared->catalog, id.text));
	return id.number != ID_ABSENT && compare_integer(evaluator, term, id.number);
}

/* A counter matches by its track's name, or by its own name, which is a prefix of that. */
static bool compare_track(struct evaluator *evaluator, const struct term *term, struct str track)
{
	const char *end =
		memmem(track.data, track.len, COUNTER_ID_PREFIX, strlen(COUNTER_ID_PREFIX));

	end = end ? end : memrchr(track.data, ' ', track.len);
	return compare_text(evaluator, term, track) ||
	       (end && compare_text(evaluator, term, str_between(track.data, end)));
}

/* `id` is a text, a frame, a thread or an index in expression_kinds, depending on the field. For a
 * name it is twice the text's number, plus 1 for a counter. */
static COLD bool compare_id(struct evaluator *evaluator, const struct term *term, uint32_t id)
{
	const struct catalog *catalog = evaluator->shared->catalog;
	const struct track_table *track_table = evaluator->shared->track_table;

	switch (term->field) {
	case OF_NAME:
		return (id % 2 ? compare_track : compare_text)(evaluator, term,
							       catalog_text(catalog, id / 2));
	case OF_CAT:
		return compare_categories(evaluator, term, catalog_text(catalog, id));
	case OF_KIND:
		return compare_text(evaluator, term, str_of(expression_kinds[id]));
	case OF_PID:
		return compare_identity(evaluator, term,
					catalog_process(catalog, catalog_process_of(catalog, id)));
	case OF_TID:
		return compare_identity(evaluator, term, catalog_thread(catalog, id));
	case OF_PROCESS:
		return compare_text(
			evaluator, term,
			catalog_text(catalog, process_info_of(track_table, id)->name
						      ? process_info_of(track_table, id)->name
						      : process_info_of(track_table, id)->program));
	case OF_THREAD:
		return compare_text(
			evaluator, term,
			catalog_text(catalog, track_table->threads[id].name
						      ? track_table->threads[id].name
						      : catalog_thread(catalog, id).text));
	case OF_FRAME:
		return compare_text(evaluator, term,
				    catalog_text(catalog, catalog_frame(catalog, id).name)) ||
		       compare_text(evaluator, term,
				    catalog_text(catalog, catalog_frame(catalog, id).file));
	default:
		return compare_text(evaluator, term, catalog_text(catalog, id));
	}
}

ALWAYS_INLINE bool compare_cached(struct evaluator *evaluator, const struct term *term, uint32_t id)
{
	struct comparison *comparison = &evaluator->comparisons[term->index];

	ARRAY_RESERVE(comparison->known, comparison->known_capacity, id + 1ul);
	if (unlikely(!comparison->known[id]))
		comparison->known[id] = 1 + compare_id(evaluator, term, id);
	return comparison->known[id] - 1;
}

static struct arg find_path(const struct catalog *catalog, const struct comparison *comparison,
			    unsigned length, unsigned from, struct str entries, bool in_array)
{
	struct arg found = { .type = ARG_END };
	int64_t index = 0;

	for (const char *at = entries.data; at < str_end(entries); index++) {
		struct arg arg = arg_take_whole(catalog, &at);

		for (unsigned k = from; k < (in_array ? from + 1 : length); k++) {
			if (in_array ? index != comparison->indexes[k]
				     : arg.key != comparison->keys[from][k])
				continue;

			struct arg inner = k + 1 == length ? arg
					   : arg_has_entries(arg.type)
						   ? find_path(catalog, comparison, length, k + 1,
							       arg.text, arg.type == ARG_ARRAY)
						   : found;

			found = inner.type == ARG_END ? found : inner;
		}
	}
	return found;
}

static bool compare_arg(struct evaluator *evaluator, const struct term *term, struct str args)
{
	struct arg arg = find_path(evaluator->shared->catalog, &evaluator->comparisons[term->index],
				   term->path_length, 0, args, false);

	if (term->operation == OP_PRESENT)
		return arg.type != ARG_END && arg.type != ARG_NULL && arg.type != ARG_FALSE;
	if (arg.type == ARG_INTEGER)
		return compare_integer(evaluator, term, arg.integer);
	if (arg.type == ARG_STRING || arg.type == ARG_NUMBER)
		return compare_text(evaluator, term, arg.text);
	for (size_t i = 0; i < term->value_count && !arg_has_entries(arg.type); i++)
		if (term->values[i].type == (arg.type == ARG_TRUE    ? VALUE_TRUE
					     : arg.type == ARG_FALSE ? VALUE_FALSE
								     : VALUE_NULL))
			return true;
	return false;
}

/* A piece is compared by the whole slice's duration so far. The result is pending while that can
 * still grow past the limit. */
static enum truth compare_duration(const struct term *term, const struct event *slice)
{
	int64_t dur_ns = unlikely(slice->flags & EVENT_CONTINUED)
				 ? event_end_ns(slice) - event_extras(slice).began_ns
				 : slice->dur_ns;

	for (size_t i = 0; unlikely(slice->flags & EVENT_CONTINUES) && i < term->value_count; i++)
		if (dur_ns <= term->values[i].number)
			return TRUTH_PENDING;
	return truth_of(compare_number(term, dur_ns));
}

static bool has_frame(struct evaluator *evaluator, const struct term *term, struct str stack)
{
	uint32_t frame;

	EACH_FRAME(frame, stack)
		if (compare_cached(evaluator, term, frame))
			return true;
	return false;
}

/* `kind` is an index in expression_kinds. An async slice is both "slice" and "async". */
static bool is_of_kind(struct evaluator *evaluator, const struct term *term,
		       const struct event *event)
{
	uint32_t kind = event->kind == EVENT_SLICE     ? 0
			: event->kind == EVENT_INSTANT ? 2
			: event->kind == EVENT_COUNTER ? 3
			: event->kind == EVENT_SAMPLE  ? 4
						       : 5;

	return compare_cached(evaluator, term, kind) ||
	       (event_is_async(event) && compare_cached(evaluator, term, 1));
}

ALWAYS_INLINE enum truth compare(struct evaluator *evaluator, const struct term *term,
				 const struct event *event)
{
	bool is_sample = event->kind == EVENT_SAMPLE;

	switch (term->field) {
	case OF_NAME:
		return is_sample ? TRUTH_UNKNOWN
				 : truth_of(compare_cached(evaluator, term,
							   2 * event->name +
								   (event->kind == EVENT_COUNTER)));
	case OF_CAT:
		return is_sample ? TRUTH_UNKNOWN
				 : truth_of(compare_cached(evaluator, term, event->category));
	case OF_KIND:
		return truth_of(is_of_kind(evaluator, term, event));
	case OF_DUR:
		return event->kind == EVENT_SLICE ? compare_duration(term, event) : TRUTH_UNKNOWN;
	case OF_SOURCE:
		return truth_of(compare_cached(evaluator, term, event->source));
	case OF_FRAME:
		return is_sample ? truth_of(has_frame(evaluator, term, event_stack(event)))
				 : TRUTH_UNKNOWN;
	case OF_ARGS:
		return is_sample || event->kind == EVENT_COUNTER
			       ? TRUTH_UNKNOWN
			       : truth_of(compare_arg(evaluator, term, event_args(event)));
	default:
		return truth_of(compare_cached(evaluator, term, event->thread));
	}
}

/* `fields` has a bit for each field that is looked at. The others count as unknown. */
static enum truth evaluate_term(struct evaluator *evaluator, const struct term *term,
				const struct event *event, unsigned fields)
{
	if (term->operation > OP_NOT)
		return fields >> term->field & 1 ? compare(evaluator, term, event) : TRUTH_UNKNOWN;

	enum truth decisive = term->operation == OP_OR ? TRUTH_YES : TRUTH_NO,
		   result = TRUTH_YES - decisive;

	for (const struct term *operand = term->operands; operand && result != decisive;
	     operand = operand->next) {
		enum truth truth = evaluate_term(evaluator, operand, event, fields);

		if (truth != TRUTH_YES - decisive && (truth == decisive || result != TRUTH_PENDING))
			result = truth;
	}
	return term->operation == OP_NOT && (result == TRUTH_YES || result == TRUTH_NO)
		       ? TRUTH_YES - result
		       : result;
}

enum truth evaluate(struct evaluator *evaluator, const struct event *event)
{
	const struct term *root = evaluator->expression->root;

	if (unlikely(evaluator->thread != event->thread)) {
		evaluator->thread = event->thread;
		evaluator->truth_of_thread = evaluate_term(evaluator, root, event, THREAD_FIELDS);
	}
	return evaluator->truth_of_thread != TRUTH_UNKNOWN
		       ? evaluator->truth_of_thread
		       : evaluate_term(evaluator, root, event, UINT_MAX);
}

bool evaluator_rules_out(struct evaluator *evaluator, const struct event *event)
{
	return evaluate_term(evaluator, evaluator->expression->root, event, LABEL_FIELDS) ==
	       TRUTH_NO;
}
