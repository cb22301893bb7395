/* Each step is a small timeline of its own, in a catalog of its own, since the rules add texts and
 * the segment's catalog must stay as its blocks define it. */
#include "lib/pipeline/live.h"

#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/fleet/announcement_log.h"
#include "lib/model/span_args.h"
#include "lib/pipeline/announced_traces.h"
#include "lib/pipeline/export.h"
#include "lib/pipeline/kept_files.h"
#include "lib/pipeline/open_look_back.h"
#include "lib/pipeline/recent_spans.h"
#include "lib/scan/spool_scan.h"
#include "lib/spool/block_file.h"

/* Of events, as far as the size of the filter of present traces goes. */
#define BYTES_PER_ANNOUNCED_BYTE 16

/* The keys of `decided`. */
enum {
	IN_EARLIER_SEGMENTS = 1,
	IN_THIS_SEGMENT
};

struct live {
	struct live_route sent;

	struct live_options options;
	bool has_keep_trace;
	uint64_t offset;      /* after the last block that has been read */
	uint64_t sent_offset; /* the blocks before it have been through a step */
	uint64_t seen_serial; /* so have the announcements up to this one */
	struct open_segment segment;
	struct open_look_back look_back;
	struct kept_files kept_files;
	struct keyed_spill decided; /* arrays of `struct saved_decision` */
	struct recent_spans recent_spans;
	struct catalog carried_catalog;
	struct buffer carried; /* the checkpoint's properties */
};

struct step_state {
	struct live *live;
	const struct live_step *asked;
	struct trace_history history;
	struct catalog catalog;
	struct timeline *timeline;
	struct event_copier copier;
	struct buffer *progress;
	bool has_spans;
	uint64_t announced_bytes, last_serial;
	int64_t started_ns;
};

static struct step_state *step_of(struct trace_history *history)
{
	return CONTAINER_OF(history, struct step_state, history);
}

bool live_allows(const struct rules *common, const struct rules *own)
{
	const struct rules *parts[] = { common, own };

	for (size_t part = 0; part < COUNT_OF(parts); part++)
		for (size_t i = 0; parts[part] && i < parts[part]->count; i++)
			if (parts[part]->items[i].kind == RULE_KEEP_TREE ||
			    (parts[part]->items[i].kind == RULE_SAMPLE &&
			     parts[part]->items[i].expression))
				return false;
	return true;
}

static void hold_earlier(void *context, struct buffer *saved)
{
	keyed_spill_put(&((struct live *)context)->decided, IN_EARLIER_SEGMENTS, buffer_str(saved));
}

struct carrying {
	struct scan scan;
	struct buffer *carried;
};

static bool is_property(struct scan *scan, const struct scan_batch *stored,
			const struct event *event)
{
	(void)scan, (void)stored;
	return event->kind == EVENT_PROPERTY && event->property <= PROPERTY_HOST;
}

static int hold_carried(struct scan *scan, const struct scan_batch *batch)
{
	buffer_append_str(CONTAINER_OF(scan, struct carrying, scan)->carried, batch->events);
	return 0;
}

static void read_sent(struct live_route *route, spill_reader *reader, void *context)
{
	keyed_spill_replay(&CONTAINER_OF(route, struct live, sent)->decided, IN_THIS_SEGMENT,
			   reader, context);
}

struct live *live_new(const struct live_options *options)
{
	struct live *live = must_alloc(sizeof(*live));
	struct carrying carrying = {
		{ .catalog = &live->carried_catalog, .wants = is_property, .put = hold_carried },
		&live->carried
	};

	live->sent.read_decisions = read_sent;
	live->options = *options;
	live->has_keep_trace = rules_count_keep_traces(options->rules[0], options->rules[1]);
	live->options.is_in_fleet &= live->has_keep_trace;
	live->sent.has_samples = live->options.is_in_fleet;
	live->decided.spill.scratch_dir = options->state_dir;
	recent_spans_init(&live->recent_spans, options->state_dir, options->segment);
	open_segment_init(&live->segment, options->state_dir, options->segment);
	catalog_init(&live->carried_catalog);
	/* Without it, a process that named itself in an earlier segment only lacks its name. */
	scan_checkpoint(&carrying.scan, &(struct spool_source){ .dir = options->state_dir },
			store_checkpoint_for(options->state_dir, options->segment));
	if (live->has_keep_trace) {
		live->look_back = open_look_back_of(&live->segment, live->sent.has_samples);
		kept_files_init(&live->kept_files, options->state_dir, options->segment);
		kept_files_read_decisions(
			&live->kept_files,
			route_decision_key(&(struct export_route){
				.key = options->key, .is_in_fleet = options->is_in_fleet }),
			hold_earlier, live);
	}
	return live;
}

