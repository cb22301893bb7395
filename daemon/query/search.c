#include "daemon/query/search.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>

#include "daemon/base/allocator.h"
#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/scan/finished_files.h"

/* A run goes on in threads once it has taken this long, or is about to read a file this large. */
#define SHORT_RUN_NS (20 * NS_PER_MS)
#define SMALL_FILE_BYTES (256 * KiB)
#define PROGRESS_POLL_NS (50 * NS_PER_MS)

struct run {
	struct search *search;
	struct search_job *job;
	int64_t short_until_ns;

	pthread_mutex_t lock; /* for the rest */
	size_t next, done_count;
	struct progress progress;
	int err;
	struct error *error;
};

struct runner {
	struct run *run;
	unsigned number;
	bool is_alone; /* it stops once the run turns out to be long */
	pthread_t thread;
};

struct time_bounds {
	struct search_job job;
	int64_t first_ns, last_ns;
};

static void add_part(struct search *search, struct search_part part)
{
	ARRAY_RESERVE(search->parts, search->part_capacity, search->part_count + 1);
	search->parts[search->part_count++] = part;
}

static int add_directory(struct search *search, const char *dir, struct error *error)
{
	const struct search_spool *spool = search->spool;
	struct finished_files files;
	int err = finished_files_list(dir, &files);

	if (err)
		error_set(error, err, "cannot read %s: %s", dir, strerror(-err));
	else if (!files.count && !spool)
		err = error_set(error, -ENOENT,
				"%s holds no files that the daemon wrote; name the files to read",
				dir);
	for (struct finished_file *file = files.items; file < files.items + files.count; file++) {
		bool is_repeat = spool && file->segment >= spool->first_segment;

		if ((spool && !format_tells_time(file->format)) ||
		    (is_repeat && !(spool->files_are_thinned && search->takes_repeats)))
			continue;
		add_part(search, (struct search_part){ .path = file->path,
						       .is_listed = true,
						       .is_repeat = is_repeat });
		file->path = NULL;
	}
	finished_files_free(&files);
	return err;
}

/* A file may be named twice, or beside its directory. */
static void drop_duplicates(struct search *search)
{
	struct map seen = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < search->part_count; i++) {
		struct stat status;

		if (stat(search->parts[i].path, &status) != 0 ||
		    map_add(&seen, hash_pair(status.st_dev, status.st_ino), 1))
			search->parts[kept++] = search->parts[i];
		else
			free(search->parts[i].path);
	}
	search->part_count = kept;
	map_free(&seen);
}

static int add_inputs(struct search *search, struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < search->input_count && !err; i++) {
		const char *path = search->inputs[i];
		struct stat status = { .st_mode = S_IFIFO };

		if (strcmp(path, "-") != 0 && stat(path, &status) != 0)
			err = error_set(error, -errno, "cannot read %s: %s", path, strerror(errno));
		else if (S_ISDIR(status.st_mode))
			err = add_directory(search, path, error);
		else
			add_part(search,
				 (struct search_part){ .path = must_strdup(path),
						       .is_pipe = !S_ISREG(status.st_mode) });
	}
	if (search->input_count > 1)
		drop_duplicates(search);
	return err;
}

int search_open(struct search *search, struct error *error)
{
	const char *no_index = getenv("TRACED_NO_INDEX");

	/* Each part takes and frees buffers, which would otherwise be fresh pages every time. */
	allocator_tune(true);
	pthread_mutex_init(&search->lock, NULL);
	search->options = (struct summary_options){ .scratch_dir = loader_scratch_dir(),
						    .ignores_index = no_index && *no_index &&
								     strcmp(no_index, "0") != 0 };
	if (search->input_count)
		return add_inputs(search, error);
	search->spool = must_alloc(sizeof(*search->spool));

	int err = search_spool_load(search->spool, search->control_path, error);

	if (!err && search->spool->files_dir)
		err = add_directory(search, search->spool->files_dir, error);
	add_part(search, (struct search_part){ 0 });
	return err;
}

static bool is_long_to_read(const struct search_part *part)
{
	struct stat status;

	return part->path && stat(part->path, &status) == 0 &&
	       (size_t)status.st_size > SMALL_FILE_BYTES;
}

static bool meets(const struct file_summary *summary, const struct search *search)
{
	const struct summary_facts *facts = file_summary_facts(summary);

	return facts->first_ns < search->window.until_ns &&
	       facts->last_ns >= search->window.since_ns &&
	       (!search->times ||
		span_times_meet(search->times,
				(struct span_time){ 0, facts->first_ns,
						    saturating_sum(facts->last_ns, 1) }));
}

/* -EAGAIN leaves the part to the threads. */
static int visit_part(const struct runner *runner, const struct search_part *part,
		      struct error *error)
{
	struct search *search = runner->run->search;
	struct search_job *job = runner->run->job;
	struct search_visit visit = { search, part, NULL, runner->number };
	int err = 0;

	if (search->wants_part && !search->wants_part[part - search->parts])
		return 0;
	if (part->path)
		visit.summary = file_summary_of_index(part->path, &search->options);
	if (runner->is_alone &&
	    (!visit.summary || (job->reads_events && meets(visit.summary, search))) &&
	    is_long_to_read(part))
		err = -EAGAIN;
	else if (!visit.summary && !job->reads_events)
		err = part->path ? file_summary_open(&visit.summary, part->path, &search->options,
						     error)
				 : file_summary_of_timeline(&visit.summary, search->spool->timeline,
							    &search->options, error);
	if (!err && (!visit.summary || meets(visit.summary, search)))
		err = job->visit(job, &visit, error);
	file_summary_free(visit.summary);
	return err;
}

