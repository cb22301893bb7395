/* The rules that decide on whole trees: keep_tree and sample. */
#include "lib/base/alloc.h"
#include "lib/model/heap_profile.h"
#include "lib/model/pause.h"
#include "lib/rules/step.h"

/* Added to the key of a span's window. Spans of different requests overlap on a thread, so only an
 * event that has no id of its own is looked for in such a window. */
#define KEY_OF_SPAN_WINDOW UINT64_C(0x9e3779b97f4a7c15)
/* Added to the key of the window of a root that is still open. */
#define KEY_OF_OPEN_WINDOW UINT64_C(0xc2b2ae3d27d4eb4f)

#define MAX_ROOT_WINDOWS 3

/* Whether events with no ids may have been sent inside it, on its thread or its async id. */
static bool came_on_a_track(const struct span_context *span)
{
	return span->flags & SPAN_TRACE_ID_IN_ARGS;
}

static struct window root_window(struct step_context *context, const struct event *root)
{
	struct window window = window_of(&context->keys, root);

	window.key += event_is_in_trace(root) ? KEY_OF_SPAN_WINDOW : 0;
	return window;
}

/* A slice in no trace has all samples of its time. A span has only those that go by time, and the
 * pauses that overlap this window. */
static struct window root_sample_window(struct step_context *context, const struct event *root)
{
	const struct span_context *span = span_context_of(root);
	struct window window = sample_window_of(
		&context->keys, root, span && !span_has_thread(context->evaluation.catalog, root));

	window.key += span ? KEY_OF_SPAN_WINDOW : 0;
	return window;
}

/* Of a span that stays in its lane, or of a sample: the time in which it has its trace. */
static struct window trace_window(struct step_context *context, const struct event *event)
{
	struct window window = sample_window_of(&context->keys, event, false);

	window.key += trace_id_hash(span_context_of(event)->trace_id);
	return window;
}

/* Returns how many windows it has put in `windows`. */
static size_t windows_of_root(struct step_context *context, const struct event *root,
			      bool with_samples, struct window windows[MAX_ROOT_WINDOWS])
{
	const struct span_context *span = span_context_of(root);
	size_t count = 0;

	if (context->has_neighbours && (!event_is_in_trace(root) || came_on_a_track(span)))
		windows[count++] = root_window(context, root);
	if (with_samples)
		windows[count++] = root_sample_window(context, root);
	if (with_samples && span && !event_is_in_trace(root))
		windows[count++] = trace_window(context, root);
	return count;
}

static bool has_samples_on(const struct step_context *context, uint32_t thread)
{
	return context->evaluation.track_table->threads[thread].kinds & 1 << EVENT_SAMPLE;
}

static int64_t age_of(const struct step_context *context, const struct event *root)
{
	int64_t last_ns = process_info_of(context->evaluation.track_table, root->thread)->last_ns;

	return last_ns - MIN(event_nesting_end_ns(root), last_ns);
}

static void extend_look_back(struct step_context *context, uint32_t index, int64_t start_ns,
			     int64_t end_ns)
{
	ARRAY_RESERVE(context->look_backs, context->look_back_capacity, index + 1ul);
	time_range_extend(&context->look_backs[index], start_ns, end_ns);
}

static void note_look_back(struct step_context *context, const struct event *root,
			   struct window window)
{
	uint32_t process = catalog_process_of(context->evaluation.catalog, root->thread);
	const struct process_info *entry = &context->evaluation.track_table->processes[process];

	if (entry->has_earlier && window.start_ns <= entry->earlier_ns)
		extend_look_back(context, process, window.start_ns, window.end_ns);
}

/* Saves a root's window for later segments. The roots that ended last are preferred, since late
 * children belong to them. */
static void save_for_later(struct windows *windows, const struct step_context *context,
			   const struct event *root, struct window window)
{
	windows_add_if_young(windows, window, age_of(context, root), TREES_MAX_SAVED);
}

/* Whether an earlier piece was kept while the slice was open, with its children until then. */
static bool was_kept_open(struct step *step, struct step_context *context,
			  const struct event *event)
{
	return unlikely(event->flags & EVENT_CONTINUED) && event->kind == EVENT_SLICE &&
	       windows_contain(&step->inherited,
			       (struct window){ .key = slice_key(&context->keys, event) });
}

