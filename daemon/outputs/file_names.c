#include "daemon/outputs/file_names.h"

size_t output_plan_files(const struct output_config *output, int64_t started_ns, uint64_t segment,
			 struct export_file *files)
{
	for (size_t i = 0; i < output->format_count; i++)
		files[i] = (struct export_file){
			.format = output->formats[i],
			.gzip = output->compress,
			.path = finished_file_path(output->dir, started_ns, segment,
						   output->formats[i], output->compress),
		};
	return output->format_count;
}
