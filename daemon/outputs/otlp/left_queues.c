#include "daemon/outputs/otlp/left_queues.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/store.h"

struct survey {
	const char *dir;
	struct found_queue {
		uint64_t key, bytes;
	} * queues;
	size_t count, capacity;
};

struct queue_kind queue_kind_of(uint64_t key)
{
	struct queue_kind kind = { .messages = "requests", .events = "spans" };

	snprintf(kind.text, sizeof(kind.text), "%016" PRIx64 "." STORE_REQUESTS, key);
	return kind;
}

static struct found_queue *find(const struct survey *survey, uint64_t key)
{
	for (size_t i = 0; i < survey->count; i++)
		if (survey->queues[i].key == key)
			return &survey->queues[i];
	return NULL;
}

static void add_file(void *context, const char *name)
{
	struct survey *survey = context;
	uint64_t key = strtoull(strchr(name, '.') + 1, NULL, 16);

	if (find(survey, key))
		return;
	ARRAY_RESERVE(survey->queues, survey->capacity, survey->count + 1);
	survey->queues[survey->count++] =
		(struct found_queue){ key,
				      queue_stored_bytes(survey->dir, queue_kind_of(key).text) };
}

static struct survey survey_of(const char *dir)
{
	struct survey survey = { .dir = dir };

	file_list(dir, "[0-9]*.*." STORE_REQUESTS, add_file, &survey);
	return survey;
}

/* With no `to_key`, deletes the files. */
static void move_files(const char *dir, uint64_t key, const uint64_t *to_key)
{
	struct store_listing files;

	store_list(dir, queue_kind_of(key).text, &files);
	for (size_t i = 0; i < files.count; i++) {
		char *from = store_path(dir, files.numbers[i], queue_kind_of(key).text);
		char *to = to_key ? store_path(dir, files.numbers[i], queue_kind_of(*to_key).text)
				  : NULL;

		if ((to ? rename(from, to) : unlink(from)) < 0 && to)
			log_warning("cannot rename %s: %m", from);
		free(from);
		free(to);
	}
	free(files.numbers);
}

static bool is_configured(const struct config *config, uint64_t key)
{
	for (size_t i = 0; i < config->output_count; i++)
		if (store_consumer_key(config->outputs[i].dir) == key)
			return true;
	return false;
}

void left_queues_adopt(const struct config *config, const struct output_config *settings)
{
	const char *dir = config->state_dir;
	struct survey survey = survey_of(dir);
	uint64_t key = store_consumer_key(settings->dir);
	size_t new_count = 0, left_count = 0;

	for (size_t i = 0; i < config->output_count; i++)
		new_count += config->outputs[i].endpoint &&
			     !find(&survey, store_consumer_key(config->outputs[i].dir));
	for (size_t i = 0; i < survey.count; i++)
		left_count +=
			survey.queues[i].bytes && !is_configured(config, survey.queues[i].key);
	for (size_t i = 0; i < survey.count; i++) {
		const struct found_queue *left = &survey.queues[i];

		if (is_configured(config, left->key))
			continue;
		if (!left->bytes) {
			move_files(dir, left->key, NULL);
		} else if (new_count == 1 && left_count == 1) {
			if (find(&survey, key))
				continue;
			log_info("%s takes over the queue of the address that it replaces",
				 settings->dir);
			move_files(dir, left->key, &key);
		} else {
			log_warning(
				"%s/*.%s are for a back end that is no longer configured; put it back, or delete them",
				dir, queue_kind_of(left->key).text);
		}
	}
	free(survey.queues);
}

bool left_queues_have_requests(const char *dir)
{
	struct survey survey = survey_of(dir);
	bool any = false;

	for (size_t i = 0; i < survey.count; i++)
		any |= survey.queues[i].bytes > 0;
	free(survey.queues);
	return any;
}

uint64_t left_queues_last_segment(const char *dir)
{
	struct survey survey = survey_of(dir);
	uint64_t last = 0;

	for (size_t i = 0; i < survey.count; i++)
		last = MAX(last, queue_last_segment(dir, queue_kind_of(survey.queues[i].key).text));
	free(survey.queues);
	return last;
}
