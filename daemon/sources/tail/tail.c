#include "daemon/sources/tail/tail.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "daemon/outputs/file_names.h"
#include "daemon/sources/tail/saved_reader.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define ACTIVE_POLL_MS 100
#define IDLE_POLL_MS 500
#define ACTIVE_FOR_MS 2000
/* In case the kernel's events overflow, or do not come, as on a network file system. */
#define SEARCH_EVERY_MS 1000
#define CHUNKS_PER_TURN 4

static void take_turns(struct tail *tail);

static uint64_t now_ms(const struct tail *tail)
{
	return uv_now(tail->timer.loop);
}

static void remove_file(struct tail *tail, size_t i, bool forget)
{
	struct tailed_file *file = tail->files[i];

	map_remove(&tail->index_of_key, tailed_file_key(file));
	tail->awake_count -= file->awake != NULL;
	tailed_file_free(file, forget);
	if (i == --tail->count)
		return;
	file = tail->files[i] = tail->files[tail->count];
	map_set(&tail->index_of_key, tailed_file_key(file), i + 1);
}

/* Of those that are read to their end, the one that changed longest ago. */
static void make_room_to_wake(struct tail *tail)
{
	struct tailed_file *oldest = NULL;

	for (size_t i = 0; i < tail->count; i++) {
		struct tailed_file *file = tail->files[i];

		if (file->awake && file->matched && file->seen_size >= 0 &&
		    (!oldest || file->seen_change_ns < oldest->seen_change_ns))
			oldest = file;
	}
	if (oldest) {
		tailed_file_sleep(oldest);
		tail->awake_count--;
	}
}

static void wake(struct tail *tail, struct tailed_file *file)
{
	if (tail->awake_count == TAIL_MAX_AWAKE)
		make_room_to_wake(tail);

	int err = tail->awake_count < TAIL_MAX_AWAKE ? tailed_file_wake(file) : -ENOENT;

	if (!err)
		tail->awake_count++;
	else if (err != -ENOENT && err != file->reported_error)
		log_limited(&tail->log, "cannot read %s: %s", file->path, strerror(-err));
	file->reported_error = err;
}

/* Returns NULL if there are too many. */
static struct tailed_file *see_file(struct tail *tail, const struct tail_config *config,
				    const char *path, const struct stat *status)
{
	uint64_t key = tail_mark_key(status->st_dev, status->st_ino);
	size_t index = map_get(&tail->index_of_key, key);

	if (!index && tail->count == TAIL_MAX_FILES) {
		log_limited(&tail->log, "not tailing %s: %d files match already; remove old logs",
			    path, TAIL_MAX_FILES);
		return NULL;
	}
	if (!index) {
		index = ++tail->count;
		ARRAY_RESERVE(tail->files, tail->capacity, index);
		tail->files[index - 1] = tailed_file_new(&tail->reclaimer, config, path, status);
		map_set(&tail->index_of_key, key, index);
	}

	struct tailed_file *file = tail->files[index - 1];

	if (file->matched)
		return file;
	file->matched = true;
	file->config = config;
	tailed_file_rename(file, path);
	if (!file->awake && tailed_file_has_changed(file, status))
		wake(tail, file);
	return file;
}

