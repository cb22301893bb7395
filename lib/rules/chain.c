#include "lib/rules/chain.h"

#include "lib/base/alloc.h"
#include "lib/model/pause.h"

/* OpenTelemetry's SDKs hold a span for this long before they send it. */
#define EXPORT_DELAY_NS (5 * NS_PER_SECOND)

static bool is_tree_step(const struct step *step)
{
	return step->rule->kind == RULE_KEEP_TREE || step->rule->kind == RULE_SAMPLE;
}

#define EACH_TREE_STEP(step, chain)                                                                \
	for (struct step * (step) = (chain)->steps; (step) < (chain)->steps + (chain)->step_count; \
	     (step)++)                                                                             \
		if (is_tree_step(step))

static void add_steps(struct chain *chain, const struct rules *rules, struct rule_counts *counts,
		      struct str *saved)
{
	for (size_t i = 0; rules && i < rules->count; i++) {
		struct step *step = &chain->steps[chain->step_count++];

		step->rule = &rules->items[i];
		step->counts = counts ? &counts[i] : &chain->uncounted;
		if (step->rule->expression)
			evaluator_init(&step->evaluator, &chain->context.evaluation,
				       step->rule->expression);
		chain->ages_pieces |= rule_matches_by_age(step->rule);
		step->evaluator.takes_piece_as_is = step->rule->kind == RULE_KEEP ||
						    step->rule->kind == RULE_DROP ||
						    step->rule->kind == RULE_SAMPLE;
		if (step->rule->kind == RULE_KEEP_TRACE)
			step->trace_bit = (uint16_t)(1u << chain->keep_trace_count++);
		if (is_tree_step(step))
			windows_load(&step->inherited, WINDOWS_KEPT, saved);
	}
}

static struct time_range latest_earlier_times(const struct track_table *track_table)
{
	struct time_range range = { 0 };

	for (size_t i = 0; i < track_table->process_capacity; i++)
		if (track_table->processes[i].has_earlier)
			time_range_extend(&range, track_table->processes[i].earlier_ns,
					  track_table->processes[i].earlier_ns);
	return range;
}

struct chain *chain_new(const struct chain_options *options)
{
	size_t count = (options->rules[0] ? options->rules[0]->count : 0) +
		       (options->rules[1] ? options->rules[1]->count : 0);
	struct str saved = options->saved;

	if (!count)
		return NULL;

	struct chain *chain = must_alloc(sizeof(*chain));

	chain->context.evaluation = (struct evaluation){ .catalog = options->catalog,
							 .track_table = options->track_table };
	chain->context.keys.catalog = options->catalog;
	chain->context.decisions = options->decisions;
	chain->ages_pieces = chain->is_watched = options->is_watched;
	chain->context.has_neighbours = options->has_neighbours;
	if (rules_count_trees(options->rules[0]) || rules_count_trees(options->rules[1])) {
		chain->context.has_samples =
			track_table_threads_with(options->track_table, 1 << EVENT_SAMPLE);
		chain->context.may_have_pauses = catalog_may_have_pauses(options->catalog);
	}
	chain->steps = must_alloc(count * sizeof(*chain->steps));
	windows_load(&chain->was_withheld, WINDOWS_KEPT, &saved);
	for (size_t i = 0; i < chain->was_withheld.count; i++)
		map_set(&chain->not_yet_seen, chain->was_withheld.items[i].key, 1);
	add_steps(chain, options->rules[0], options->counts[0], &saved);
	add_steps(chain, options->rules[1], options->counts[1], &saved);
	for (struct step *step = chain->steps; step < chain->steps + count; step++)
		if (step->rule->kind == RULE_SAMPLE)
			windows_load(&step->inherited_dropped, WINDOWS_DROPPED, &saved);
	EACH_TREE_STEP(step, chain) {
		step->spans.max_held = SPAN_TREES_MAX_HELD / MAX(options->tree_rule_count, 1);
		span_trees_load(&step->spans, &saved);
	}
	chain->context.saves_spans = options->has_neighbours && !options->is_replay;
	if (chain->context.saves_spans)
		chain->context.earlier = latest_earlier_times(options->track_table);
	return chain;
}

struct chain *chain_new_deciding(struct chain_options options)
{
	options.counts[0] = options.counts[1] = NULL;
	options.is_replay = true;

	struct chain *chain = chain_new(&options);

	chain->context.is_deciding = true;
	return chain;
}

