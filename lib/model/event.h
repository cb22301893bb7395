/* lib/model/event.h: the one record that every stage passes on, and that the spool stores as it is.
 *
 *	struct event | args or stack | id | CPU times | began_ns | typed fields | bound flow points
 *
 * All that follows the header is optional, and takes no room if it is absent. The id, the CPU times
 * and `began_ns` are read for most events that have them, so each has a flag and a fixed size. Any
 * other value is a typed field: see event_field.h. A stage keeps its working values outside the
 *event.
 *
 * Events lie back to back with no alignment. Changing the layout, or the order of an enum, changes
 * SPOOL_VERSION. Adding a field does not. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/bytes.h"
#include "lib/model/event_field.h"

/* Every time is within this of zero, so that a difference fits in an int64. */
#define EVENT_MAX_NS (INT64_C(1) << 62)
/* The same for a time to which offsets will still be added. */
#define EVENT_MAX_BASE_NS (EVENT_MAX_NS - EVENT_MAX_NS / 4)

enum event_kind {
	EVENT_SLICE,
	EVENT_INSTANT,
	EVENT_BEGIN, /* the timeline makes slices of begins and ends */
	EVENT_END,
	EVENT_FLOW_START,
	EVENT_FLOW_STEP,
	EVENT_FLOW_FINISH,
	EVENT_COUNTER,
	EVENT_SAMPLE,
	EVENT_PROPERTY, /* of a process or thread */
	EVENT_LOSS,     /* `number` events are missing; `name` says why */
	EVENT_KIND_COUNT,
};

enum event_flag {
	/* These three say which extras are present. event_extras_bytes() relies on their values. */
	EVENT_HAS_ID = 1 << 0, /* a flow point or an async event */
	EVENT_HAS_CPU = 1 << 1,
	EVENT_CONTINUED = 1 << 2, /* it began in an earlier segment */

	EVENT_CONTINUES = 1 << 3,  /* it is cut here, and goes on in the next segment */
	EVENT_UNFINISHED = 1 << 4, /* No end came, and the timeline works out `dur_ns`. An end with
				      this flag becomes an instant if it has no begin. */
	EVENT_ID_HEX = 1 << 5,     /* written as "0x1", which is not the id 1 */
	EVENT_ID_LOCAL = 1 << 6,   /* the id is valid in its process, not its whole sender */
	EVENT_ID_GLOBAL = 1 << 7,  /* the id is valid across senders */
	EVENT_PROCESS_WIDE = 1 << 8, /* an instant's scope */
	EVENT_TRACE_WIDE = 1 << 9,
	EVENT_BINDS_NEXT = 1 << 10, /* a flow point for the next slice, not the enclosing one */
	EVENT_BINDS_OWN = 1 << 11,  /* a flow point that came as a field of its slice */
	EVENT_FLOW_OUT = 1 << 12,   /* a flow point at which `flow_link` starts */
	EVENT_FLOW_IN = 1 << 13,
	EVENT_NOMINAL = 1 << 14,    /* a sample's `dur_ns` is only the interval it was taken at */
	EVENT_HAS_FIELDS = 1 << 15, /* set by event_seal(); their 16-bit length comes first */
};

enum property {
	PROPERTY_PROCESS_NAME, /* the value is in `name` */
	PROPERTY_PROGRAM,      /* the name to show if the process gives none */
	PROPERTY_PROCESS_LABELS,
	PROPERTY_PROCESS_SORT_INDEX, /* the value is in `number` */
	PROPERTY_CLOCK_SHIFT_NS,
	PROPERTY_LATEST_NS, /* in a checkpoint: the process's latest time so far */
	PROPERTY_THREAD_NAME,
	PROPERTY_THREAD_SORT_INDEX,
	PROPERTY_SAMPLE_UNIT, /* comes before the thread's samples */
	PROPERTY_HOST,        /* of a process that a collector has from another daemon */
	/* The shift of a process on the monotonic clock, which changes when the wall clock is set.
	 * It comes after the first event with this shift, and has its time. */
	PROPERTY_MONOTONIC_SHIFT_NS,
	PROPERTY_ENDPOINT_SHIFT_NS, /* in a checkpoint: that shift, for the begins and flow points
				       at `ts_ns` */
	PROPERTY_RUNS_AHEAD,        /* in a checkpoint: all its times have been in the future */
	/* A process is still connected at the wall time `ts_ns`, and its own time is `number`. The
	 * id is its catalog_process_key(), and there is no thread. */
	PROPERTY_HEARTBEAT,
	/* The `struct script_access` of a process on this host. They come before its samples, and
	 * are neither written nor forwarded. */
	PROPERTY_SCRIPT_USER,
	PROPERTY_SCRIPTS_NS,
	PROPERTY_COUNT,
};

