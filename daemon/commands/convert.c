#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/query/filtering.h"
#include "daemon/query/loader.h"
#include "daemon/query/targets.h"
#include "lib/read/readers.h"

enum {
	OUTPUT,
	FROM,
	TO,
	FILTER,
	TREE,
	KEEP_TRACE,
	TRACE,
	LAST,
	SINCE,
	UNTIL,
	SAMPLE_TYPE,
	SOURCE_MAPS,
	CONFIG,
	RULES_OF,
	STRICT
};

static const struct option_spec options[] = {
	[OUTPUT] = OUTPUT_OPTION,
	[FROM] = { 0, "from", "FORMAT", "the format to read (default: by the file's content)" },
	[TO] = FORMAT_OPTION("to"),
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[KEEP_TRACE] = KEEP_TRACE_OPTION,
	[TRACE] = TRACE_OPTION,
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[SAMPLE_TYPE] = SAMPLE_TYPE_OPTION,
	[SOURCE_MAPS] = SOURCE_MAPS_OPTION,
	[CONFIG] = { 'c', "config", "FILE", "apply this file's rules, and count their matches" },
	[RULES_OF] = { 0, "rules-of", "DIR", "with -c, also apply the rules of the output in DIR" },
	[STRICT] = { 0, "strict", NULL, "fail, and write nothing, if any event is rejected" },
	{ 0 },
};

static int read_arguments(const struct arguments *arguments, struct loader *loader,
			  struct targets *targets, struct error *error)
{
	const char *from = arguments_get(arguments, FROM);

	if (!arguments->operand_count)
		return error_set(error, -EINVAL, "name a trace to read, or - for standard input");
	if (from && !(loader->files.reader = reader_named(from))) {
		struct buffer list = { 0 };

		reader_list(&list);
		error_set(error, 0, "unknown input format \"%s\"; the formats are %s", from,
			  list.data);
		buffer_free(&list);
		return -EINVAL;
	}

	int err = options_read_targets(arguments, OUTPUT, TO, targets, error);

	return err ? err
		   : targets_check_inputs(targets, arguments->operands, arguments->operand_count,
					  error);
}

static enum exit_status convert_files(const struct arguments *arguments,
				      struct selection *selection, struct loader *loader,
				      struct targets *targets, struct filtering *filtering)
{
	struct error error;

	loader->catalog.redactor = filtering->redactor;
	if (targets_prepare(targets, &error) || selection_load(selection, loader, &error) ||
	    loader_check_formats(loader, targets->files, targets->count, &error))
		return command_failed(&error);

	struct counts read = totals_sum(&loader->totals);
	int err =
		arguments_get(arguments, STRICT) && counts_of_class(&read, CLASS_REJECTED)
			? error_set(
				  &error, -EBADMSG,
				  "nothing is written, because input was rejected and --strict is given")
			: targets_write(targets, loader, filtering, NULL, &error);

	loader_log_reasons(loader);
	if (err)
		return command_failed(&error);
	if (arguments_get(arguments, CONFIG))
		filtering_report(filtering);
	/* The events of other traces and times are not counted, so the totals would not add up. */
	if (filtering_has_rules(filtering) && !selection_is_partial(selection))
		totals_log_sum(&loader->totals);
	return EXIT_DONE;
}

static enum exit_status convert(const struct arguments *arguments)
{
	struct targets targets = { 0 };
	struct filtering filtering;
	struct selection selection;
	struct loader loader;
	struct error error;
	enum exit_status status =
		options_read_rules(arguments, arguments_get(arguments, CONFIG),
				   arguments_get(arguments, RULES_OF), &filtering);

	loader_init(&loader);
	if (!status && (read_arguments(arguments, &loader, &targets, &error) ||
			options_read_selection(arguments, &selection, &error)))
		status = usage_failed(arguments, &error);
	if (!status)
		status = convert_files(arguments, &selection, &loader, &targets, &filtering);
	filtering_free(&filtering);
	targets_free(&targets);
	loader_free(&loader);
	return status;
}

const struct command convert_command = {
	.name = "convert",
	.operands = "INPUT... -o FILE",
	.summary = "Convert trace files to another format, or merge them",
	.details = "An INPUT is a trace file, a directory that the daemon writes to, or - for\n"
		   "standard input. It may be gzipped. Its format is recognised by its content:\n"
		   "Chrome JSON, OTLP, Jaeger, Zipkin, Perfetto, speedscope, Firefox, pprof, the\n"
		   "text of perf script, folded stacks, v8.log, .cpuprofile, .heapprofile or\n"
		   ".kuitrace.\n"
		   "The suffix of FILE chooses its format: .pftrace, .speedscope.json,\n"
		   ".firefox.json, .otlp.pb, .otlp.json, .json (Chrome), .ndjson, .pprof or\n"
		   ".folded. Add .gz to compress the file.\n",
	.example = "traced convert trace.json.gz -o trace.pftrace -o trace.speedscope.json",
	.options = options,
	.run = convert,
};