static void save_open(struct step *step, struct step_context *context, const struct event *piece)
{
	struct window window = window_of(&context->keys, piece);

	save_for_later(&step->last_kept, context, piece,
		       (struct window){ .key = slice_key(&context->keys, piece) });
	if (!event_is_in_trace(piece))
		save_for_later(&step->last_kept, context, piece,
			       (struct window){ window.key + KEY_OF_OPEN_WINDOW, window.start_ns,
						window.end_ns - 1 });
}

bool step_starts_earlier(const struct step_context *context, const struct event *event)
{
	const struct process_info *process =
		process_info_of(context->evaluation.track_table, event->thread);

	return process->has_earlier && event->ts_ns < process->earlier_ns &&
	       event->kind == EVENT_SLICE &&
	       !(event->flags & (EVENT_CONTINUED | EVENT_CONTINUES)) && !event_is_in_trace(event);
}

/* A child that is sent when it ends may start before its root's piece of that segment. Unless the
 * root is kept already, the look-back finds it. */
static enum verdict keep_if_early_child(struct step *step, struct step_context *context,
					const struct event *event)
{
	if (!context->has_neighbours || likely(!step_starts_earlier(context, event)))
		return VERDICT_DROP;

	struct window window = window_of(&context->keys, event);

	if (windows_contain(&step->inherited, (struct window){ window.key + KEY_OF_OPEN_WINDOW,
							       window.start_ns, window.start_ns }))
		return VERDICT_KEEP;
	context->has_dropped_early_slice = true;
	return VERDICT_DROP;
}

/* Marks a root as kept. If it may have samples, or events in other segments, also records its
 * windows. */
static void keep_root(struct step *step, struct step_context *context, const struct event *root,
		      bool with_samples)
{
	const struct process_info *process =
		process_info_of(context->evaluation.track_table, root->thread);
	bool needs_times = with_samples &&
			   (span_context_of(root) ? context->has_samples || context->may_have_pauses
						  : has_samples_on(context, root->thread));

	if (!event_is_in_trace(root))
		context->trees_cut +=
			!open_trees_add(&step->kept, context->evaluation.catalog, root);
	if (context->looking_back || (!context->has_neighbours && !needs_times))
		return;

	struct window windows[MAX_ROOT_WINDOWS];
	size_t count = windows_of_root(context, root, with_samples, windows);

	for (size_t i = 0; i < count && context->has_neighbours; i++)
		save_for_later(&step->last_kept, context, root, windows[i]);
	if (!needs_times &&
	    !(process->has_earlier && event_extras(root).began_ns <= process->earlier_ns))
		return;
	if (context->has_neighbours && step->chosen.count >= TREES_MAX_WINDOWS) {
		context->trees_cut++;
		return;
	}
	for (size_t i = 0; i < count; i++)
		windows_add(&step->chosen, windows[i]);
	if (context->has_neighbours && !was_kept_open(step, context, root))
		note_look_back(context, root, window_of(&context->keys, root));
}

/* Marks a root as dropped, so that children in a later segment are not mistaken for roots. */
static void drop_root(struct step *step, struct step_context *context, const struct event *root)
{
	if (!event_is_in_trace(root))
		open_trees_add(&step->dropped, context->evaluation.catalog, root);
	if (context->has_neighbours && !context->looking_back)
		save_for_later(&step->last_dropped, context, root, root_window(context, root));
}

static bool in_windows(struct windows *windows, struct step_context *context,
		       const struct event *event)
{
	if (!windows->count)
		return false;

	const struct span_context *span = span_context_of(event);
	struct window window = window_of(&context->keys, event);

	if (windows_contain(windows, window))
		return true;
	window.key += KEY_OF_SPAN_WINDOW;
	return (!span || !span->span_id || span->flags & (SPAN_DERIVED_ID | SPAN_ON_THREAD)) &&
	       windows_contain(windows, window) &&
	       !event_is_pause(context->evaluation.catalog, event);
}

/* Whether a span was open on the event's thread, or in its process, at any moment of it. */
static bool overlaps_span(struct windows *windows, struct step_context *context,
			  const struct event *event)
{
	for (int is_process_wide = 0; is_process_wide <= 1; is_process_wide++) {
		struct window window = sample_window_of(&context->keys, event, is_process_wide);

		window.key += KEY_OF_SPAN_WINDOW;
		if (windows_overlap(windows, window))
			return true;
	}
	return false;
}