/* The highest bit of a `flow_link`. If it is set, the number is unique across all of a daemon's
 * files. A reader uses the bits above it to keep other numbers apart by file. */
#define FLOW_LINK_SHARED (UINT64_C(1) << 47)

struct __attribute__((packed, may_alias)) event {
	uint32_t size; /* bytes, with all that follows */
	uint8_t kind;
	uint8_t count; /* how many received events it counts as: 2 for a pair, 0 for a copy */
	uint16_t flags;
	uint32_t thread;
	uint32_t source; /* a text */
	uint32_t name;   /* a text */
	union {
		uint32_t category; /* a text */
		uint32_t property;
	};
	uint32_t args_bytes;
	int64_t ts_ns;
	union {
		int64_t dur_ns;      /* of a slice or sample; 0 for an instant */
		uint64_t stack_slot; /* equal in a begin and its end on a thread */
		uint64_t flow_link;  /* of a flow point; 0 until the timeline finds its other end */
		double value;        /* of a counter */
		int64_t number;      /* of a property or loss */
	};
};

struct event_extras {
	uint64_t id;
	int64_t cpu_ts_ns;
	int64_t cpu_dur_ns; /* negative if unknown */
	int64_t began_ns;   /* of a continued slice: where its first piece starts */
	struct str fields;  /* borrowed; event_extras() points it into the event */
};

/* The most that event_seal() writes, besides the bytes of `fields`. */
#define EVENT_MAX_EXTRAS_BYTES (4 * sizeof(uint64_t) + sizeof(uint16_t))

/* Receives events, each valid only during the call. The producer says in which order. */
struct event_consumer {
	void (*put)(struct event_consumer *consumer, const struct event *event);
};

ALWAYS_INLINE struct str event_args(const struct event *event)
{
	return (struct str){ (const char *)(event + 1), event->args_bytes };
}

/* Of a sample: see stack.h. */
ALWAYS_INLINE struct str event_stack(const struct event *sample)
{
	return event_args(sample);
}

/* Of the id, the CPU times and `began_ns`. */
ALWAYS_INLINE size_t event_extras_bytes(unsigned flags)
{
	return 8 * (flags & (EVENT_HAS_ID | EVENT_HAS_CPU)) + 2 * (flags & EVENT_CONTINUED);
}

/* If there are none, it is empty and lies where the flow points start. */
ALWAYS_INLINE struct str event_fields(const struct event *event)
{
	const char *at = str_end(event_args(event)) + event_extras_bytes(event->flags);
	uint16_t len;

	if (likely(!(event->flags & EVENT_HAS_FIELDS)))
		return (struct str){ at, 0 };
	memcpy(&len, at, sizeof(len));
	return (struct str){ at + sizeof(len), len };
}

ALWAYS_INLINE uint64_t event_id(const struct event *event)
{
	return load_u64(str_end(event_args(event)));
}

ALWAYS_INLINE struct event_extras event_extras(const struct event *event)
{
	struct event_extras extras = { .began_ns = event->ts_ns, .fields = event_fields(event) };
	const char *at = str_end(event_args(event));

	if (event->flags & EVENT_HAS_ID) {
		extras.id = load_u64(at);
		at += 8;
	}
	if (event->flags & EVENT_HAS_CPU) {
		extras.cpu_ts_ns = (int64_t)load_u64(at);
		extras.cpu_dur_ns = (int64_t)load_u64(at + 8);
		at += 16;
	}
	if (event->flags & EVENT_CONTINUED)
		extras.began_ns = (int64_t)load_u64(at);
	return extras;
}

/* Completes an event whose header and args are in place, and returns its end. If `extras` has no
 * fields, EVENT_HAS_FIELDS must be clear. */
