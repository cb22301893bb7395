#include "daemon/viewers/browser.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* It gets none of our streams and its own session, so that it holds up no pipe of ours and
 * Ctrl-C does not close the user's tabs. */
static int spawn_detached(char *const *words, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;

	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	sigfillset(&signals);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

	int err = posix_spawnp(pid, words[0], &actions, &attributes, words, environ);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -err;
}

/* No shell sees the link: it takes the place of "%s", or else is the last word. */
static int spawn_command(char *command, const char *link, pid_t *pid)
{
	char **words = must_alloc((strlen(command) + 2) * sizeof(*words));
	bool has_place = strstr(command, "%s");
	size_t count = 0;

	for (char *word; (word = strsep(&command, " \t"));) {
		const char *place = strstr(word, "%s");

		if (place)
			words[count++] = must_format("%.*s%s%s", STR_ARG(str_between(word, place)),
						     link, place + strlen("%s"));
		else if (*word)
			words[count++] = must_strdup(word);
	}
	if (count && !has_place)
		words[count++] = must_strdup(link);

	int err = count ? spawn_detached(words, pid) : -ENOENT;

	while (count)
		free(words[--count]);
	free((void *)words);
	return err;
}

pid_t browser_launch(const char *link)
{
	const char *choices = variable("BROWSER");

	if (!choices)
		choices = "xdg-open";

	char *copy = must_strdup(choices), *rest = copy;
	pid_t pid = 0;
	int err = -ENOENT;

	while (err && rest)
		err = spawn_command(strsep(&rest, ":"), link, &pid);
	if (err)
		log_warning("cannot start %s: %s; open the link yourself, or set BROWSER", choices,
			    strerror(-err));
	free(copy);
	return err ? 0 : pid;
}

void browser_check(pid_t *pid)
{
	int status = 0;

	if (!*pid || !waitpid(*pid, &status, WNOHANG))
		return;
	*pid = 0;
	if (status)
		log_warning("the browser failed; open the link yourself, or set BROWSER");
}

bool browser_is_beyond_ssh(void)
{
	return variable("SSH_CONNECTION") || variable("SSH_CLIENT") || variable("SSH_TTY");
}

/* The command is pasted into a shell, so a word with special characters is left for the user to
 * fill in. */
static const char *plain_or(const char *word, const char *placeholder)
{
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("._-:%@", *at))
			return placeholder;
	return *word && *word != '-' ? word : placeholder;
}

char *browser_forwarding_command(uint16_t port)
{
	const char *connection = variable("SSH_CONNECTION");
	const struct passwd *user = getpwuid(getuid());
	char host[256] = "", ssh_port[6] = "22";
	struct buffer command = { 0 };

	/* The client's address and port, then the server's. */
	if (!connection || sscanf(connection, "%*s %*s %255s %5[0-9]", host, ssh_port) < 1)
		gethostname(host, sizeof(host) - 1);
	buffer_format(&command, "ssh -N -L %u:127.0.0.1:%u ", port, port);
	if (strcmp(ssh_port, "22") != 0)
		buffer_format(&command, "-p %s ", ssh_port);
	buffer_format(&command, "%s@%s", plain_or(user ? user->pw_name : "", "USER"),
		      plain_or(host, "HOST"));
	return command.data;
}
