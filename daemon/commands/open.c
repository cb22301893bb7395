#include "daemon/commands/command.h"
#include "daemon/log.h"

static const struct option_spec options[] = { { 0 } };

static enum exit_status open_trace(const struct arguments *arguments)
{
	(void)arguments;
	log_error("open is not implemented yet");
	return EXIT_FAILED;
}

const struct command open_command = {
	.name = "open",
	.operands = "FILE",
	.summary = "Show a saved trace in Perfetto, speedscope or the Firefox Profiler",
	.details = "",
	.example = "traced open trace.json.gz",
	.options = options,
	.run = open_trace,
};