static bool sample_in_windows(struct windows *windows, struct step_context *context,
			      const struct event *sample)
{
	if (!windows->count)
		return false;
	if (windows_contain(windows, sample_window_of(&context->keys, sample, false)))
		return true;
	if (span_context_of(sample))
		return windows_contain(windows, trace_window(context, sample));
	return sample_goes_by_time(sample) && overlaps_span(windows, context, sample);
}

static enum verdict keep_tree_of_sample(struct step *step, struct step_context *context,
					const struct event *sample)
{
	const struct span_context *span = span_context_of(sample);
	bool is_inside = sample_in_windows(&step->chosen, context, sample) ||
			 (span && span_trees_contain_sample(&step->spans, sample));

	if (context->looking_back)
		return is_inside ? VERDICT_KEEP : VERDICT_DROP;

	bool matches = evaluate(&step->evaluator, sample) == TRUTH_YES;

	step->counts->matched += matches;
	if (matches || is_inside || sample_in_windows(&step->inherited, context, sample))
		return VERDICT_KEEP;
	if (span && map_get(&context->traces, trace_id_hash(span->trace_id)))
		span_trees_note_sample(&step->spans, sample);
	return VERDICT_DROP;
}

static bool is_pause_of_kept_span(struct step *step, struct step_context *context,
				  const struct event *event)
{
	if (!event_is_pause(context->evaluation.catalog, event))
		return false;
	if (context->looking_back)
		return overlaps_span(&step->chosen, context, event);
	return overlaps_span(&step->inherited, context, event) ||
	       (step->previewed && overlaps_span(step->previewed, context, event));
}

static bool in_kept_tree(struct step *step, struct step_context *context, const struct event *event)
{
	return open_trees_contain(&step->kept, context->evaluation.catalog, event) ||
	       in_windows(&step->inherited, context, event);
}

static bool names_a_parent(const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	return event->kind == EVENT_SLICE ? span->parent_id : span->span_id;
}

static void add_span(struct step *step, struct step_context *context, const struct event *span,
		     uint64_t id)
{
	context->trees_cut += !span_trees_add(
		&step->spans, id, context->has_neighbours ? step->spans.max_held : SIZE_MAX);
	if (context->saves_spans && !context->looking_back)
		span_trees_save_later(&step->spans, id, age_of(context, span));
}

/* Below a root are all samples of its trace, even those that name a span which never comes. */
static void add_for_samples(struct step *step, struct step_context *context,
			    const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	uint64_t id = span->parent_id ? span->span_id : SPAN_TREES_ALL_SAMPLES;

	context->trees_cut += !span_trees_add_for_samples(
		&step->spans, id, context->has_neighbours ? step->spans.max_held / 2 : SIZE_MAX);
	if (!span->parent_id && context->saves_spans)
		span_trees_save_later(&step->spans, id, age_of(context, event));
}

static void keep_span(struct step *step, struct step_context *context, const struct event *event,
		      bool is_inside)
{
	const struct span_context *span = span_context_of(event);
	int64_t began_ns = event_extras(event).began_ns;

	add_span(step, context, event, span->span_id);
	if (context->looking_back)
		return;
	if (context->has_samples)
		add_for_samples(step, context, event);
	if (!is_inside || span_is_entry(span) || came_on_a_track(span) ||
	    has_samples_on(context, event->thread))
		keep_root(step, context, event, true);
	if (!context->earlier.any || began_ns - LOOK_BACK_SKEW_NS > context->earlier.end_ns ||
	    was_kept_open(step, context, event))
		return;
	if (!span_trees_hold(&step->spans, span->span_id)) {
		context->trees_cut += began_ns <= context->earlier.end_ns;
		return;
	}
	if (!span->parent_id)
		span_trees_hold(&step->spans, SPAN_TREES_ALL_SAMPLES);
	map_set(&context->traces, trace_id_hash(span->trace_id), 1);
	extend_look_back(context, LOOK_BACK_OF_TRACES, began_ns, event_end_ns(event));
}

/* A span is in a tree by its parent id. One that has none may lie within a slice that has no ids.
 */
