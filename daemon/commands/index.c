#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/query/loader.h"
#include "lib/base/units.h"
#include "lib/scan/finished_files.h"
#include "lib/search/index_build.h"

#define BAR_WIDTH 30

static void show_bar(struct progress *progress, size_t done, size_t total)
{
	struct buffer text = { 0 };
	char bar[BAR_WIDTH];

	if (!progress_is_due(progress))
		return;
	memset(bar, '-', sizeof(bar));
	memset(bar, '#', BAR_WIDTH * done / total);
	buffer_format(&text, "indexing [%.*s] file %zu of %zu", BAR_WIDTH, bar, done + 1, total);
	progress_show(progress, text.data);
	buffer_free(&text);
}

/* A file that cannot be read costs the others nothing. Returns whether all have an index now. */
static bool index_files(const struct finished_files *files)
{
	int denied = access(files->dir, W_OK) < 0 ? errno : 0;
	uint64_t built = 0, good = 0, failed = 0;
	struct progress progress;
	struct error error;

	progress_init(&progress);
	for (size_t i = 0; i < files->count; i++) {
		const char *path = files->items[i].path;
		struct stat status;

		show_bar(&progress, i, files->count);
		if (denied && stat(path, &status) == 0 && !index_is_good(path, &status)) {
			progress_clear(&progress);
			log_error("cannot write indexes to %s: %s; it can still be searched, only "
				  "more slowly",
				  files->dir, strerror(denied));
			return false;
		}

		int result = index_build(path, loader_scratch_dir(), &error);

		built += result > 0;
		good += result == 0;
		if (result < 0 && result != -ENOENT) {
			progress_clear(&progress);
			log_error("%s", error.text);
			failed++;
		}
	}
	progress_clear(&progress);
	log_info("%s: built %s %s; %s up to date already", files->dir, format_count(built).text,
		 built == 1 ? "index" : "indexes", format_count(good).text);
	return !failed;
}

static bool index_directory(const char *dir)
{
	struct finished_files files;
	int err = finished_files_list(dir, &files);
	bool is_done = files.count && index_files(&files);

	if (err)
		log_error("cannot read %s: %s", dir, strerror(-err));
	else if (!files.count)
		log_error("%s holds no files that the daemon wrote; name an output's directory",
			  dir);
	finished_files_free(&files);
	return is_done;
}

static enum exit_status index_all(const struct arguments *arguments)
{
	bool is_done = true;

	if (!arguments->operand_count)
		return usage_error(
			arguments,
			"name a directory that the daemon writes to, such as /var/lib/traced");
	for (size_t i = 0; i < arguments->operand_count; i++)
		is_done &= index_directory(arguments->operands[i]);
	return is_done ? EXIT_DONE : EXIT_FAILED;
}

const struct command index_command = {
	.name = "index",
	.operands = "DIR...",
	.summary = "Build the missing indexes of a directory, to speed up searches",
	.details =
		"The daemon writes an index beside its files. This command builds those that are\n"
		"missing, stale or damaged. Without them a search gives the same answer, but is\n"
		"slower.\n",
	.example = "traced index /var/lib/traced",
	.options = (const struct option_spec[]){ { 0 } },
	.run = index_all,
};