static void watch_directories(struct tail *tail, const char *pattern)
{
	char *directories =
		must_format("%.*s", (int)(strrchr(pattern, '/') + 1 - pattern), pattern);
	glob_t found;

	if (glob(directories, GLOB_NOSORT | GLOB_BRACE, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			inotify_add_watch(tail->inotify_fd, found.gl_pathv[i],
					  IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR);
	globfree(&found);
	free(directories);
}

static void search_pattern(struct tail *tail, const struct tail_config *config)
{
	struct stat status;
	glob_t found;

	watch_directories(tail, config->pattern);
	if (glob(config->pattern, GLOB_BRACE, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (!output_is_ours(found.gl_pathv[i]) &&
			    lstat(found.gl_pathv[i], &status) == 0 && S_ISREG(status.st_mode))
				see_file(tail, config, found.gl_pathv[i], &status);
	globfree(&found);
}

static const char *next_unescaped(const char *at, const char *wanted)
{
	while (*at && !strchr(wanted, *at))
		at += *at == '\\' && at[1] ? 2 : 1;
	return at;
}

/* glob() cannot judge a path that is gone, and fnmatch() knows no braces. So each choice in the
 * innermost pair is tried. */
static bool pattern_matches(const char *pattern, const char *path)
{
	const char *open = next_unescaped(pattern, "{"), *close = open;
	bool matches = false;

	while (*close == '{')
		close = next_unescaped((open = close) + 1, "{}");
	if (!*close)
		return !fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD);
	for (const char *choice = open + 1, *end; !matches && choice <= close; choice = end + 1) {
		end = next_unescaped(choice, ",}");

		char *chosen = must_format("%.*s%.*s%s", (int)(open - pattern), pattern,
					   (int)(end - choice), choice, close + 1);

		matches = pattern_matches(chosen, path);
		free(chosen);
	}
	return matches;
}

/* The first entry that matches, or NULL. */
static const struct tail_config *entry_for(const struct tail *tail, const char *path)
{
	const struct config *config = tail->intake->config;

	for (size_t i = 0; i < config->tail_count; i++)
		if (pattern_matches(config->tails[i].pattern, path))
			return &config->tails[i];
	return NULL;
}

struct lost_file {
	struct tail *tail;
	struct tail_mark mark;
	const struct tail_config *entry;
	char *matched_path, *dir;
};

static void see_renamed(void *context, const char *name)
{
	struct lost_file *lost = context;
	char *path = must_format("%s/%s", lost->dir, name);
	struct tailed_file *file = NULL;
	struct stat status;

	if (lstat(path, &status) == 0 && status.st_dev == lost->mark.device &&
	    status.st_ino == lost->mark.inode && S_ISREG(status.st_mode) &&
	    tail_mark_matches_path(&lost->mark, path))
		file = see_file(lost->tail, lost->entry, path, &status);
	/* It keeps its entry's settings, but is no longer ours to punch out or delete. */
	if (file) {
		file->matched = false;
		free(file->matched_path);
		file->matched_path = must_strdup(lost->matched_path);
	}
	free(path);
}

/* A log that was rotated out of the pattern while we were stopped still has its last lines to give.
 * The mark of a file that is there but no longer matches is kept, in case it matches again. */
static void settle_stored_marks(struct tail *tail)
{
	struct marks *marks = &tail->intake->marks;

	for (size_t i = 0; i < marks->count; i++) {
		struct lost_file lost = { .tail = tail };
		uint64_t key = marks->items[i].key;
		struct stat status;
		struct str path;

		if (map_get(&tail->index_of_key, key) ||
		    !tail_mark_decode(marks_get(marks, key), &lost.mark, &path))
			continue;
		lost.matched_path = must_format("%.*s", STR_ARG(path));
		lost.dir = must_strdup(lost.matched_path);
		lost.entry = entry_for(tail, lost.matched_path);

		bool in_place = lstat(lost.matched_path, &status) == 0 &&
				tail_mark_key(status.st_dev, status.st_ino) == key;

		*strrchr(lost.dir, '/') = '\0';
		if (!in_place && lost.entry)
			file_list(lost.dir, "*", see_renamed, &lost);
		if (!in_place && !map_get(&tail->index_of_key, key)) {
			marks_set(marks, key, STR(""));
			saved_reader_remove(tail->intake->config->state_dir, &lost.mark);
		}
		free(lost.matched_path);
		free(lost.dir);
	}
}

static void search(struct tail *tail)
{
	const struct config *config = tail->intake->config;

	for (size_t i = 0; i < tail->count; i++)
		tail->files[i]->matched = false;
	for (size_t i = 0; i < config->tail_count; i++)
		search_pattern(tail, &config->tails[i]);
	if (!tail->searched)
		settle_stored_marks(tail);
	tail->searched = true;
	/* One that is awake is read on wherever it has gone. */
	for (size_t i = tail->count; i--;)
		if (!tail->files[i]->matched && !tail->files[i]->awake &&
		    !tailed_file_exists(tail->files[i]))
			remove_file(tail, i, true);
	tail->next_search_ms = now_ms(tail) + SEARCH_EVERY_MS;
}

/* Returns whether it read anything. */
static bool take_turn(struct tail *tail, size_t i)
{
	struct tailed_file *file = tail->files[i];
	enum tail_progress progress = file->awake ? tailed_file_read(file) : TAIL_WAITING;

	if (progress == TAIL_DELETED) {
		remove_file(tail, i, true);
	} else if (progress == TAIL_DORMANT) {
		tailed_file_sleep(file);
		tail->awake_count--;
	}
	return progress == TAIL_READ || progress == TAIL_DELETED;
}

static void on_idle(uv_idle_t *idle)
{
	take_turns(CONTAINER_OF(idle, struct tail, backlog));
}

static void on_room(struct intake_waiter *waiter)
{
	uv_idle_start(&CONTAINER_OF(waiter, struct tail, waiter)->backlog, on_idle);
}

static void on_timer(uv_timer_t *timer)
{
	struct tail *tail = CONTAINER_OF(timer, struct tail, timer);

	if (now_ms(tail) >= tail->next_search_ms)
		search(tail);
	take_turns(tail);
}

/* Goes round until every file has had nothing, or it is the sockets' turn. */
static void take_turns(struct tail *tail)
{
	size_t quiet_count = 0;

	for (unsigned chunks = 0; quiet_count < tail->count && chunks < CHUNKS_PER_TURN &&
				  !intake_is_full(tail->intake);) {
		tail->next_turn = (tail->next_turn + 1) % tail->count;
		quiet_count++;
		if (take_turn(tail, tail->next_turn)) {
			quiet_count = 0;
			chunks++;
			tail->active_until_ms = now_ms(tail) + ACTIVE_FOR_MS;
		}
	}
	tail->has_backlog = quiet_count < tail->count;
	if (tail->has_backlog && !intake_is_full(tail->intake))
		uv_idle_start(&tail->backlog, on_idle);
	else
		uv_idle_stop(&tail->backlog);
	if (tail->has_backlog && intake_is_full(tail->intake))
		intake_wait_for_room(tail->intake, &tail->waiter);
	if (tail->intake->config->tail_count && !uv_is_active((uv_handle_t *)&tail->timer))
		uv_timer_start(&tail->timer, on_timer,
			       now_ms(tail) < tail->active_until_ms ? ACTIVE_POLL_MS : IDLE_POLL_MS,
			       0);
}

void tail_catch_up(struct tail *tail)
{
	search(tail);
	take_turns(tail);
}

/* Events are only hints, so only names are looked at: a busy directory is not searched for others'
 * files. */
static bool may_concern_us(const struct tail *tail, const struct inotify_event *event)
{
	const struct config *config = tail->intake->config;

	for (size_t i = 0; i < config->tail_count && event->len; i++) {
		const char *name_pattern = strrchr(config->tails[i].pattern, '/') + 1;

		if (strchr(name_pattern, '{') || !fnmatch(name_pattern, event->name, FNM_PERIOD))
			return true;
	}
	return event->mask & IN_Q_OVERFLOW;
}

static void on_inotify(uv_poll_t *poll, int status, int events)
{
	struct tail *tail = CONTAINER_OF(poll, struct tail, inotify);
	char bytes[16 * KiB] __attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t len = read(tail->inotify_fd, bytes, sizeof(bytes));
	bool concerned = false;

	(void)status;
	(void)events;
	for (ssize_t at = 0; at < len && !concerned;) {
		const struct inotify_event *event = (const struct inotify_event *)(bytes + at);

		concerned = may_concern_us(tail, event);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	if (concerned) {
		tail->active_until_ms = now_ms(tail) + ACTIVE_FOR_MS;
		uv_timer_stop(&tail->timer);
		tail_catch_up(tail);
	}
}

/* A file that no pattern matches any more keeps its mark, in case one does again. */
void tail_configure(struct tail *tail)
{
	for (size_t i = 0; i < tail->count; i++)
		tail->files[i]->config = entry_for(tail, tail->files[i]->matched_path);
	search(tail);
	for (size_t i = tail->count; i--;)
		if (!tail->files[i]->config)
			remove_file(tail, i, false);
	take_turns(tail);
}

static const char *sender_of_log(struct read_context *context, uint64_t inode, uint32_t user)
{
	const struct tail *tail = CONTAINER_OF(context, struct intake, reading)->tail;
	struct stat status;

	for (size_t i = 0; i < tail->count; i++) {
		const struct tailed_file *file = tail->files[i];

		if (file->mark.inode == inode && *file->mark.sender &&
		    lstat(file->path, &status) == 0 && status.st_uid == user)
			return file->mark.sender;
	}
	return NULL;
}

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake)
{
	*tail = (struct tail){ .intake = intake,
			       .reclaimer.intake = intake,
			       .waiter.wake = on_room,
			       .inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	intake->tail = tail;
	intake->reading.sender_of_log = sender_of_log;
	list_init(&tail->waiter.link);
	uv_timer_init(loop, &tail->timer);
	uv_idle_init(loop, &tail->backlog);
	if (tail->inotify_fd >= 0) {
		uv_poll_init(loop, &tail->inotify, tail->inotify_fd);
		uv_poll_start(&tail->inotify, UV_READABLE, on_inotify);
	}
}

void tail_close(struct tail *tail)
{
	for (size_t i = 0; i < tail->count; i++)
		tailed_file_free(tail->files[i], false);
	reclaimer_close(&tail->reclaimer);
	free(tail->files);
	tail->count = tail->awake_count = 0;
	map_free(&tail->index_of_key);
	list_remove(&tail->waiter.link);
	uv_close((uv_handle_t *)&tail->timer, NULL);
	uv_close((uv_handle_t *)&tail->backlog, NULL);
	if (tail->inotify_fd >= 0) {
		uv_close((uv_handle_t *)&tail->inotify, NULL);
		close(tail->inotify_fd);
	}
}
