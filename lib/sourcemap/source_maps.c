#include "lib/sourcemap/source_maps.h"

#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/sourcemap/url.h"

/* For one reading of a map. */
#define MAX_LOOKUPS 4096
#define MAX_NAME_BYTES 256
#define MAX_URL_BYTES (4 * KiB)

/* What the cache holds. These numbers are stored. */
enum question {
	/* By process and script. `link` is the version that the process runs, or 0. `number` is 1
	 * if its map is not to be read any more. */
	BINDING,
	ORIGINAL, /* by version and frame: the key of its FILE_NAME or 0, its line and its name */
	FILE_NAME,
	NO_MAP,  /* by version */
	WARNING, /* by version and problem */
};

/* The frames that one process has in one script. */
struct script {
	struct source_maps *maps;
	struct catalog *catalog;
	struct script_access access;
	char *url;
	struct frame_change *frames;
	size_t count;
	uint64_t version;
};

static uint64_t key_of(enum question question, uint64_t subject, struct str text)
{
	return hash_str(text, hash_pair(subject, question));
}

static bool knows(struct source_maps *maps, uint64_t key)
{
	return name_cache_get(&maps->cache, key, &(struct cached){ 0 });
}

static text_position position_of(struct frame frame)
{
	return frame.line ? text_position_of(frame.line - 1, frame.column - 1) : 0;
}

static uint64_t key_of_frame(const struct script *script, uint32_t number)
{
	struct frame frame = catalog_frame(script->catalog, number);

	return key_of(ORIGINAL, hash_pair(script->version, position_of(frame)),
		      catalog_text(script->catalog, frame.name));
}

static uint32_t add_text(const struct script *script, struct str text)
{
	struct redactor *redactor = script->maps->redactor;
	struct buffer valid = { 0 };

	utf8_append_repaired(&valid, text);
	text = buffer_str(&valid);

	uint32_t number = catalog_add_text(script->catalog,
					   redactor ? redactor->rewrite(redactor, text) : text);

	buffer_free(&valid);
	return number;
}

static void set_original(const struct script *script, struct frame_change *frame, struct str name,
			 struct str file, uint32_t line)
{
	struct frame original = { .name = add_text(script, name), .line = line };

	original.file = add_text(script, file);
	frame->to = catalog_add_frame(script->catalog, original);
}

/* Moves the frames that the cache does not know to the front, in order, and keeps only those. */
static void apply_cached(struct script *script)
{
	struct name_cache *cache = &script->maps->cache;
	size_t unknown = 0;

	for (size_t i = 0; i < script->count; i++) {
		struct frame_change frame = script->frames[i];
		struct cached original, file;

		if (!name_cache_get(cache, key_of_frame(script, frame.from), &original) ||
		    (original.link && !name_cache_get(cache, original.link, &file))) {
			script->frames[i] = script->frames[unknown];
			script->frames[unknown++] = frame;
		} else if (original.link) {
			set_original(script, &script->frames[i], original.text, file.text,
				     original.number);
		}
	}
	script->count = unknown;
}

/* Takes the job's frames off the front of the script's. They are cached if that has a version. */
static void apply_results(struct script *script, const struct script_job *job)
{
	struct name_cache *cache = &script->maps->cache;

	EACH_LOOKUP(lookup, job->lookups)
	{
		struct frame_change *frame = script->frames++;
		struct cached original = { 0 };

		script->count--;
		if (lookup->file) {
			struct str file = str_of(lookup->file);

			original = (struct cached){
				key_of(FILE_NAME, 0, file), lookup->line,
				str_of(lookup->original_name ? lookup->original_name : lookup->name)
			};
			set_original(script, frame, original.text, file, original.number);
			if (script->version && !knows(script->maps, original.link))
				name_cache_set(cache, original.link,
					       (struct cached){ .text = file });
		}
		if (script->version)
			name_cache_set(cache, key_of_frame(script, frame->from), original);
	}
}

