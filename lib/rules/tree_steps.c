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

/* Saves a root's window for later segments. The roots that ended last are preferred, since late
 * children belong to them. */
static void save_for_later(struct windows *windows, const struct step_context *context,
			   const struct event *root, struct window window)
{
	int64_t last_ns = process_info_of(context->evaluation.track_table, root->thread)->last_ns;

	windows_add_if_young(windows, window, last_ns - MIN(event_nesting_end_ns(root), last_ns),
			     TREES_MAX_SAVED);
}

/* Marks a root as kept. If it may have samples, or events in other segments, also records its
 * windows. */
static void keep_root(struct step *step, struct step_context *context, const struct event *root,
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

	save_for_later(&step->last_kept, context, root, window);
	if (with_samples)
		save_for_later(&step->last_kept, context, root,
			       sample_window_of(&context->keys, root));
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

/* Marks a root as dropped, so that children in a later segment are not mistaken for roots. */
static void drop_root(struct step *step, struct step_context *context, const struct event *root)
{
	open_trees_add(&step->dropped, context->evaluation.catalog, root);
	if (context->has_neighbours)
		save_for_later(&step->last_dropped, context, root, window_of(&context->keys, root));
}

static bool in_windows(struct windows *windows, struct step_context *context,
		       const struct event *event)
{
	return windows->count && windows_contain(windows, window_of(&context->keys, event));
}

static bool in_kept_tree(struct step *step, struct step_context *context, const struct event *event)
{
	return open_trees_contain(&step->kept, context->evaluation.catalog, event) ||
	       (event->kind == EVENT_SAMPLE && in_windows(&step->chosen, context, event)) ||
	       in_windows(&step->inherited, context, event);
}

enum verdict step_keep_tree(struct step *step, struct step_context *context,
			    const struct event *event)
{
	if (context->looking_back)
		return in_windows(&step->chosen, context, event) ? VERDICT_KEEP : VERDICT_DROP;
	/* A slice is evaluated when it ends. Only then is it known whether a kept slice contains
	 * it. */
	if (event->flags & EVENT_CONTINUES)
		return VERDICT_WITHHOLD;

	bool is_inside = in_kept_tree(step, context, event);

	if (evaluate(&step->evaluator, event) != TRUTH_YES)
		return is_inside ? VERDICT_KEEP : VERDICT_DROP;
	step->counts->matched++;
	if (event->kind == EVENT_SLICE && (!is_inside || event_is_async(event)))
		keep_root(step, context, event, true);
	return VERDICT_KEEP;
}

/* A hash in [0, 1) that is the same for a tree in every run, and for all trees with one trace_id on
 * every host. */
static double sampling_hash(struct step_context *context, const struct event *root)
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

/* Counters and stack samples are always kept, since a fraction of them would be misleading. */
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
	if (open_trees_contain(&step->dropped, context->evaluation.catalog, event) ||
	    in_windows(&step->inherited_dropped, context, event))
		return VERDICT_DROP;
	if (roots && evaluate(&step->evaluator, event) != TRUTH_YES)
		return VERDICT_KEEP;

	bool kept = sampling_hash(context, event) < step->rule->share;

	step->counts->matched += kept;
	if (event->kind == EVENT_SLICE && kept)
		keep_root(step, context, event, false);
	else if (event->kind == EVENT_SLICE)
		drop_root(step, context, event);
	return kept ? VERDICT_KEEP : VERDICT_DROP;
}
