/* lib/model/lane.h: how ordered tracks reach a writer.
 *
 * A lane is one row of a viewer. Lanes come one after another, each whole. In
 * a lane time never steps back, slices nest, and every open has its close. Between
 * lanes come traces, whose spans nest by parent id and may have any times. */
#pragma once

#include "lib/model/span_tree.h"

/* Perfetto holds 255 open slices a track, and an instant needs one of them. */
#define LANE_MAX_DEPTH 254

enum lane_kind {
	LANE_ASYNC,
	LANE_THREAD,
	LANE_SAMPLES,
	LANE_COUNTER,
	LANE_PROCESS, /* instants of a whole process */
	LANE_TRACE,   /* instants of the whole trace */
	LANE_LOSS,
	LANE_OVERLAP, /* a thread's slices that cross others */
	LANE_DEEPER,  /* a thread's slices below LANE_MAX_DEPTH */
};

struct lane {
	enum lane_kind kind;
	uint32_t thread; /* for a lane of a process, any of its threads */
	uint32_t name;   /* of a counter */
	uint32_t number; /* from 1, where an owner has several lanes of a kind */
};

/* How a trace stands out among those of its file. */
enum trace_rank {
	TRACE_ORDINARY,
	TRACE_SLOW,  /* one of the slowest. They mostly come last, and the slowest of them first */
	TRACE_ALONE, /* the only one, in a file with no other slices but pauses */
};

struct writer;

struct writer_ops {
	void (*begin_lane)(struct writer *writer, const struct lane *lane);
	void (*open)(struct writer *writer, const struct event *slice);
	/* Ends the innermost open slice. */
	void (*close)(struct writer *writer, int64_t end_ns);
	/* An instant, a counter's value, a sample, a loss, or a flow point with no slice. */
	void (*point)(struct writer *writer, const struct event *event);
	void (*end_lane)(struct writer *writer);
	/* For a writer that needs few of a lane's events, in place of all the above. It gets those
	 * that lie in no slice, and those with fields. A layout has at most one such writer. */
	void (*outline)(struct writer *writer, enum lane_kind lane, const struct event *event,
			bool is_outermost);
	/* A linked tree. Traces come roughly in order of their start. */
	void (*trace)(struct writer *writer, struct span_tree *tree, enum trace_rank rank);
	/* Writes what remains and frees the writer. */
	void (*finish)(struct writer *writer);
};

struct writer {
	const struct writer_ops *ops;
};

/* For a writer that has nothing to do at that point. */
void writer_ignore_close(struct writer *writer, int64_t end_ns);
void writer_ignore_end(struct writer *writer);

/* The first lane for an event; slices may move on from there. */
ALWAYS_INLINE enum lane_kind lane_kind_of(const struct event *event)
{
	if (likely(event->kind <= EVENT_FLOW_FINISH)) {
		if (event_is_async(event))
			return LANE_ASYNC;
		if (likely(!(event->flags & (EVENT_PROCESS_WIDE | EVENT_TRACE_WIDE))))
			return LANE_THREAD;
		return event->flags & EVENT_PROCESS_WIDE ? LANE_PROCESS : LANE_TRACE;
	}
	return event->kind == EVENT_SAMPLE    ? LANE_SAMPLES
	       : event->kind == EVENT_COUNTER ? LANE_COUNTER
					      : LANE_LOSS;
}

/* Appends the label that tells a lane from the first of its thread or process, such as "[async 2]".
 */
void lane_append_label(struct buffer *out, const struct lane *lane);