/* For the first `count` of the script's frames. */
static struct script_job *new_job(const struct script *script, size_t count)
{
	struct script_job *job = must_alloc(sizeof(*job));

	*job = (struct script_job){
		.url = must_strdup(script->url),
		.access = script->access,
		.version = script->version,
		.lookups = { must_alloc((count + 1) * sizeof(struct lookup)), count },
	};
	for (size_t i = 0; i < count; i++) {
		struct frame frame = catalog_frame(script->catalog, script->frames[i].from);

		job->lookups.items[i].position = position_of(frame);
		job->lookups.items[i].name =
			must_format("%.*s", STR_ARG(catalog_text(script->catalog, frame.name)));
	}
	return job;
}

static bool run(struct source_maps *maps, struct script_job *job)
{
	if (maps->run)
		return maps->run(maps, job);
	script_job_run(job);
	return true;
}

static void warn_once(const struct script *script, const char *problem)
{
	uint64_t key =
		key_of(WARNING, hash_str(str_of(script->url), script->version), str_of(problem));

	if (knows(script->maps, key))
		return;
	name_cache_set(&script->maps->cache, key, (struct cached){ 0 });
	script->maps->warn(script->maps, script->url, problem);
}

/* Looks up all of the script's frames, or stops at the first job that fails. `copy` may be NULL. */
static enum script_outcome look_up(struct script *script, const char *copy, bool *is_proven,
				   const char **problem)
{
	enum script_outcome outcome = SCRIPT_DONE;

	while (script->count && outcome == SCRIPT_DONE) {
		struct script_job *job = new_job(script, MIN(script->count, MAX_LOOKUPS));

		job->is_proven = *is_proven;
		if (copy) {
			job->copy = must_strdup(copy);
			job->access = (struct script_access){ geteuid(), getegid(), INT64_MAX };
		}
		if (!run(script->maps, job))
			return SCRIPT_UNREADABLE;
		outcome = job->outcome;
		if (outcome == SCRIPT_DONE)
			apply_results(script, job);
		*is_proven |= outcome == SCRIPT_DONE;
		*problem = *problem ? *problem : job->problem;
		script_job_free(job);
	}
	return outcome;
}

/* Once a copy is refused, none that matches less well is tried. */
static bool map_by_copy(struct script *script)
{
	struct copy_match matches[COPIES_MAX_MATCHES];
	size_t count = copies_match(&script->maps->copies, str_of(script->url), matches);
	const char *problem = NULL;
	bool is_proven = false;

	for (size_t i = 0; i < count && !is_proven; i++) {
		if (problem && matches[i].shared_names < matches[i - 1].shared_names)
			break;
		look_up(script, matches[i].path, &is_proven, &problem);
	}
	if (problem && !is_proven)
		warn_once(script, problem);
	return is_proven;
}

/* Sets the version that is on the disk now, or 0. Returns when that was written. */
static int64_t identify(struct script *script)
{
	struct name_cache *on_disk = &script->maps->on_disk;
	uint64_t key = hash_str(str_of(script->url), (uint64_t)script_user_number(script->access));
	struct cached known = { 0 };
	int64_t changed_ns = 0;

	if (name_cache_get(on_disk, key, &known)) {
		changed_ns = (int64_t)load_u64(known.text.data);
	} else {
		struct script_job *job = new_job(script, 0);

		if (run(script->maps, job)) {
			known.link = job->version;
			changed_ns = job->changed_ns;
			script_job_free(job);
		}
		known.text = STR_OF_VALUE(changed_ns);
		name_cache_set(on_disk, key, known);
	}
	script->version = known.link;
	return changed_ns;
}

