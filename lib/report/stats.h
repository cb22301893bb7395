/* lib/report/stats.h: statistics of a recording, by slice name and by function. The spans of
 * traces are also told apart by service.
 *
 * It is implemented as a writer, so it sees exactly the events that a file would contain. */
#pragma once

#include "lib/report/durations.h"
#include "lib/report/functions.h"
#include "lib/write/format.h"

struct span_stats {
	uint32_t name;
	uint32_t service; /* from 1, for stats_service_name(); 0 unless these are spans of traces */
	bool is_async;
	bool is_root; /* at least one such slice has no parent */
	uint64_t count, unfinished, errors;
	int64_t total_ns; /* a slice inside another of its name is not counted twice */
	int64_t self_ns, median_ns, p95_ns, p99_ns;
	double mean_ns, squared_deviations;
	int64_t worst_ns, worst_at_ns;
	uint32_t worst_source;
	uint32_t open_count;
	uint32_t series; /* in `durations` */
};

/* Zero it, and pass it as the `sink` of a file whose format is stats_format. */
struct stats {
	int64_t start_ns, end_ns;
	uint64_t processes, threads, slices, instants, counter_values, lost;
	int64_t busy_ns;   /* the time in the outermost slices of threads */
	int64_t traced_ns; /* the time in the roots of traces */
	struct function_table tables[SAMPLE_TYPE_COUNT];
	struct span_stats *spans; /* by total, largest first */
	size_t span_count;
	struct interner service_names;
	struct durations durations;
};

extern const struct output_format stats_format;

/* Gives the name that a slice counts under, which may be any number. */
struct stats_namer {
	uint32_t (*name_of)(struct stats_namer *namer, const struct catalog *catalog,
			    const struct event *slice);
};

/* As stats_format.open, with the `sink` given apart. `namer` may be NULL. */
struct writer *stats_open_named(struct writer_context context, struct stats *stats,
				struct stats_namer *namer);
/* Empty unless they are spans of a process that has a name. */
struct str stats_service_name(const struct stats *stats, const struct span_stats *span);
/* The first type that has samples, or else time. */
enum sample_type stats_main_type(const struct stats *stats);
void stats_free(struct stats *stats);