bool chain_has_rule(const struct chain *chain, enum rule_kind kind)
{
	for (size_t i = 0; i < chain->step_count; i++)
		if (chain->steps[i].rule->kind == kind)
			return true;
	return false;
}

void chain_use_preview(struct chain *chain, struct chain *preview)
{
	for (size_t i = 0; i < chain->step_count; i++)
		chain->steps[i].previewed = &preview->steps[i].chosen;
}

/* Most rules cannot match a given name, so its events skip those steps. */
static COLD uint64_t find_applicable_steps(struct chain *chain, const struct event *event)
{
	struct event labels = { .kind = EVENT_SLICE,
				.name = event->name,
				.category = event->category };
	uint64_t steps = 0;

	for (size_t i = 0; i < chain->step_count; i++) {
		struct step *step = &chain->steps[i];
		uint32_t name = step->rule->kind == RULE_RENAME
					? step_new_name(step, &chain->context, labels.name)
					: labels.name;

		if (step->rule->kind == RULE_DROP ? !evaluator_rules_out(&step->evaluator, &labels)
		    : step->rule->kind == RULE_RENAME ? name != labels.name
						      : step->rule->kind != RULE_HIDE_FRAMES)
			steps |= UINT64_C(1) << i;
		labels.name = name;
	}
	return steps;
}

ALWAYS_INLINE uint64_t applicable_steps(struct chain *chain, const struct event *event)
{
	if (event->kind >= EVENT_COUNTER)
		return UINT64_MAX >> (64 - chain->step_count);
	ARRAY_RESERVE(chain->step_masks, chain->step_mask_capacity, event->name + 1ul);

	struct step_mask *step_mask = &chain->step_masks[event->name];

	if (unlikely(!step_mask->known || step_mask->category != event->category))
		*step_mask = (struct step_mask){ find_applicable_steps(chain, event),
						 event->category, true };
	return step_mask->steps;
}

/* Drops an event only when the result is final: the end of an open slice may still add args. */
ALWAYS_INLINE enum verdict judge(struct step *step, const struct event *event)
{
	enum truth truth = evaluate(&step->evaluator, event);

	step->counts->matched += truth == TRUTH_YES;
	if (truth == TRUTH_PENDING)
		return VERDICT_WITHHOLD;
	if (truth != (step->rule->kind == RULE_KEEP ? TRUTH_NO : TRUTH_YES))
		return VERDICT_KEEP;
	return event->flags & EVENT_CONTINUES ? VERDICT_WITHHOLD : VERDICT_DROP;
}

ALWAYS_INLINE enum verdict run_steps(struct chain *chain, const struct event **event)
{
	for (uint64_t left = applicable_steps(chain, *event); left; left &= left - 1) {
		struct step *step = &chain->steps[__builtin_ctzll(left)];
		enum verdict verdict = VERDICT_KEEP;

		switch (step->rule->kind) {
		case RULE_KEEP:
		case RULE_DROP:
			verdict = judge(step, *event);
			break;
		case RULE_KEEP_TREE:
			verdict = step_keep_tree(step, &chain->context, *event);
			break;
		case RULE_KEEP_TRACE:
			verdict = step_keep_trace(step, &chain->context, event);
			break;
		case RULE_SAMPLE:
			verdict = step_sample(step, &chain->context, *event);
			break;
		case RULE_RENAME:
			*event = step_rename(step, &chain->context, *event);
			break;
		case RULE_HIDE_FRAMES:
			*event = step_hide_frames(step, &chain->context, *event);
			break;
		}
		if (verdict != VERDICT_KEEP) {
			step->counts->dropped += verdict == VERDICT_DROP;
			chain->stopped_at = step;
			return verdict;
		}
	}
	return VERDICT_KEEP;
}

static const struct event *make_whole(struct chain *chain, const struct event *piece)
{
	struct buffer *copy = step_copy_buffer(&chain->context, piece);
	struct event_extras extras = event_extras(piece);
	struct event whole = *piece;

	whole.ts_ns = extras.began_ns;
	whole.dur_ns = event_end_ns(piece) - extras.began_ns;
	whole.flags &= (uint16_t)~EVENT_CONTINUED;
	event_append(copy, &whole, event_args(piece), &extras);
	chain->made_whole = true;
	return event_set_flows(copy, event_flows(piece));
}

static const struct event *age_piece(struct chain *chain, const struct event *piece)
{
	buffer_reset(&chain->aged, MiB);

	struct event *aged = buffer_append(&chain->aged, piece, piece->size);

	aged->dur_ns = track_table_open_until_ns(chain->context.evaluation.track_table, piece) -
		       piece->ts_ns;
	aged->flags &= (uint16_t)~EVENT_NOMINAL;
	return aged;
}

