#include "daemon/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/config/config.h"

static enum exit_status check(const struct arguments *arguments)
{
	if (arguments->operand_count != 1)
		return usage_error(arguments, "name one configuration file");

	struct config *config = config_new();
	struct error error;
	int err = config_read_file(config, arguments->operands[0], &error);

	if (!err)
		err = config_check_files(config, &error);
	config_release(config);
	if (err)
		return command_failed(&error);
	log_info("%s is valid", arguments->operands[0]);
	return EXIT_DONE;
}

const struct command check_command = {
	.name = "check",
	.operands = "FILE",
	.summary = "Check a configuration file for mistakes",
	.details =
		"It exits with 0 if the file is valid, and with 1 if not. It creates nothing and\n"
		"opens no socket. Any certificate, credentials or headers file that the\n"
		"configuration names must be readable.\n",
	.example = "traced check /etc/traced/traced.json",
	.options = (const struct option_spec[]){ { 0 } },
	.run = check,
};