static bool in_kept_span(struct step *step, struct step_context *context, const struct event *event)
{
	return span_trees_contain(&step->spans, event) ||
	       (!names_a_parent(event) &&
		(in_windows(&step->enclosing, context, event) ||
		 in_windows(context->looking_back ? &step->chosen : &step->inherited, context,
			    event)));
}

static bool follow_kept_spans(struct step *step, struct step_context *context,
			      const struct event *event, bool matches)
{
	bool is_inside = in_kept_span(step, context, event), is_kept = is_inside || matches;

	if (is_kept && event->kind == EVENT_SLICE)
		keep_span(step, context, event, is_inside);
	else if (!is_kept && context->earlier.any && !context->looking_back)
		span_trees_note_current(&step->spans, event);
	return is_kept;
}

static enum verdict keep_tree_in_trace(struct step *step, struct step_context *context,
				       const struct event *event)
{
	bool is_open = event->flags & EVENT_CONTINUES;
	bool was_kept = was_kept_open(step, context, event);
	bool matches = !was_kept && (is_open ? evaluator_matches_by_age(&step->evaluator, event)
					     : evaluate(&step->evaluator, event) == TRUTH_YES);
	bool is_kept = follow_kept_spans(step, context, event, matches || was_kept);

	step->counts->matched += matches && !context->looking_back;
	if (!is_open)
		return is_kept ? VERDICT_KEEP : VERDICT_DROP;
	if (!is_kept || !step->evaluator.has_durations)
		return VERDICT_WITHHOLD;
	save_open(step, context, event);
	return VERDICT_KEEP;
}

/* Spans leave the timeline after the lanes, when the trees around them are no longer open. */
static void note_enclosing(struct step *step, struct step_context *context,
			   const struct event *root)
{
	const struct track_table *track_table = context->evaluation.track_table;

	if (!track_table->trace_starts.count &&
	    !process_info_of(track_table, root->thread)->has_trace_ids)
		return;
	if (context->has_neighbours && step->enclosing.count >= TREES_MAX_WINDOWS)
		context->trees_cut++;
	else
		windows_add(&step->enclosing, window_of(&context->keys, root));
}

/* An open piece is kept by its age or that of an open slice around it. Otherwise it waits for its
 * end: only then is it known whether a kept slice contains it. Once kept, a slice stays so. */
static COLD enum verdict keep_open_piece(struct step *step, struct step_context *context,
					 const struct event *piece)
{
	bool is_inside = open_trees_contain_open(&step->kept, context->evaluation.catalog, piece);
	bool was_kept = was_kept_open(step, context, piece);
	bool matches = !was_kept && evaluator_matches_by_age(&step->evaluator, piece);

	if (!is_inside && !was_kept && !matches)
		return VERDICT_WITHHOLD;
	step->counts->matched += matches;
	if (!is_inside) {
		keep_root(step, context, piece, true);
		note_enclosing(step, context, piece);
	}
	save_open(step, context, piece);
	return VERDICT_KEEP;
}

enum verdict step_keep_tree(struct step *step, struct step_context *context,
			    const struct event *event)
{
	if (event_is_in_trace(event))
		return keep_tree_in_trace(step, context, event);
	/* A heap profile is of no request, and its own segment has written it. */
	if (event_is_heap_sample(context->evaluation.catalog, event))
		return context->looking_back ? VERDICT_DROP : VERDICT_KEEP;
	if (event->kind == EVENT_SAMPLE)
		return keep_tree_of_sample(step, context, event);
	if (context->looking_back)
		return in_windows(&step->chosen, context, event) ||
				       is_pause_of_kept_span(step, context, event)
			       ? VERDICT_KEEP
			       : VERDICT_DROP;
	if (event->flags & EVENT_CONTINUES)
		return keep_open_piece(step, context, event);

	bool is_inside = in_kept_tree(step, context, event);
	bool was_kept = was_kept_open(step, context, event);

	if (!was_kept && evaluate(&step->evaluator, event) != TRUTH_YES)
		return is_inside || (context->may_have_pauses &&
				     is_pause_of_kept_span(step, context, event))
			       ? VERDICT_KEEP
			       : keep_if_early_child(step, context, event);
	step->counts->matched += !was_kept;
	if (event->kind == EVENT_SLICE && (!is_inside || event_is_async(event))) {
		keep_root(step, context, event, true);
		note_enclosing(step, context, event);
	}
	return VERDICT_KEEP;
}