static COLD const struct event *apply_to_piece(struct chain *chain, const struct event *piece)
{
	bool is_idle = event_is_idle_piece(piece);

	if (chain->ages_pieces && piece->flags & EVENT_CONTINUES)
		piece = age_piece(chain, piece);
	else if (is_idle)
		return NULL;

	uint64_t key = slice_key(&chain->context.keys, piece);
	bool unwritten = !(piece->flags & EVENT_CONTINUED) ||
			 windows_contain(&chain->was_withheld, (struct window){ .key = key });
	enum verdict verdict = run_steps(chain, &piece);

	map_remove(&chain->not_yet_seen, key);
	if (verdict == VERDICT_WITHHOLD && unwritten)
		windows_add(&chain->withheld, (struct window){ .key = key });
	chain->left_open =
		verdict != VERDICT_KEEP && !unwritten && !(piece->flags & EVENT_CONTINUES);
	if (verdict != VERDICT_KEEP || (is_idle && !unwritten && !chain->is_watched))
		return NULL;
	return unwritten && piece->flags & EVENT_CONTINUED ? make_whole(chain, piece) : piece;
}

ALWAYS_INLINE const struct event *apply(struct chain *chain, const struct event *event)
{
	if (unlikely(event->flags & (EVENT_CONTINUED | EVENT_CONTINUES)) &&
	    event->kind == EVENT_SLICE)
		return apply_to_piece(chain, event);
	return run_steps(chain, &event) == VERDICT_KEEP ? event : NULL;
}

/* An own event goes with its span, unless an expression tells the two apart. */
static bool keeps_own_event(struct chain *chain, struct step *step, const struct event *event,
			    const struct event *span)
{
	enum rule_kind kind = step->rule->kind;
	bool lost_span = step == chain->span_stopped_at;
	bool has_span = !chain->span_stopped_at || step < chain->span_stopped_at;

	if (kind == RULE_HIDE_FRAMES || (has_span && is_tree_step(step)))
		return true;
	if (kind == RULE_SAMPLE)
		return !lost_span && step_sample(step, &chain->context, event) == VERDICT_KEEP;

	enum truth truth = evaluate_own_event(&step->evaluator, event, span);

	if (kind == RULE_DROP)
		return !lost_span && truth != TRUTH_YES;
	return truth == TRUTH_YES || (has_span && truth != TRUTH_NO);
}

static const struct event *apply_to_own_event(struct chain *chain, const struct event *event)
{
	struct event *span = (struct event *)chain->span.data;

	span->name = chain->span_name;
	for (struct step *step = chain->steps; step < chain->steps + chain->step_count; step++) {
		if (step->rule->kind == RULE_RENAME) {
			span->name = step_new_name(step, &chain->context, span->name);
			event = step_rename(step, &chain->context, event);
		} else if (step->rule->kind == RULE_KEEP_TRACE
				   ? step_keep_trace(step, &chain->context, &event) != VERDICT_KEEP
				   : !keeps_own_event(chain, step, event, span)) {
			return NULL;
		}
	}
	return event;
}

static bool follows_its_span(const struct chain *chain, const struct span_context *own)
{
	const struct span_context *span =
		chain->span.len ? span_context_of((const struct event *)chain->span.data) : NULL;

	return span && span->span_id == own->span_id &&
	       trace_id_equal(span->trace_id, own->trace_id);
}

static NOINLINE const struct event *apply_in_trace(struct chain *chain, const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (span->flags & SPAN_OWN_EVENT && follows_its_span(chain, span))
		return apply_to_own_event(chain, event);
	/* A look-back skips a span that is written already, and what was dropped from it stays so.
	 */
	if (span->flags & SPAN_OWN_EVENT && chain->context.looking_back)
		return NULL;
	chain->stopped_at = NULL;

	const struct event *kept = apply(chain, event);

	if (event->kind != EVENT_SLICE)
		return kept;
	buffer_reset(&chain->span, MiB);
	buffer_append(&chain->span, event, event->size);
	chain->span_name = event->name;
	chain->span_stopped_at = chain->stopped_at;
	for (struct step *step = chain->stopped_at;
	     step && ++step < chain->steps + chain->step_count;)
		if (is_tree_step(step))
			step_pass_over(step, &chain->context, event);
	return kept;
}

