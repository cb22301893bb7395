#include "daemon/query/search_load.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/query/file_choice.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/scan/finished_files.h"
#include "lib/scan/join.h"

static int copy_all(int from, int to)
{
	char bytes[64 * KiB];
	ssize_t len;
	int err = 0;

	while (!err && (len = read(from, bytes, sizeof(bytes))))
		err = len < 0 ? -errno : file_write(to, bytes, (size_t)len);
	return err;
}

/* The scratch file has no name, so it stays open until the process ends. */
static int save_pipe(struct search_part *part, const char *scratch_dir)
{
	int from = strcmp(part->path, "-") ? open(part->path, O_RDONLY | O_CLOEXEC)
					   : dup(STDIN_FILENO);

	if (from < 0)
		return -errno;

	int to = file_open_scratch(scratch_dir), err = to < 0 ? to : copy_all(from, to);

	close(from);
	if (!err) {
		free(part->path);
		*part = (struct search_part){ .path = must_format("/dev/fd/%d", to) };
	}
	return err;
}

int search_save_pipes(struct search *search, struct error *error)
{
	for (struct search_part *part = search->parts; part < search->parts + search->part_count;
	     part++) {
		int err = part->is_pipe ? save_pipe(part, search->options.scratch_dir) : 0;

		if (err)
			return error_set(error, err, "cannot copy %s to a scratch file in %s: %s",
					 part->path, search->options.scratch_dir, strerror(-err));
	}
	return 0;
}

static const struct event *select_for(void *context, const struct event *event)
{
	struct loader *loader = context;

	return loader->of_spool.passes(&loader->of_spool, event) ? event : NULL;
}

static bool has_listed(const struct search *search)
{
	for (size_t i = 0; i < search->part_count; i++)
		if (search->parts[i].is_listed)
			return true;
	return false;
}

static int load_part(struct search *search, const struct search_part *part, struct loader *loader,
		     struct error *error)
{
	struct saved_file file = { .path = part->path, .fd = -1 };

	if (part->path)
		return (part->is_listed ? loader_read_listed : loader_read)(loader, &file, error);

	/* The spool comes last, and its processes must be those of the file before it. */
	bool follows_json =
		part > search->parts && output_format_of_path(part[-1].path) != joinable_format();
	int err = scan_join(&loader->files, search->spool->timeline,
			    (struct join_options){ .follows_json = follows_json,
						   .select = select_for,
						   .context = loader });

	timeline_shrink(search->spool->timeline);
	return loader_check_scratch(loader, err, error);
}

int search_load(struct search *search, struct loader *loader, struct error *error)
{
	int err = has_listed(search)
			  ? file_choice_make(search, loader->trace, &loader->chosen_files, error)
			  : 0;

	loader->has_chosen_files = true;
	loader->file_total = loader->chosen_files.count;
	for (size_t i = 0; i < search->part_count && !err; i++)
		err = load_part(search, &search->parts[i], loader, error);
	return err ? err : loader_close(loader, error);
}
