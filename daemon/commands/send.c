#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "daemon/commands/command.h"
#include "daemon/log.h"
#include "daemon/sources/listening.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

enum {
	TO
};

static const struct option_spec options[] = {
	[TO] = { 0, "to", "ADDR", "unix:PATH or tcp:HOST:PORT (default: your own daemon)" },
	{ 0 },
};

/* Returns how many bytes were copied, or a negative errno. */
static ssize_t copy(int from, int to)
{
	char bytes[64 * KiB];
	ssize_t total = 0;

	for (ssize_t len; (len = read(from, bytes, sizeof(bytes))); total += len) {
		int err = len < 0 ? -errno : file_write(to, bytes, (size_t)len);

		if (err)
			return err;
	}
	return total;
}

static enum exit_status send_input(const struct arguments *arguments)
{
	const char *to = arguments_get(arguments, TO);
	struct address address;
	char *problem =
		to ? address_parse(to, &address) : listening_default_address("events", 1, &address);

	if (problem)
		return usage_problem(arguments, problem);

	int fd = address_connect(&address);

	if (fd < 0) {
		log_error("cannot connect to %s: %s; is 'traced run' running?",
			  address_text(&address).text, strerror(-fd));
		return EXIT_FAILED;
	}
	signal(SIGPIPE, SIG_IGN);

	ssize_t sent = copy(STDIN_FILENO, fd);
	bool has_receipt = sent >= 0 && shutdown(fd, SHUT_WR) == 0 && copy(fd, STDOUT_FILENO) > 0;

	close(fd);
	if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
		log_error("cannot send: %s", strerror((int)-sent));
	else if (!has_receipt)
		log_error("the daemon closed the connection without a receipt; its log says why");
	return has_receipt ? EXIT_DONE : EXIT_FAILED;
}

const struct command send_command = {
	.name = "send",
	.summary = "Send standard input to a running daemon and print its receipt",
	.details =
		"Any program that writes to a socket does the same: socat, nc -N, or your service.\n",
	.example = "echo '{\"name\":\"deploy\",\"args\":{\"version\":\"1.4\"}}' | traced send",
	.options = options,
	.run = send_input,
};
