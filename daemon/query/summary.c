#include "daemon/query/summary.h"

bool summary_gather(struct loader *loader, struct filtering *filtering, struct stats *stats)
{
	struct export_file file = { .format = &stats_format, .fd = -1, .sink = stats };

	return loader_export(loader, filtering,
			     &(struct export_route){ .files = &file, .file_count = 1 });
}

enum exit_status summary_open(struct summary *summary, const struct arguments *arguments)
{
	summary->stats = (struct stats){ 0 };
	summary->file =
		(struct export_file){ .format = &stats_format, .fd = -1, .sink = &summary->stats };
	loader_init(&summary->loader);
	return filtering_init(&summary->filtering, arguments, NULL, NULL);
}

enum exit_status summary_load(struct summary *summary, char *const *paths, size_t count)
{
	struct export_route route = { .files = &summary->file, .file_count = 1 };

	if (!loader_load(&summary->loader, paths, count) ||
	    !loader_export(&summary->loader, &summary->filtering, &route))
		return EXIT_FAILED;
	loader_log_reasons(&summary->loader);
	return EXIT_DONE;
}

void summary_free(struct summary *summary)
{
	stats_free(&summary->stats);
	filtering_free(&summary->filtering);
	loader_free(&summary->loader);
}