/* One bad file in a directory must not hide the others. */
static void note_failure(struct run *run, const struct search_part *part, int err,
			 const struct error *error)
{
	if (part->is_listed && (err == -EBADMSG || err == -EACCES)) {
		progress_clear(&run->progress);
		log_warning("%s; it is left out", error->text);
	} else if (!run->err && !(part->is_listed && err == -ENOENT)) {
		run->err = err;
		*run->error = *error;
	}
}

static void *take_parts(void *context)
{
	struct runner *runner = context;
	struct run *run = runner->run;
	struct error error;

	pthread_mutex_lock(&run->lock);
	while (!run->err && run->next < run->search->part_count &&
	       !(runner->is_alone && clock_ns(CLOCK_MONOTONIC) > run->short_until_ns)) {
		const struct search_part *part = &run->search->parts[run->next++];

		pthread_mutex_unlock(&run->lock);

		int err = visit_part(runner, part, &error);

		pthread_mutex_lock(&run->lock);
		if (err == -EAGAIN && runner->is_alone) {
			run->next--;
			break;
		}
		if (err)
			note_failure(run, part, err, &error);
		run->done_count++;
	}
	pthread_mutex_unlock(&run->lock);
	return NULL;
}

static void show_progress(struct run *run)
{
	size_t total = run->search->part_count;
	char text[128];

	pthread_mutex_lock(&run->lock);
	snprintf(text, sizeof(text), "searching: %s of %s file%s (%zu%%)",
		 format_count(run->done_count).text, format_count(total).text, plural_s(total),
		 100 * run->done_count / total);
	progress_show(&run->progress, text);
	pthread_mutex_unlock(&run->lock);
}

static void await_runner(const struct runner *runner)
{
	if (!runner->run->progress.on_terminal) {
		pthread_join(runner->thread, NULL);
		return;
	}
	for (;;) {
		int64_t until_ns = clock_ns(CLOCK_REALTIME) + PROGRESS_POLL_NS;
		struct timespec until = { until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND };

		if (pthread_timedjoin_np(runner->thread, NULL, &until) != ETIMEDOUT)
			return;
		show_progress(runner->run);
	}
}

static size_t count_cores(void)
{
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

static void run_in_threads(struct run *run)
{
	size_t wanted = MIN(count_cores(), run->search->part_count - run->next);
	struct runner runners[SEARCH_MAX_THREADS];
	unsigned count = 0;

	for (; count < MIN(wanted, SEARCH_MAX_THREADS); count++) {
		runners[count] = (struct runner){ .run = run, .number = count };
		if (pthread_create(&runners[count].thread, NULL, take_parts, &runners[count]))
			break;
	}
	if (!count)
		take_parts(&(struct runner){ .run = run });
	for (unsigned i = 0; i < count; i++)
		await_runner(&runners[i]);
}

int search_run(struct search *search, struct search_job *job, struct error *error)
{
	struct run run = { .search = search,
			   .job = job,
			   .short_until_ns = clock_ns(CLOCK_MONOTONIC) + SHORT_RUN_NS,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .error = error };

	progress_init(&run.progress);
	take_parts(&(struct runner){ .run = &run, .is_alone = true });
	if (!run.err && run.next < search->part_count)
		run_in_threads(&run);
	progress_clear(&run.progress);
	return run.err;
}

static int note_range(struct search_job *job, const struct search_visit *visit, struct error *error)
{
	struct time_bounds *bounds = CONTAINER_OF(job, struct time_bounds, job);
	const struct summary_facts *facts = file_summary_facts(visit->summary);

	(void)error;
	pthread_mutex_lock(&visit->search->lock);
	bounds->first_ns = MIN(bounds->first_ns, facts->first_ns);
	bounds->last_ns = MAX(bounds->last_ns, facts->last_ns);
	pthread_mutex_unlock(&visit->search->lock);
	return 0;
}

/* Of one directory, the first and the last file are enough. A pipe cannot be read twice. */
static int find_bounds(const struct search *search, struct time_bounds *bounds, struct error *error)
{
	struct search ends = { .window = SUMMARY_ALL_TIME,
			       .options = search->options,
			       .lock = PTHREAD_MUTEX_INITIALIZER };

	for (size_t i = 0; i < search->part_count; i++)
		if (!search->parts[i].is_pipe &&
		    (search->input_count > 1 || !i || i + 1 == search->part_count))
			add_part(&ends, search->parts[i]);

	int err = search_run(&ends, &bounds->job, error);

	free(ends.parts);
	return err;
}

int search_set_window(struct search *search, struct time_window *window, struct error *error)
{
	struct time_bounds bounds = { { .visit = note_range }, INT64_MAX, INT64_MIN };
	int err = search->input_count && time_window_lacks_date(window)
			  ? find_bounds(search, &bounds, error)
			  : 0;

	if (bounds.first_ns <= bounds.last_ns)
		time_window_place(window, bounds.first_ns, bounds.last_ns);
	search->window = (struct summary_window){ window->since_ns, window->until_ns };
	return err;
}

bool search_part_begun_ns(const struct search *search, size_t index, int64_t *ns)
{
	return index < search->part_count && search->parts[index].path &&
	       output_parse_name(basename(search->parts[index].path), ns, &(uint64_t){ 0 });
}

void search_close(struct search *search)
{
	for (size_t i = 0; i < search->part_count; i++)
		free(search->parts[i].path);
	free(search->parts);
	if (search->spool)
		search_spool_free(search->spool);
	free(search->spool);
}
