#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cli/client.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

enum {
	TO
};

static const struct option_spec options[] = {
	[TO] = { 0, "to", "ADDR",
		 "unix:PATH or tcp:HOST:PORT (default: $TRACED_SOCKET, yours, the system's)" },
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

static enum exit_status await_receipt(int fd)
{
	char receipt[128] = "";

	if (shutdown(fd, SHUT_WR) < 0 || recv(fd, receipt, sizeof(receipt) - 1, MSG_WAITALL) <= 0) {
		log_error("the daemon closed the connection without a receipt; its log says why");
		return EXIT_FAILED;
	}
	fputs(receipt, stdout);
	if (strstr(receipt, "\"rejected\":0}"))
		return EXIT_DONE;
	log_error("the daemon rejected some of the input; its log says why");
	return EXIT_FAILED;
}

static enum exit_status send_input(const struct arguments *arguments)
{
	const char *to = arguments_get(arguments, TO) ? arguments_get(arguments, TO)
						      : getenv("TRACED_SOCKET");
	struct address address;
	char *problem =
		to ? (strchr(to, ':') ? address_parse : address_of_path)(to, &address) : NULL;

	if (problem)
		return usage_problem(arguments, problem);

	int fd = client_connect(to ? &address : NULL, "events", SYSTEM_EVENTS_SOCKET);

	if (fd < 0)
		return EXIT_FAILED;
	signal(SIGPIPE, SIG_IGN);

	int err = copy_input(fd);
	enum exit_status status = EXIT_FAILED;

	if (err)
		log_error("cannot send: %s", strerror(-err));
	else
		status = await_receipt(fd);
	close(fd);
	return status;
}

const struct command send_command = {
	.name = "send",
	.summary = "Send standard input to a running daemon and print its receipt",
	.details =
		"It fails if any event is rejected.\n"
		"Any program that writes to a socket does the same: socat, nc -N, or your service.\n",
	.example = "echo '{\"name\":\"deploy\",\"args\":{\"version\":\"1.4\"}}' | traced send",
	.options = options,
	.run = send_input,
};