static void take_block(struct step_state *step, const struct block *block, uint64_t offset)
{
	struct live *live = step->live;
	struct span_keys keys = span_keys_of(&live->segment.catalog);

	track_table_grow(&live->segment.track_table);
	buffer_reset(&step->copier.copies, MiB);
	EACH_EVENT(event, block->events) {
		if (unlikely(event->kind == EVENT_PROPERTY)) {
			event_copier_set_property(&step->copier, event);
		} else if (offset >= live->sent_offset &&
			   (keys.trace || event->flags & EVENT_HAS_FIELDS) &&
			   (event_has_own_ids(&live->segment.catalog, keys, event) ||
			    (live->sent.has_samples && sample_is_complete(event)))) {
			event_copier_append(&step->copier, event);
		}
	}
	if (!step->copier.copies.len)
		return;
	step->started_ns = step->has_spans ? step->started_ns : block->arrival_ns;
	step->has_spans = true;
	timeline_add(step->timeline, buffer_str(&step->copier.copies));
}

static int read_blocks(struct step_state *step, uint64_t end_offset)
{
	struct live *live = step->live;
	struct block_file file;
	struct block block;

	open_segment_blocks(&live->segment, &file, &live->segment.catalog, live->offset,
			    end_offset);
	for (; block_file_next(&file, &block); live->offset = file.offset)
		take_block(step, &block, live->offset);

	int err = block_file_close(&file);

	/* The segment's pass reports one that is missing. */
	return err == -ENOENT ? 0 : err;
}

static void note_announced(void *context, const struct announced *entry)
{
	struct step_state *step = context;

	if (entry->segment > step->live->options.segment)
		return;
	step->last_serial = entry->serial;
	if (entry->segment < step->live->options.segment)
		return;
	step->announced_bytes += entry->ids.len;
	step->started_ns = step->started_ns ? step->started_ns : entry->arrival_ns;
}

static void add_announced(struct trace_history *history, struct decisions *decisions,
			  bool is_looked_back)
{
	const struct live *live = step_of(history)->live;
	struct announced_traces announced = { live->options.state_dir,
					      live->options.segment,
					      live->seen_serial,
					      step_of(history)->last_serial,
					      decisions,
					      &history->present,
					      is_looked_back,
					      NULL };

	announced_traces_add_new(&announced);
	announced_traces_recall(&announced);
}

static void recall(struct trace_history *history, uint64_t route_key, struct decisions *decisions)
{
	struct live *live = step_of(history)->live;
	struct recalling recalling = { decisions, &history->present, false };

	keyed_spill_replay(&live->decided, IN_EARLIER_SEGMENTS, decisions_recall, &recalling);
	keyed_spill_replay(&live->decided, IN_THIS_SEGMENT, decisions_recall, &recalling);
	live->kept_files.now_ns = step_of(history)->started_ns;
	kept_files_find_incomplete(&live->kept_files, route_key, &recalling, true);
}

static void hold_own(void *context, struct buffer *saved)
{
	struct step_state *step = context;

	keyed_spill_put(&step->live->decided, IN_THIS_SEGMENT, buffer_str(saved));
	buffer_append_str(step->progress, buffer_str(saved));
}

static void save(struct trace_history *history, uint64_t route_key, struct decisions *decisions)
{
	(void)route_key;
	decisions_save(decisions, hold_own, step_of(history));
}

static int load(struct trace_history *history, uint64_t route_key, struct trace_query *query)
{
	struct step_state *step = step_of(history);
	struct trace_history *closed = &step->live->kept_files.history;
	int err = closed->load(closed, route_key, query);

	return err ? err
		   : open_look_back_load(&step->live->look_back, step->live->sent_offset,
					 &step->copier, query);
}

