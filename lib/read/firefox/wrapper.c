/* The old DevTools counted the first thread's samples from the start of the recording, left its
 * markers counting from the start of the process, and did not save the difference. */
#include "lib/base/units.h"
#include "lib/read/firefox/profile.h"

/* Markers of this name are in both the profile and the wrapper, whose own markers use the samples'
 * clock. */
#define SHARED_MARKER "Styles"
/* A marker may lie this far outside the samples. */
#define SLACK_NS (5 * NS_PER_MS)
#define MAX_TIME_NS (EVENT_MAX_NS / 16)

/* The start of the wrapper's first shared marker; INT64_MAX if it has none. */
static int64_t first_shared_ns(struct document *document, const char *markers)
{
	enum {
		NAME,
		START,
		COUNT
	};
	struct json_scanner scanner = document_scan_at(document, markers);
	int64_t first_ns = INT64_MAX, ns;

	JSON_EACH_ITEM(&scanner) {
		const char *at[COUNT] = { 0 };

		document_find(document, &scanner, (const char *const[]){ "name", "start", NULL },
			      at);
		if (str_is(document_text_at(document, at[NAME]), SHARED_MARKER) &&
		    document_scaled_at(document, at[START], 6, &ns))
			first_ns = MIN(first_ns, ns);
	}
	return first_ns;
}

static void find_marker_spans(struct firefox_process *process, const char *markers,
			      struct span *all, struct span *shared)
{
	enum {
		NAME,
		TIME,
		START
	};
	struct table table;
	int64_t ns;

	for (table_open(&table, process->document, markers,
			(const char *const[]){ "name", "time", "startTime", NULL });
	     table_next(&table);) {
		/* An end marker has a start time of 0. */
		if ((!cell_ns(&table, TIME, &ns) && !cell_ns(&table, START, &ns)) || ns <= 0 ||
		    ns > MAX_TIME_NS)
			continue;
		span_extend(all, ns);
		if (str_is(stacks_string(&process->stacks, cell_index(&table, NAME)),
			   SHARED_MARKER))
			span_extend(shared, ns);
	}
}

int64_t firefox_wrapper_shift_ns(struct firefox_process *process, const char *samples,
				 const char *markers)
{
	enum {
		DURATION,
		MARKERS,
		COUNT
	};
	struct span sampled, marked = SPAN_EMPTY, shared = SPAN_EMPTY;
	const char *at[COUNT] = { 0 };
	int64_t duration_ns = 0;

	document_find_at(process->document, process->wrapper,
			 (const char *const[]){ "duration", "markers", NULL }, at);
	document_scaled_at(process->document, at[DURATION], 6, &duration_ns);
	find_marker_spans(process, markers, &marked, &shared);
	if (!firefox_sampled_span(process, samples, &sampled) || sampled.first_ns < 0 ||
	    marked.last_ns <= MAX(duration_ns, sampled.last_ns) + SLACK_NS)
		return 0;

	/* The markers occurred during sampling, which bounds the shift. The first marker may be
	 * left over from an earlier recording. */
	int64_t least_ns = marked.last_ns - sampled.last_ns,
		most_ns = MAX(marked.first_ns - sampled.first_ns, least_ns);
	int64_t own_ns = first_shared_ns(process->document, at[MARKERS]);

	if (own_ns != INT64_MAX && shared.first_ns != INT64_MAX &&
	    shared.first_ns - own_ns >= least_ns - SLACK_NS &&
	    shared.first_ns - own_ns <= most_ns + SLACK_NS)
		return shared.first_ns - own_ns;
	return least_ns + (most_ns - least_ns) / 2;
}
