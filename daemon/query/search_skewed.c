#include "daemon/query/search_skewed.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/base/spilled_map.h"
#include "lib/search/summary_source.h"

#define TRACES_BYTES (8 * MiB)
/* The parts of a trace arrive at about one time, whatever their clocks say. So they are looked for
 * in the files that were begun this near to the window's. In a fleet, a host may have been cut off,
 * and the collectors' own clocks may differ. */
#define MAX_DELAY_NS NS_PER_MINUTE
#define MAX_FLEET_DELAY_NS (60 * NS_PER_MINUTE)

struct skewed_job {
	struct search_job job;
	bool (*request)(struct summary_visitor *visitor, const struct summary_request *request);
	struct search *search;
	struct summary_window window, loaded;
	int64_t margin_ns;
	struct span_times *times;
	struct spilled_map traces;
	bool *has_requests; /* by part */
	bool is_fleet;
};

struct part_visitor {
	struct summary_visitor visitor;
	struct skewed_job *job;
	size_t part;
};

static bool note_trace(struct summary_visitor *base, const struct summary_request *request)
{
	struct part_visitor *visitor = CONTAINER_OF(base, struct part_visitor, visitor);
	struct skewed_job *job = visitor->job;

	if (request->start_ns < job->window.since_ns || request->start_ns >= job->window.until_ns)
		return true;
	pthread_mutex_lock(&job->search->lock);
	spilled_map_set(&job->traces, hash_str(request->trace, 0), 1);
	job->has_requests[visitor->part] = true;
	job->is_fleet |= request->host.len != 0;
	pthread_mutex_unlock(&job->search->lock);
	return true;
}

static bool note_time(struct summary_visitor *base, const struct summary_request *request)
{
	struct skewed_job *job = CONTAINER_OF(base, struct part_visitor, visitor)->job;
	struct span_time time = {
		0, MAX(request->start_ns, INT64_MIN + job->margin_ns) - job->margin_ns,
		saturating_sum(saturating_sum(request->start_ns, request->dur_ns), job->margin_ns)
	};

	if (time.start_ns >= job->loaded.since_ns && time.end_ns <= job->loaded.until_ns)
		return true;
	pthread_mutex_lock(&job->search->lock);
	if (spilled_map_get(&job->traces, hash_str(request->trace, 0)))
		span_times_add_time(job->times, time);
	pthread_mutex_unlock(&job->search->lock);
	return true;
}

static int visit_part(struct search_job *base, const struct search_visit *visit,
		      struct error *error)
{
	struct skewed_job *job = CONTAINER_OF(base, struct skewed_job, job);
	struct part_visitor visitor = { { .request = job->request },
					job,
					(size_t)(visit->part - visit->search->parts) };

	return file_summary_traces(visit->summary, STR(""), &visitor.visitor, error);
}

/* The spool follows the last file. A file that the daemon has not named may be of any time. */
static struct span_time arrival_of(const struct search *search, size_t index, int64_t delay_ns)
{
	struct span_time time = { 0, INT64_MIN, INT64_MAX };

	if (search_part_begun_ns(search, index - (index && !search->parts[index].path),
				 &time.start_ns))
		time.start_ns -= delay_ns;
	if (search->parts[index].is_listed && search_part_begun_ns(search, index + 1, &time.end_ns))
		time.end_ns = time.end_ns < time.start_ns + delay_ns ? INT64_MAX
								     : time.end_ns + delay_ns + 1;
	return time;
}

static void want_near_parts(const struct skewed_job *job, bool *wants_part)
{
	const struct search *search = job->search;
	int64_t delay_ns =
		job->is_fleet || search->input_count > 1 ? MAX_FLEET_DELAY_NS : MAX_DELAY_NS;
	struct span_times arrivals = { 0 };

	for (size_t i = 0; i < search->part_count; i++)
		if (job->has_requests[i])
			span_times_add_time(&arrivals, arrival_of(search, i, delay_ns));
	span_times_sort(&arrivals);
	for (size_t i = 0; i < search->part_count; i++)
		wants_part[i] = span_times_meet(&arrivals, arrival_of(search, i, 0));
	span_times_free(&arrivals);
}

int search_skewed(struct search *search, struct summary_window loaded, int64_t margin_ns,
		  struct span_times *times, struct error *error)
{
	bool *wants_part = must_alloc(search->part_count + 1);
	struct skewed_job job = { .job.visit = visit_part,
				  .request = note_trace,
				  .search = search,
				  .window = search->window,
				  .loaded = loaded,
				  .margin_ns = margin_ns,
				  .times = times,
				  .traces = { .memory_bytes = TRACES_BYTES,
					      .scratch_dir = search->options.scratch_dir },
				  .has_requests = must_alloc(search->part_count + 1) };
	int err = search_run(search, &job.job, error);

	want_near_parts(&job, wants_part);
	job.request = note_time;
	search->window = SUMMARY_ALL_TIME;
	search->wants_part = wants_part;
	if (!err)
		err = search_run(search, &job.job, error);
	search->window = job.window;
	search->wants_part = NULL;
	free(wants_part);
	free(job.has_requests);

	int scratch_err = spilled_map_free(&job.traces);

	return err ? err : summary_check_scratch(scratch_err, search->options.scratch_dir, error);
}