/* OpenTelemetry's rule compares the id's last bytes with a threshold, which keeps all or none of
 * ids that count up, and no test of one id can tell those from random ones. So the id is hashed. */
static uint64_t hash_of_trace(const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	char digits[TRACE_ID_DIGITS];
	struct str text = trace_id_text(event, digits);

	/* An id of 16 digits may come with zeros before it. */
	if (!(span->flags & SPAN_NAMED_TRACE) && !span->trace_id.halves[0])
		text = str_after(text, text.len - SPAN_ID_DIGITS);
	return hash_str(text, 0);
}

static uint64_t hash_of_slice(struct step_context *context, const struct event *root)
{
	struct catalog *catalog = context->evaluation.catalog;
	int64_t began_ns =
		event_extras(root).began_ns -
		process_info_of(context->evaluation.track_table, root->thread)->clock_shift_ns;

	return hash_str(
		catalog_text(catalog, root->name),
		hash_pair((uint64_t)began_ns,
			  event_is_async(root)
				  ? event_id(root)
				  : (uint64_t)catalog_thread(catalog, root->thread).number));
}

/* The answer is the same for a tree in every run, and for a trace on every host. */
static bool is_sampled(const struct step *step, struct step_context *context,
		       const struct event *root)
{
	uint64_t hash = span_context_of(root) ? hash_of_trace(root) : hash_of_slice(context, root);

	return (double)(hash >> 11) * 0x1p-53 < step->rule->share;
}

static void mark_root(struct step *step, struct step_context *context, const struct event *root,
		      bool kept)
{
	if (kept)
		keep_root(step, context, root, false);
	else
		drop_root(step, context, root);
}

/* For an event whose trace id decides. With `of`, it does so only in the tree of a match. */
static enum verdict sample_by_trace(struct step *step, struct step_context *context,
				    const struct event *event)
{
	bool has_roots = step->rule->expression, kept = is_sampled(step, context, event);
	bool is_root = !names_a_parent(event);

	if (has_roots) {
		bool is_inside = span_trees_contain(&step->spans, event) ||
				 (is_root && in_windows(&step->inherited_dropped, context, event));

		if (!is_inside && evaluate(&step->evaluator, event) != TRUTH_YES)
			return VERDICT_KEEP;
		/* All of a trace is below its root, even if a span between is in another segment.
		 */
		if (!kept && event->kind == EVENT_SLICE)
			add_span(step, context, event,
				 is_root ? 0 : span_context_of(event)->span_id);
		is_root = true;
	}
	step->counts->matched += kept && is_root && !context->looking_back;
	if (event->kind == EVENT_SLICE && came_on_a_track(span_context_of(event)))
		mark_root(step, context, event, kept);
	return kept ? VERDICT_KEEP : VERDICT_DROP;
}

/* Counters and stack samples are always kept, since a fraction of them would be misleading. */
enum verdict step_sample(struct step *step, struct step_context *context, const struct event *event)
{
	const struct expression *roots = step->rule->expression;

	if (event->kind == EVENT_COUNTER || event->kind == EVENT_SAMPLE)
		return VERDICT_KEEP;
	if (roots ? event_is_in_trace(event) : span_context_of(event) != NULL)
		return sample_by_trace(step, context, event);
	if (context->looking_back && in_windows(&step->chosen, context, event))
		return VERDICT_KEEP;
	if (context->looking_back && !roots)
		return VERDICT_DROP;
	if (in_kept_tree(step, context, event))
		return VERDICT_KEEP;
	if (open_trees_contain(&step->dropped, context->evaluation.catalog, event) ||
	    in_windows(&step->inherited_dropped, context, event))
		return VERDICT_DROP;
	if (roots && evaluate(&step->evaluator, event) != TRUTH_YES)
		return VERDICT_KEEP;

	bool kept = is_sampled(step, context, event);

	step->counts->matched += kept && !context->looking_back;
	if (event->kind == EVENT_SLICE)
		mark_root(step, context, event, kept);
	return kept ? VERDICT_KEEP : VERDICT_DROP;
}

void step_pass_over(struct step *step, struct step_context *context, const struct event *span)
{
	if (step->rule->kind == RULE_KEEP_TREE)
		follow_kept_spans(step, context, span, false);
	else if (span_trees_contain(&step->spans, span))
		add_span(step, context, span, span_context_of(span)->span_id);
}
