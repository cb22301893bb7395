#include "daemon/query/selection.h"

#include <sys/stat.h>

#include "daemon/query/file_choice.h"
#include "daemon/query/joined_past.h"
#include "lib/base/alloc.h"

/* `window` is placed in the directories' files, if `places` is set. */
static int choose_files(struct search *search, struct time_window *window, bool places,
			struct loader *loader, struct error *error)
{
	int err = search_open(search, error);

	search->window = (struct summary_window){ window->since_ns, window->until_ns };
	if (!err && places)
		err = search_set_window(search, window, error);
	if (!err)
		err = file_choice_make(search, loader->trace, &loader->chosen_files, error);
	loader->has_chosen_files = true;
	search_close(search);
	return err;
}

static int load_inputs(struct selection *selection, struct loader *loader, struct error *error)
{
	char **dirs = must_alloc(selection->input_count * sizeof(*dirs));
	struct search search = { .inputs = dirs };
	struct stat status;
	int err = 0;

	for (size_t i = 0; i < selection->input_count && selection_is_partial(selection); i++)
		if (stat(selection->inputs[i], &status) == 0 && S_ISDIR(status.st_mode))
			dirs[search.input_count++] = selection->inputs[i];
	if (search.input_count)
		err = choose_files(&search, &selection->window, true, loader, error);
	else
		loader->places_window = time_window_lacks_date(&selection->window);
	free(dirs);
	return err ? err : loader_load(loader, selection->inputs, selection->input_count, error);
}

/* An event arrives after its own time, so the spool is needed from the window's start until now.
 * It is read in whole segments, so that it and the files before them have each event once. */
static int load_daemon(struct selection *selection, struct loader *loader, struct error *error)
{
	struct joined_past joined = { 0 };
	struct recent_past past;
	int err = recent_past_open(&past, selection->control_path, error);

	if (!err)
		err = recent_past_find(&past,
				       *past.files_dir ? MAX(selection->window.since_ns, 0) : 0,
				       INT64_MAX, error);
	if (!err) {
		past.window.from_ns = 0;
		joined_past_find(&joined, &past, 0, INT64_MAX);
	}
	if (!err && joined.older.count)
		err = choose_files(&(struct search){ .inputs = (char *const *)&past.files_dir,
						     .input_count = 1 },
				   &selection->window, false, loader, error);
	if (!err)
		err = joined_past_load(&joined, loader, error);
	loader_set_filter(loader, NULL);
	joined_past_free(&joined);
	recent_past_free(&past);
	return err;
}

int selection_load(struct selection *selection, struct loader *loader, struct error *error)
{
	if (!selection->input_count && !selection_is_partial(selection))
		time_window_default(&selection->window);
	loader->files.reading.sample_type = selection->sample_type;
	loader->source_maps_dir = selection->source_maps_dir;
	loader_choose_trace(loader, selection->trace);
	if (selection->window.is_given)
		loader_set_window(loader, &selection->window, selection->by_start);
	return (selection->input_count ? load_inputs : load_daemon)(selection, loader, error);
}
