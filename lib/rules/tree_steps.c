/* The rules that decide on whole trees: keep_tree and sample. */
#include "lib/base/alloc.h"
#include "lib/model/args.h"
#include "lib/rules/step.h"

static void note_look_back(struct step_context *context, const struct event *root,
			   struct window window)
{
	uint32_t process = catalog_process_of(context->evaluation.catalog, root->thread);
	const struct process_info *entry = &context->evaluation.track_table->processes[process];

	if (!entry->has_earlier || window.start_ns > entry->earlier_ns)
		return;
	ARRAY_RESERVE(context->look_backs, context->look_back_capacity, process + 1ul);
	time_range_extend(&context->look_backs[process], window.start_ns, window.end_ns);
}

/* Late children belong to the roots that ended last. */
static void hand_on(struct windows *windows, const struct step_context *context,
		    const struct event *root, struct window window)
{
	int64_t last_ns = process_info_of(context->evaluation.track_table, root->thread)->last_ns;

	windows_add_if_young(windows, window, last_ns - MIN(event_nesting_end_ns(root), last_ns),
			     TREES_MAX_SAVED);
}

/* A root that may have events in other segments, or samples, leaves windows for them. */
static void choose(struct step *step, struct step_context *context, const struct event *root,
		   bool with_samples)
{
	const struct process_info *process =
		process_info_of(context->evaluation.track_table, root->thread);
	bool has_samples =
		context->evaluation.track_table->threads[root->thread].kinds & 1 << EVENT_SAMPLE;

	context->trees_cut += !open_trees_add(&step->kept, context->evaluation.catalog, root);
	if (!context->has_neighbours) {
		if (with_samples && has_samples)
			windows_add(&step->chosen, sample_window_of(&context->keys, root));
		return;
	}

	struct window window = window_of(&context->keys, root);

	hand_on(&step->last_kept, context, root, window);
	if (with_samples)
		hand_on(&step->last_kept, context, root, sample_window_of(&context->keys, root));
	if (!(with_samples && has_samples) &&
	    !(process->has_earlier && window.start_ns <= process->earlier_ns))
		return;
	if (step->chosen.count >= TREES_MAX_WINDOWS) {
		context->trees_cut++;
		return;
	}
	windows_add(&step->chosen, window);
	if (with_samples)
		windows_add(&step->chosen, sample_window_of(&context->keys, root));
	note_look_back(context, root, window);
}

/* Children that arrive in a later segment would otherwise be taken for roots. */
static void refuse(struct step *step, struct step_context *context, const struct event *root)
{
	open_trees_add(&step->dropped, context->evaluation.catalog, root);
	if (context->has_neighbours)
		hand_on(&step->last_refused, context, root, window_of(&context->keys, root));
}

static bool in_windows(struct windows *windows, struct step_context *context,
		       const struct event *event)
{
	return windows->count && windows_hold(windows, window_of(&context->keys, event));
}

static bool in_kept_tree(struct step *step, struct step_context *context, const struct event *event)
{
	return open_trees_hold(&step->kept, context->evaluation.catalog, event) ||
	       (event->kind == EVENT_SAMPLE && in_windows(&step->chosen, context, event)) ||
	       in_windows(&step->inherited, context, event);
}

enum verdict step_keep_tree(struct step *step, struct step_context *context,
			    const struct event *event)
{
	if (context->looking_back)
		return in_windows(&step->chosen, context, event) ? VERDICT_KEEP : VERDICT_DROP;
	/* A slice is judged when it ends, as is whether it lies inside one that is kept. */
	if (event->flags & EVENT_CONTINUES)
		return VERDICT_WITHHOLD;

	bool is_inside = in_kept_tree(step, context, event);

	if (evaluate(&step->evaluator, event) != TRUTH_YES)
		return is_inside ? VERDICT_KEEP : VERDICT_DROP;
	step->counts->matched++;
	if (event->kind == EVENT_SLICE && (!is_inside || event_is_async(event)))
		choose(step, context, event, true);
	return VERDICT_KEEP;
}

/* The same tree gets the same lot in every run. Trees of one trace_id get it on every host. */
static double lot_of(struct step_context *context, const struct event *root)
{
	struct catalog *catalog = context->evaluation.catalog;
	struct arg trace = root->args_bytes
				   ? args_find(catalog, event_args(root),
					       catalog_add_own_text(catalog, STR("trace_id")))
				   : (struct arg){ 0 };
	int64_t began_ns =
		event_extras(root).began_ns -
		process_info_of(context->evaluation.track_table, root->thread)->clock_shift_ns;
	uint64_t hash;

	if (trace.type == ARG_STRING)
		hash = hash_str(trace.text, 0);
	else
		hash = hash_str(
			catalog_text(catalog, root->name),
			hash_pair(
				(uint64_t)began_ns,
				event_is_async(root)
					? event_id(root)
					: (uint64_t)catalog_thread(catalog, root->thread).number));
	return (double)(hash >> 11) * 0x1p-53;
}

/* Counters and stack samples belong to no tree here: a share of either would only be wrong. */
enum verdict step_sample(struct step *step, struct step_context *context, const struct event *event)
{
	const struct expression *roots = step->rule->expression;

	if (context->looking_back)
		return roots || event->kind == EVENT_SAMPLE ||
				       in_windows(&step->chosen, context, event)
			       ? VERDICT_KEEP
			       : VERDICT_DROP;
	if (event->kind == EVENT_COUNTER || event->kind == EVENT_SAMPLE ||
	    in_kept_tree(step, context, event))
		return VERDICT_KEEP;
	if (open_trees_hold(&step->dropped, context->evaluation.catalog, event) ||
	    in_windows(&step->inherited_refused, context, event))
		return VERDICT_DROP;
	if (roots && evaluate(&step->evaluator, event) != TRUTH_YES)
		return VERDICT_KEEP;

	bool kept = lot_of(context, event) < step->rule->share;

	step->counts->matched += kept;
	if (event->kind == EVENT_SLICE && kept)
		choose(step, context, event, false);
	else if (event->kind == EVENT_SLICE)
		refuse(step, context, event);
	return kept ? VERDICT_KEEP : VERDICT_DROP;
}
