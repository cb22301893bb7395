#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/cli/command.h"
#include "daemon/control/client.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

enum {
	TO
};

static const struct option_spec options[] = {
	[TO] = { 0, "to", "ADDR", "the daemon's address: unix:PATH or tcp:HOST:PORT" },
	{ 0 },
};

static int copy_input(int to)
{
	char bytes[64 * KiB];
	int err = 0;

	for (ssize_t len; !err && (len = read(STDIN_FILENO, bytes, sizeof(bytes)));)
		err = len < 0 ? -errno : file_write(to, bytes, (size_t)len);
	return err;
}

static int await_receipt(int fd, struct error *error)
{
	char receipt[128] = "";

	if (shutdown(fd, SHUT_WR) < 0 || recv(fd, receipt, sizeof(receipt) - 1, MSG_WAITALL) <= 0)
		return error_set(
			error, -ECONNRESET,
			"the daemon closed the connection without a receipt; its log says why");
	fputs(receipt, stdout);
	if (strstr(receipt, "\"rejected\":0}"))
		return 0;
	return error_set(error, -EBADMSG,
			 "the daemon rejected some of the input; its log says why");
}

static enum exit_status send_input(const struct arguments *arguments)
{
	const char *to = arguments_get(arguments, TO) ? arguments_get(arguments, TO)
						      : getenv("TRACED_SOCKET");
	struct address address;
	struct error error;

	if (to && (strchr(to, ':') ? address_parse : address_of_path)(to, &address, &error) < 0)
		return usage_failed(arguments, &error);

	int fd = client_connect(to ? &address : NULL, "events", SYSTEM_EVENTS_SOCKET, &error);

	if (fd < 0)
		return command_failed(&error);
	signal(SIGPIPE, SIG_IGN);

	int err = copy_input(fd);

	if (err)
		error_set(&error, err, "cannot send: %s", strerror(-err));
	else
		err = await_receipt(fd, &error);
	close(fd);
	return err ? command_failed(&error) : EXIT_DONE;
}

const struct command send_command = {
	.name = "send",
	.summary = "Send events from standard input to the daemon",
	.details = "It prints the daemon's receipt, and exits with 1 if any event was rejected.\n"
		   "Without --to, it uses $TRACED_SOCKET if that is set. Otherwise it tries your\n"
		   "own 'traced run', and then the service.\n",
	.operand_hint = "events are read from standard input, as in 'traced send < FILE'",
	.example = "echo '{\"name\":\"deploy\",\"args\":{\"version\":\"1.4\"}}' | traced send",
	.options = options,
	.run = send_input,
};