static void add_carried(struct step_state *step)
{
	struct translator translator = { .from = &step->live->carried_catalog,
					 .to = &step->catalog };
	struct str carried = buffer_str(&step->live->carried);

	EACH_EVENT(property, carried) {
		step->copier.copies.len = 0;
		timeline_add_carried(step->timeline,
				     translate_event(&translator, property, &step->copier.copies));
	}
	translator_free(&translator);
}

/* The segment's pass counts these events, so nothing is counted here. */
static int export_step(struct step_state *step, struct source_counts *counts)
{
	const struct live_options *options = &step->live->options;
	struct export_route route = { .sink = step->asked->sink,
				      .rules = options->rules[1],
				      .key = options->key,
				      .is_in_fleet = options->is_in_fleet,
				      .announcer = step->asked->announcer };

	add_carried(step);

	int err = timeline_close(step->timeline);

	present_traces_init(&step->history.present,
			    timeline_bytes(step->timeline) +
				    BYTES_PER_ANNOUNCED_BYTE * step->announced_bytes,
			    options->state_dir);
	if (!err)
		err = export_timeline(
			step->timeline, &route, 1,
			&(struct export_options){ .catalog = &step->catalog,
						  .source_counts = counts,
						  .rules = options->rules[0],
						  .trace_history = &step->history,
						  .memory_bytes = options->memory_bytes / 4,
						  .scratch_dir = options->state_dir });
	present_traces_free(&step->history.present);
	return err ? err : route.error;
}

/* A step's record is the offset and the serial that it reached, and then its decisions. */
int live_advance(struct live *live, const struct live_step *asked, struct buffer *progress)
{
	struct source_counts counts = { 0 };
	struct step_state *step = must_alloc(sizeof(*step));

	step->live = live;
	step->asked = asked;
	step->last_serial = live->seen_serial;
	step->history = (struct trace_history){ .memory_bytes = live->options.decision_bytes,
						.add_announced = add_announced,
						.recall = recall,
						.save = save,
						.load = load };
	step->progress = progress;
	catalog_init(&step->catalog);
	step->timeline = timeline_new(
		&(struct timeline_options){ .catalog = &step->catalog,
					    .source_counts = &counts,
					    .memory_bytes = live->options.memory_bytes,
					    .scratch_dir = live->options.state_dir,
					    .frame_mapper = asked->frame_mapper,
					    .span_history = &live->recent_spans.history });
	step->copier = event_copier_of(&live->segment, &step->catalog, step->timeline);

	int err = read_blocks(step, asked->end_offset);

	if (live->options.is_in_fleet)
		announcement_log_read(live->options.state_dir, live->seen_serial, note_announced,
				      step);

	const uint64_t reached[] = { MAX(live->sent_offset, live->offset), step->last_serial };

	if (!err && (step->has_spans || step->announced_bytes)) {
		buffer_append_str(progress, STR_OF_VALUE(reached));
		err = export_step(step, &counts);
	}
	live->sent_offset = reached[0];
	live->seen_serial = reached[1];
	timeline_free(step->timeline);
	event_copier_free(&step->copier);
	catalog_free(&step->catalog);
	free(step);
	source_counts_free(&counts);
	return err ? err : live->decided.error ? live->decided.error : live->decided.spill.error;
}

int live_restore(struct live *live, struct str progress)
{
	uint64_t reached[2];

	if (progress.len < sizeof(reached) ||
	    (progress.len - sizeof(reached)) % sizeof(struct saved_decision))
		return -EBADMSG;
	memcpy(reached, progress.data, sizeof(reached));
	live->sent_offset = reached[0];
	live->seen_serial = reached[1];
	if (progress.len > sizeof(reached))
		keyed_spill_put(&live->decided, IN_THIS_SEGMENT,
				str_after(progress, sizeof(reached)));
	return 0;
}

struct live_route *live_route_of(struct live *live)
{
	return live ? &live->sent : NULL;
}

void live_free(struct live *live)
{
	if (!live)
		return;
	if (live->has_keep_trace) {
		open_look_back_free(&live->look_back);
		kept_files_free(&live->kept_files);
	}
	keyed_spill_free(&live->decided);
	open_segment_free(&live->segment);
	catalog_free(&live->carried_catalog);
	buffer_free(&live->carried);
	recent_spans_free(&live->recent_spans);
	free(live);
}