ALWAYS_INLINE char *event_seal(struct event *event, const struct event_extras *extras)
{
	char *at = (char *)(event + 1) + event->args_bytes;
	unsigned flags = event->flags;

	if (flags & EVENT_HAS_ID)
		at = put_u64(at, extras->id);
	if (flags & EVENT_HAS_CPU)
		at = put_u64(put_u64(at, (uint64_t)extras->cpu_ts_ns),
			     (uint64_t)extras->cpu_dur_ns);
	if (flags & EVENT_CONTINUED)
		at = put_u64(at, (uint64_t)extras->began_ns);
	if (unlikely(extras->fields.len)) {
		event->flags |= EVENT_HAS_FIELDS;
		at = put_bytes(at, &(uint16_t){ (uint16_t)extras->fields.len }, sizeof(uint16_t));
		at = (char *)memmove(at, extras->fields.data, extras->fields.len) +
		     extras->fields.len;
	}
	event->size = (uint32_t)(at - (char *)event);
	return at;
}

/* A counter track's name is the counter's name, then this and the id if there is one, then a space
 * and the series. */
#define COUNTER_ID_PREFIX " id: "

/* A counter's value that an earlier file has shown already. */
ALWAYS_INLINE bool event_is_repeated_value(const struct event *event)
{
	return event->kind == EVENT_COUNTER && event->flags & EVENT_CONTINUED;
}

/* A piece of an open slice whose process sent nothing later, made only so that rules can see its
 * age. The next piece starts where this one does. */
ALWAYS_INLINE bool event_is_idle_piece(const struct event *event)
{
	return unlikely(event->flags & EVENT_NOMINAL) && event->kind == EVENT_SLICE;
}

/* Most events are at most twice the size of a header, so two fixed copies beat a call of memcpy().
 */
ALWAYS_INLINE struct event *event_copy(void *to, const struct event *event)
{
	size_t size = event->size, last = size - sizeof(*event);

	if (size > 2 * sizeof(*event))
		return memcpy(to, event, size);
	memcpy((char *)to + last, (const char *)event + last, sizeof(*event));
	return memcpy(to, event, sizeof(*event));
}

/* Appends an event made of these parts. `extras` may be NULL if the flags name none; the event
 * then has no fields. */
struct event *event_append(struct buffer *out, const struct event *header, struct str args,
			   const struct event_extras *extras);

/* Appends flow points to the only event in `buffer`, and returns that event. */
const struct event *event_set_flows(struct buffer *buffer, struct str points);

/* The flow points that the timeline has bound to a slice or instant. */
ALWAYS_INLINE struct str event_flows(const struct event *event)
{
	const char *end = (const char *)event + event->size;

	/* Most events have no room for another header, which is quicker to tell. */
	if (likely(event->size - event->args_bytes < 2 * sizeof(*event)))
		return (struct str){ end, 0 };
	return str_between(str_end(event_fields(event)), end);
}

ALWAYS_INLINE bool event_is_flow(const struct event *event)
{
	return event->kind >= EVENT_FLOW_START && event->kind <= EVENT_FLOW_FINISH;
}

ALWAYS_INLINE bool event_is_async(const struct event *event)
{
	return event->flags & EVENT_HAS_ID && !event_is_flow(event);
}

/* Where a slice or sample ends; any other event ends where it starts. */
ALWAYS_INLINE int64_t event_end_ns(const struct event *event)
{
	return event->ts_ns +
	       (event->kind == EVENT_SLICE || event->kind == EVENT_SAMPLE ? event->dur_ns : 0);
}

/* The end that decides nesting: an unfinished slice contains all that follows it. */
ALWAYS_INLINE int64_t event_nesting_end_ns(const struct event *event)
{
	return event->flags & EVENT_UNFINISHED ? INT64_MAX : event_end_ns(event);
}

/* Visits the events that lie back to back in the `struct str` named `events`. */
#define EACH_EVENT(variable, events)                                               \
	for (const struct event *(variable) = (const struct event *)(events).data; \
	     (const char *)(variable) < str_end(events);                           \
	     (variable) = (const struct event *)((const char *)(variable) + (variable)->size))

/* Decides which events are kept. */
struct event_filter {
	bool (*passes)(struct event_filter *event_filter, const struct event *event);
};