/* A process is bound to the version of a script that is first found to fit it. */
static void map_by_own_file(struct script *script, uint64_t process_key)
{
	struct source_maps *maps = script->maps;
	uint64_t key = key_of(BINDING, process_key, str_of(script->url));
	struct cached before = { 0 };
	bool is_bound = name_cache_get(&maps->cache, key, &before), is_proven = is_bound;
	const char *problem = NULL;

	script->version = before.link;

	bool may_be_run = is_bound || identify(script) <= script->access.since_ns;
	uint64_t no_map = key_of(NO_MAP, script->version, STR(""));

	if (!script->version || knows(maps, no_map))
		return;

	size_t count = script->count;

	if (may_be_run)
		apply_cached(script);
	is_proven |= script->count < count;
	if (before.number)
		return;

	enum script_outcome outcome = look_up(script, NULL, &is_proven, &problem);
	struct cached binding = { .link = is_proven ? script->version : 0,
				  .number = outcome == SCRIPT_MAP_ABSENT ||
					    outcome == SCRIPT_MAP_REFUSED };

	if (problem)
		warn_once(script, problem);
	if (outcome == SCRIPT_NAMES_NO_MAP)
		name_cache_set(&maps->cache, no_map, (struct cached){ 0 });
	else if (binding.link != before.link || binding.number)
		name_cache_set(&maps->cache, key, binding);
}

static bool may_be_in_script(const struct source_maps *maps, const struct catalog *catalog,
			     struct frame frame)
{
	struct str file = catalog_text(catalog, frame.file);

	/* A script's top level may have no position. */
	if ((frame.line ? !frame.column : frame.name) || file.len > MAX_URL_BYTES ||
	    catalog_text(catalog, frame.name).len > MAX_NAME_BYTES)
		return false;
	return maps->copies.count ? file.len && !str_starts_with(file, "node:")
				  : str_starts_with(file, "/") || str_starts_with(file, "file://");
}

static int by_place(const void *a, const void *b, void *catalog)
{
	struct frame left = catalog_frame(catalog, ((const struct frame_change *)a)->from),
		     right = catalog_frame(catalog, ((const struct frame_change *)b)->from);

	return left.file != right.file ? ASCENDING(left.file, right.file)
				       : ASCENDING(position_of(left), position_of(right));
}

static void map(struct frame_mapper *mapper, struct catalog *catalog, uint32_t process,
		struct script_access access, struct frame_change *frames, size_t count)
{
	struct source_maps *maps = CONTAINER_OF(mapper, struct source_maps, mapper);
	uint64_t process_key =
		hash_pair(catalog_process_key(catalog, process), (uint64_t)access.user);
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (may_be_in_script(maps, catalog, catalog_frame(catalog, frames[i].from)))
			frames[kept++] = frames[i];
	if (kept && maps->prepare)
		maps->prepare(maps);
	qsort_r(frames, kept, sizeof(*frames), by_place, catalog);
	for (size_t first = 0, end = 0; first < kept; first = end) {
		uint32_t file = catalog_frame(catalog, frames[first].from).file;

		while (end < kept && catalog_frame(catalog, frames[end].from).file == file)
			end++;

		struct script script = { .maps = maps,
					 .catalog = catalog,
					 .access = access,
					 .url = url_simplify(catalog_text(catalog, file)),
					 .frames = frames + first,
					 .count = end - first };

		if (!map_by_copy(&script) && access.user != SCRIPT_ID_NONE && *script.url == '/')
			map_by_own_file(&script, process_key);
		free(script.url);
	}
}

static void finish(struct frame_mapper *mapper)
{
	name_cache_free(&CONTAINER_OF(mapper, struct source_maps, mapper)->on_disk);
}

void source_maps_init(struct source_maps *maps,
		      void (*warn)(struct source_maps *, const char *, const char *))
{
	*maps = (struct source_maps){ .mapper = { map, finish }, .warn = warn };
}

void source_maps_limit(struct source_maps *maps, size_t max_bytes)
{
	maps->on_disk.max_bytes = max_bytes / 8;
	maps->cache.max_bytes = max_bytes - maps->on_disk.max_bytes;
}

void source_maps_free(struct source_maps *maps)
{
	name_cache_free(&maps->cache);
	name_cache_free(&maps->on_disk);
	copies_free(&maps->copies);
}
