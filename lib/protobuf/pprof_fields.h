/* lib/protobuf/pprof_fields.h: the fields of pprof's profile.proto, and how a sample keeps those
 * that the event has no place for.
 *
 * A profile is one message of any size, so it is read and written a field at a time. */
#pragma once

enum {
	PPROF_SAMPLE_TYPE = 1,
	PPROF_SAMPLE,
	PPROF_MAPPING,
	PPROF_LOCATION,
	PPROF_FUNCTION,
	PPROF_STRING,
	PPROF_DROP_FRAMES,
	PPROF_KEEP_FRAMES,
	PPROF_TIME_NANOS,
	PPROF_DURATION_NANOS,
	PPROF_PERIOD_TYPE,
	PPROF_PERIOD,
	PPROF_COMMENT,
	PPROF_DEFAULT_SAMPLE_TYPE,
	PPROF_DOC_URL
};
enum {
	PPROF_TYPE_NAME = 1,
	PPROF_TYPE_UNIT
};
enum {
	PPROF_SAMPLE_LOCATION = 1,
	PPROF_SAMPLE_VALUE,
	PPROF_SAMPLE_LABEL
};
enum {
	PPROF_LABEL_KEY = 1,
	PPROF_LABEL_TEXT,
	PPROF_LABEL_NUMBER,
	PPROF_LABEL_UNIT
};
enum {
	PPROF_MAPPING_ID = 1,
	PPROF_MAPPING_START,
	PPROF_MAPPING_LIMIT,
	PPROF_MAPPING_OFFSET,
	PPROF_MAPPING_FILE,
	PPROF_MAPPING_HAS_FUNCTIONS = 7
};
enum {
	PPROF_LOCATION_ID = 1,
	PPROF_LOCATION_MAPPING,
	PPROF_LOCATION_ADDRESS,
	PPROF_LOCATION_LINE
};
enum {
	PPROF_LINE_FUNCTION = 1,
	PPROF_LINE_NUMBER
};
enum {
	PPROF_FUNCTION_ID = 1,
	PPROF_FUNCTION_NAME,
	PPROF_FUNCTION_SYSTEM_NAME,
	PPROF_FUNCTION_FILE,
	PPROF_FUNCTION_START_LINE
};

/* The labels that stand for a sample's process and thread. */
#define PPROF_PROCESS_KEY "process"
#define PPROF_THREAD_KEY "thread"
#define PPROF_PID_KEY "pid"
#define PPROF_TID_KEY "tid"

/* A sample's `name` may give its type, in up to three parts: a name, a unit, and for a row that
 * sums ticks, the length of one in ns.
 *
 * Only a row of a pprof profile has a `category`. It holds the labels, each after
 * PPROF_NEXT_LABEL, with the parts key and text, or key, number and unit. An empty one comes last.
 */
#define PPROF_NEXT_PART '\x1f'
#define PPROF_NEXT_LABEL '\x1e'
