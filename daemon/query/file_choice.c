#include "daemon/query/file_choice.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"

/* A slice that stays open stretches the time range of every later file back to its start. So a
 * file that comes after a trace's last and the next is searched for its samples only if it was
 * begun this soon after the trace, or after its last file: the sender's clock may be behind. */
#define MAX_SAMPLE_DELAY_NS NS_PER_MINUTE

/* What ended just before a request began may be why it queued. */
#define LEAD_NS NS_PER_SECOND

enum match {
	MATCH_NONE,
	MATCH_PREFIX,
	MATCH_EXACT,
};

struct bounds {
	int64_t first_ns, last_ns;
};

#define NO_BOUNDS ((struct bounds){ INT64_MAX, INT64_MIN })

/* What a file has of the traces that match best. */
struct finding {
	struct summary_visitor visitor;
	bool meets_window, is_best, has_several;
	enum match match;
	uint64_t id_hash;
	struct bounds file, requests;
};

struct choosing {
	struct search_job job;
	const struct trace_choice *trace;
	struct finding *findings; /* by part */
};

static void widen(struct bounds *bounds, struct bounds more)
{
	bounds->first_ns = MIN(bounds->first_ns, more.first_ns);
	bounds->last_ns = MAX(bounds->last_ns, more.last_ns);
}

static void note_trace(struct summary_visitor *visitor, struct str id, bool is_exact)
{
	struct finding *finding = CONTAINER_OF(visitor, struct finding, visitor);
	enum match match = is_exact ? MATCH_EXACT : MATCH_PREFIX;

	finding->is_best = match >= finding->match;
	if (match > finding->match) {
		finding->match = match;
		finding->id_hash = hash_str(id, 0);
		finding->requests = NO_BOUNDS;
	}
	finding->has_several |= !is_exact && finding->id_hash != hash_str(id, 0);
}

static bool note_request(struct summary_visitor *visitor, const struct summary_request *request)
{
	struct finding *finding = CONTAINER_OF(visitor, struct finding, visitor);

	if (finding->is_best)
		widen(&finding->requests,
		      (struct bounds){ request->start_ns,
				       saturating_sum(request->start_ns, request->dur_ns) });
	return true;
}

static int visit_file(struct search_job *job, const struct search_visit *visit, struct error *error)
{
	struct choosing *choosing = CONTAINER_OF(job, struct choosing, job);
	struct finding *finding = &choosing->findings[visit->part - visit->search->parts];
	const struct summary_facts *facts = file_summary_facts(visit->summary);

	*finding = (struct finding){ .visitor = { .request = note_request, .trace = note_trace },
				     .meets_window = true,
				     .file = { facts->first_ns, facts->last_ns } };
	return choosing->trace
		       ? file_summary_traces(visit->summary, trace_choice_wanted(choosing->trace),
					     &finding->visitor, error)
		       : 0;
}

static void choose(const struct search *search, size_t index, struct map *chosen)
{
	if (search->parts[index].path)
		map_set(chosen, hash_str(str_of(search->parts[index].path), 0), 1);
}

/* Two ids are enough for the loader to refuse a prefix. */
static bool choose_if_ambiguous(const struct search *search, const struct finding *findings,
				struct map *chosen)
{
	size_t first = 0;

	while (!findings[first].match)
		first++;
	for (size_t i = first; i < search->part_count; i++)
		if (findings[i].match &&
		    (findings[i].has_several || findings[i].id_hash != findings[first].id_hash)) {
			choose(search, first, chosen);
			choose(search, i, chosen);
			return true;
		}
	return false;
}

/* Whether the file came too long after the trace to have any of it. `last` is the trace's latest
 * file so far, and `until_ns` the later of its end and the begin of its last file. */
static bool is_too_late(const struct search *search, size_t index, size_t last, int64_t until_ns)
{
	int64_t begun_ns;

	if (index && index - 1 == last)
		return false;
	return search_part_begun_ns(search, index, &begun_ns) &&
	       begun_ns - MAX_SAMPLE_DELAY_NS > until_ns;
}

/* The files around the trace's own have its samples, and its slices that came without ids. */
static void choose_trace(const struct search *search, const struct finding *findings,
			 enum match best, struct map *chosen)
{
	struct bounds requests = NO_BOUNDS, files = NO_BOUNDS;
	int64_t begun_ns, until_ns = INT64_MIN;
	size_t last = SIZE_MAX;

	for (size_t i = 0; i < search->part_count; i++)
		if (findings[i].match == best) {
			widen(&requests, findings[i].requests);
			widen(&files, findings[i].file);
			until_ns = search_part_begun_ns(search, i, &begun_ns)
					   ? MAX(until_ns, begun_ns)
					   : INT64_MAX;
		}

	struct bounds trace = requests.first_ns <= requests.last_ns ? requests : files;

	until_ns = MAX(until_ns, trace.last_ns);
	for (size_t i = 0; i < search->part_count; i++) {
		const struct finding *finding = &findings[i];

		if (finding->match == best)
			last = i;
		if (finding->match == best ||
		    (finding->meets_window && finding->file.first_ns <= trace.last_ns &&
		     finding->file.last_ns >= trace.first_ns - LEAD_NS &&
		     !is_too_late(search, i, last, until_ns)))
			choose(search, i, chosen);
	}
}

int file_choice_make(struct search *search, const struct trace_choice *trace, struct map *chosen,
		     struct error *error)
{
	struct finding *findings = must_alloc((search->part_count + 1) * sizeof(*findings));
	struct choosing choosing = { { .visit = visit_file }, trace, findings };
	int err = search_run(search, &choosing.job, error);
	enum match best = MATCH_NONE;
	size_t newest = SIZE_MAX;

	for (size_t i = 0; i < search->part_count; i++) {
		best = MAX(best, findings[i].match);
		if (findings[i].meets_window)
			newest = i;
		if (findings[i].meets_window && !trace)
			choose(search, i, chosen);
	}
	/* With no match, the newest file gives the error some ids to show, or a trace in the spool
	 * its first samples. */
	if (!best && newest != SIZE_MAX)
		choose(search, newest, chosen);
	else if (best == MATCH_EXACT || (best && !choose_if_ambiguous(search, findings, chosen)))
		choose_trace(search, findings, best, chosen);
	free(findings);
	return err;
}