const struct event *chain_apply(struct chain *chain, const struct event *event)
{
	chain->made_whole = chain->left_open = false;
	if (unlikely(event->kind == EVENT_LOSS))
		return event;
	return event_is_in_trace(event) ? apply_in_trace(chain, event) : apply(chain, event);
}

bool chain_end_segment(struct chain *chain)
{
	bool may_find_more = false;

	chain->span.len = 0;
	EACH_TREE_STEP(step, chain) {
		may_find_more |= span_trees_end(&step->spans);
		chain->context.trees_cut +=
			step->rule->kind == RULE_KEEP_TREE &&
			span_trees_forget_younger(&step->spans, EXPORT_DELAY_NS);
		open_trees_free(&step->kept);
		open_trees_free(&step->dropped);
		step->kept = step->dropped = (struct open_trees){ 0 };
	}
	return may_find_more ||
	       (chain->context.has_dropped_early_slice && chain->context.look_backs);
}

void chain_note_earlier(struct chain *chain, const struct event *event)
{
	if (chain_looks_back_for(chain, event))
		EACH_TREE_STEP(step, chain)
			if (step->rule->kind == RULE_KEEP_TREE)
				span_trees_note_earlier(&step->spans, event);
}

bool chain_join_spans(struct chain *chain)
{
	bool has_current = chain->context.has_dropped_early_slice && chain->context.look_backs;

	EACH_TREE_STEP(step, chain) {
		has_current |= span_trees_join(&step->spans);
		chain->context.trees_cut += step->spans.lost_edges;
	}
	return has_current;
}

bool chain_looks_back_for(const struct chain *chain, const struct event *event)
{
	return (event_is_in_trace(event) ||
		(event->kind == EVENT_SAMPLE && span_context_of(event))) &&
	       map_get(&chain->context.traces, trace_id_hash(span_context_of(event)->trace_id));
}

bool chain_may_look_back(const struct chain *chain)
{
	for (size_t i = 0; i < chain->step_count; i++)
		if (is_tree_step(&chain->steps[i]) && chain->context.has_neighbours)
			return true;
	/* A piece that is aged may outlast the time axis. */
	return chain->was_withheld.count ||
	       (chain->ages_pieces && chain->context.evaluation.track_table->has_silent_pieces);
}

void chain_save(struct chain *chain, struct buffer *out)
{
	struct windows silent = { 0 };

	/* Keep the withheld slices of a process that sent nothing: they have no piece in this
	 * segment. */
	for (size_t i = 0; i < chain->was_withheld.count; i++)
		if (map_get(&chain->not_yet_seen, chain->was_withheld.items[i].key))
			windows_add(&silent, chain->was_withheld.items[i]);
	windows_save(out, WINDOWS_KEPT, &silent, &chain->withheld, CHAIN_MAX_WITHHELD);
	windows_free(&silent);
	EACH_TREE_STEP(step, chain)
		windows_save(out, WINDOWS_KEPT, &step->inherited, &step->last_kept,
			     TREES_MAX_SAVED);
	/* The rest comes last, since an older checkpoint ends before it. */
	for (struct step *step = chain->steps; step < chain->steps + chain->step_count; step++)
		if (step->rule->kind == RULE_SAMPLE)
			windows_save(out, WINDOWS_DROPPED, &step->inherited_dropped,
				     &step->last_dropped, TREES_MAX_SAVED);
	EACH_TREE_STEP(step, chain)
		span_trees_save(&step->spans, out);
}

void chain_free(struct chain *chain)
{
	if (!chain)
		return;
	for (struct step *step = chain->steps; step < chain->steps + chain->step_count; step++) {
		evaluator_free(&step->evaluator);
		open_trees_free(&step->kept);
		open_trees_free(&step->dropped);
		windows_free(&step->inherited);
		windows_free(&step->chosen);
		windows_free(&step->inherited_dropped);
		windows_free(&step->last_kept);
		windows_free(&step->last_dropped);
		windows_free(&step->enclosing);
		span_trees_free(&step->spans);
		free(step->known);
	}
	matcher_free(&chain->context.evaluation.matcher);
	track_keys_free(&chain->context.keys);
	buffer_free(&chain->context.copies[0]);
	buffer_free(&chain->context.copies[1]);
	buffer_free(&chain->context.text);
	free(chain->context.look_backs);
	map_free(&chain->context.traces);
	buffer_free(&chain->span);
	buffer_free(&chain->aged);
	windows_free(&chain->was_withheld);
	windows_free(&chain->withheld);
	map_free(&chain->not_yet_seen);
	free(chain->step_masks);
	free(chain->steps);
	free(chain);
}
