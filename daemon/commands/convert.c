#include "daemon/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/query/filtering.h"
#include "daemon/query/loader.h"
#include "daemon/query/targets.h"
#include "lib/base/alloc.h"

enum {
	OUTPUT,
	FROM,
	TO,
	FILTER,
	TREE,
	CONFIG,
	RULES_OF,
	STRICT
};

static const struct option_spec options[] = {
	[OUTPUT] = OUTPUT_OPTION,
	[FROM] = { 0, "from", "FORMAT", "the inputs' format (default: told by their content)" },
	[TO] = FORMAT_OPTION("to"),
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[CONFIG] = { 'c', "config", "FILE",
		     "apply this configuration's rules, and report on each" },
	[RULES_OF] = { 0, "rules-of", "DIR",
		       "with -c: also the rules of the output with this dir" },
	[STRICT] = { 0, "strict", NULL, "fail, and write nothing, if any input is rejected" },
	{ 0 },
};

/* Returns NULL, or what is wrong, to be freed. */
static char *read_arguments(const struct arguments *arguments, struct loader *loader,
			    struct targets *targets)
{
	const char *from = arguments_get(arguments, FROM);
	char *problem;

	if (!arguments->operand_count)
		return must_strdup("name a trace to read, or - for standard input");
	if (from && !(loader->reader = reader_named(from))) {
		struct buffer text = { 0 };

		buffer_format(&text, "unknown input format \"%s\"; the formats are ", from);
		reader_list(&text);
		return text.data;
	}
	problem = targets_read(targets, arguments, OUTPUT, arguments_get(arguments, TO));
	return problem ? problem
		       : targets_check_inputs(targets, arguments->operands,
					      arguments->operand_count);
}

static bool convert_files(const struct arguments *arguments, struct loader *loader,
			  struct targets *targets, struct filtering *filtering)
{
	loader->catalog.redactor = filtering->redactor;
	if (!targets_prepare(targets) ||
	    !loader_load(loader, arguments->operands, arguments->operand_count) ||
	    !loader_check_formats(loader, targets->files, targets->count))
		return false;

	struct counts read = totals_sum(&loader->totals);
	bool refused = arguments_get(arguments, STRICT) && counts_of_class(&read, CLASS_REJECTED);
	bool written = !refused && targets_write(targets, loader, filtering, NULL);

	loader_log_reasons(loader);
	if (written && arguments_get(arguments, CONFIG))
		filtering_report(filtering);
	if (written && filtering_has_rules(filtering))
		totals_log_sum(&loader->totals);
	if (refused)
		log_error("nothing is written, because input was rejected and --strict is given");
	return written;
}

static enum exit_status convert(const struct arguments *arguments)
{
	struct targets targets = { 0 };
	struct filtering filtering;
	struct loader loader;
	enum exit_status status =
		filtering_init(&filtering, arguments, arguments_get(arguments, CONFIG),
			       arguments_get(arguments, RULES_OF));
	char *problem;

	loader_init(&loader);
	if (!status && (problem = read_arguments(arguments, &loader, &targets)))
		status = usage_problem(arguments, problem);
	if (!status && !convert_files(arguments, &loader, &targets, &filtering))
		status = EXIT_FAILED;
	filtering_free(&filtering);
	targets_free(&targets);
	loader_free(&loader);
	return status;
}

const struct command convert_command = {
	.name = "convert",
	.operands = "IN... -o OUT",
	.summary = "Convert and merge saved traces",
	.details =
		"Inputs are Chrome traces, v8.log, .cpuprofile, Perfetto, speedscope, Firefox,\n"
		"folded stacks or .kuitrace. They may be gzipped; - is standard input, and a\n"
		"directory means the daemon's files in it. Outputs end in .pftrace,\n"
		".speedscope.json, .firefox.json, .json (Chrome), .ndjson or .folded; a further\n"
		".gz compresses.\n",
	.example = "traced convert trace.json.gz -o trace.pftrace -o trace.speedscope.json",
	.options = options,
	.run = convert,
};
