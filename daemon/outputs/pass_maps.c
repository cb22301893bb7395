#include "daemon/outputs/pass_maps.h"

#include <pthread.h>

#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "lib/base/alloc.h"
#include "lib/redact/rule_redactor.h"
#include "lib/sourcemap/source_maps.h"
#include "lib/spool/store.h"

#define MAX_LEFT_BEHIND 4
#define MAX_MS_PER_PASS 20000
#define MAX_WARNINGS_PER_PASS 10
#define POLL_NS (250 * NS_PER_MS)
/* A thread that has used no CPU for this long waits for a disk that hangs. */
#define MAX_STALL_MS 2000

struct reading {
	pthread_t thread;
	struct script_job *job; /* NULL in an unused slot */
};

struct pass_maps {
	struct source_maps maps;
	struct rule_redactor redactor;
	struct reading left_behind[MAX_LEFT_BEHIND];
	const struct spool_view *spool;
	bool is_loaded, is_in_use;
	uint64_t spent_ms;
	unsigned warning_count;
};

static void warn(struct source_maps *base, const char *script, const char *problem)
{
	if (CONTAINER_OF(base, struct pass_maps, maps)->warning_count++ < MAX_WARNINGS_PER_PASS)
		log_warning(SOURCE_MAP_WARNING, script, problem);
}

static void *run_job(void *job)
{
	pthread_setname_np(pthread_self(), "source map");
	script_job_run(job);
	return NULL;
}

/* Returns NULL if there is none, or if that script is still being read. */
static struct reading *free_slot(struct pass_maps *maps, const char *url)
{
	struct reading *slot = NULL;

	for (struct reading *old = maps->left_behind; old < maps->left_behind + MAX_LEFT_BEHIND;
	     old++) {
		if (old->job && pthread_tryjoin_np(old->thread, NULL) == 0) {
			script_job_free(old->job);
			old->job = NULL;
		}
		if (old->job && !strcmp(old->job->url, url))
			return NULL;
		slot = old->job ? slot : old;
	}
	return slot;
}

static int64_t cpu_ns_of(pthread_t thread)
{
	struct timespec used = { 0 };
	clockid_t clock;

	if (pthread_getcpuclockid(thread, &clock) == 0)
		clock_gettime(clock, &used);
	return timespec_ns(used);
}

/* Returns NULL once the thread has ended, or why it is given up. */
static const char *wait_for(struct pass_maps *maps, pthread_t thread)
{
	int64_t cpu_ns = 0;

	for (uint64_t stalled_ms = 0; stalled_ms < MAX_STALL_MS;) {
		uint64_t start_ms = clock_monotonic_ms();
		int64_t until_ns = clock_ns(CLOCK_REALTIME) + POLL_NS, before_ns = cpu_ns;
		int err = pthread_timedjoin_np(
			thread, NULL,
			&(struct timespec){ until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND });
		uint64_t waited_ms = clock_monotonic_ms() - start_ms;

		maps->spent_ms += waited_ms;
		worker_note_progress();
		if (!err)
			return NULL;
		if (maps->spent_ms >= MAX_MS_PER_PASS)
			return "reading maps has taken 20 s in this rotation";
		cpu_ns = cpu_ns_of(thread);
		stalled_ms = cpu_ns == before_ns ? stalled_ms + waited_ms : 0;
	}
	return "its disk does not answer";
}

static bool run(struct source_maps *base, struct script_job *job)
{
	struct pass_maps *maps = CONTAINER_OF(base, struct pass_maps, maps);
	struct reading *slot = maps->spent_ms < MAX_MS_PER_PASS ? free_slot(maps, job->url) : NULL;

	if (!slot || pthread_create(&slot->thread, NULL, run_job, job) != 0) {
		script_job_free(job);
		return false;
	}

	const char *problem = wait_for(maps, slot->thread);

	if (problem) {
		slot->job = job;
		warn(base, job->url, problem);
	}
	return !problem;
}

static char *saved_path(const struct pass_maps *maps)
{
	return store_path(maps->spool->dir->path, 0, STORE_FRAMES);
}

/* Only a pass that has samples pays for this. */
static void prepare(struct source_maps *base)
{
	struct pass_maps *maps = CONTAINER_OF(base, struct pass_maps, maps);

	if (!maps->is_in_use)
		base->redactor =
			rule_redactor_init(&maps->redactor, &maps->spool->config->redaction);
	maps->is_in_use = true;
	if (maps->is_loaded)
		return;

	char *path = saved_path(maps);
	struct buffer saved = { 0 };

	store_load_metadata(path, &saved);
	name_cache_restore(&base->cache, buffer_str(&saved));
	maps->is_loaded = true;
	buffer_free(&saved);
	free(path);
}

struct pass_maps *pass_maps_new(void)
{
	struct pass_maps *maps = must_alloc(sizeof(*maps));

	source_maps_init(&maps->maps, warn);
	maps->maps.prepare = prepare;
	maps->maps.run = run;
	return maps;
}

struct frame_mapper *pass_maps_begin(struct pass_maps *maps, const struct spool_view *spool)
{
	maps->spool = spool;
	maps->spent_ms = maps->warning_count = 0;
	source_maps_limit(&maps->maps,
			  memory_bytes_for(MEMORY_SOURCE_MAPS, spool->config->memory_bytes));
	return &maps->maps.mapper;
}

/* If saving fails, the next pass tries again. */
void pass_maps_end(struct pass_maps *maps)
{
	struct name_cache *cache = &maps->maps.cache;

	if (maps->warning_count > MAX_WARNINGS_PER_PASS)
		log_warning("%u more source maps are not used",
			    maps->warning_count - MAX_WARNINGS_PER_PASS);
	if (maps->is_in_use)
		rule_redactor_free(&maps->redactor);
	maps->is_in_use = false;
	if (!cache->has_changed)
		return;

	char *path = saved_path(maps);

	cache->has_changed = store_save_metadata(path, buffer_str(&cache->records)) < 0;
	free(path);
}

/* A thread that still hangs keeps its job. */
void pass_maps_free(struct pass_maps *maps)
{
	free_slot(maps, "");
	for (size_t i = 0; i < MAX_LEFT_BEHIND; i++)
		if (maps->left_behind[i].job)
			pthread_detach(maps->left_behind[i].thread);
	source_maps_free(&maps->maps);
	free(maps);
}
