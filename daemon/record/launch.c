#include "daemon/record/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/record/embedded_files.h"
#include "daemon/record/permission_model.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* preload.cjs knows a run of these by its middle one. */
#define PROF_FLAG "--prof"
#define NO_SOURCE_FLAG "--no-log-source-code"
#define FLAG_COUNT 3
/* As in Linux. */
#define MAX_SHEBANG_BYTES 256

/* Runs the `node` that comes after it in PATH. */
#define SHIM                                                                                             \
	"#!/bin/sh\n"                                                                                    \
	"bin=%s preload=%s logs=%s\n"                                                                    \
	"node=$(PATH=${PATH##*\"$bin\":}; command -v node)\n"                                            \
	"case $node in ''|\"$bin/node\") echo 'node: not found' >&2; exit 127; esac\n"                   \
	"case \" $NODE_OPTIONS $* \" in *' --permission'[=\\ ]*|*' --experimental-permission'[=\\ ]*)\n" \
	"  case $NODE_OPTIONS in *\"$preload\"*)\n"                                                      \
	"    NODE_OPTIONS=${NODE_OPTIONS%%%%\"$preload\"*}${NODE_OPTIONS#*\"$preload\"}\n"               \
	"  esac\n"                                                                                       \
	"esac\n"                                                                                         \
	"[ -w \"$logs\" ] || exec \"$node\" \"$@\"\n"                                                    \
	"exec \"$node\" " PROF_FLAG " %s " NO_SOURCE_FLAG " \"$@\"\n"

/* Any user may read and run it, whatever the umask. Makes the directories above it. */
static int write_file(const char *dir, const char *name, const char *content, struct error *error)
{
	char *path = must_format("%s/%s", dir, name);
	char *parent = must_format("%.*s", (int)(strrchr(path, '/') - path), path);
	mode_t users_mask = umask(022);
	int err = file_make_dirs(parent, 0755);
	int fd = err ? -1 : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);

	if (!err)
		err = fd < 0 ? -errno : file_write(fd, content, strlen(content));
	if (err)
		error_set(error, err, "cannot write %s: %s", path, strerror(-err));
	if (fd >= 0)
		close(fd);
	umask(users_mask);
	free(parent);
	free(path);
	return err;
}

/* Under node_modules, their functions are not taken for the application's. */
static int write_packages(const struct workspace *workspace, struct error *error)
{
	char *dir = must_format("%s/node_modules", workspace->public_dir);
	char *json = must_format("\"%s\"\n", workspace->dir);
	int err = write_file(dir, "traced-record/workspace.json", json, error);

	for (const struct embedded_file *file = embedded_files; !err && file->name; file++)
		err = write_file(dir, file->name, file->text, error);
	free(json);
	free(dir);
	return err;
}

/* Frees `value`. */
static void prepend_to_variable(const char *name, char *value, const char *separator)
{
	const char *old = getenv(name);
	char *both = old && *old ? must_format("%s%s%s", value, separator, old) : NULL;

	setenv(name, both ? both : value, 1);
	free(both);
	free(value);
}

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Returns NULL, or the first `node` in PATH, to be freed. */
static char *find_node(void)
{
	for (const char *at = getenv("PATH"); at && *at; at += strspn(at, ":")) {
		int len = (int)strcspn(at, ":");
		char *file = must_format("%.*s/node", len, at);

		if (is_program(file))
			return file;
		free(file);
		at += len;
	}
	return NULL;
}

static int add_shim(const struct workspace *workspace, const char *preload_flag,
		    const char *log_flag, struct error *error)
{
	char *dir = must_format("%s/bin", workspace->public_dir);
	char *script = must_format(SHIM, dir, preload_flag, workspace->logs, log_flag);
	int err = write_file(dir, "node", script, error);

	prepend_to_variable("PATH", dir, ":");
	free(script);
	return err;
}

static bool is_node(const char *program)
{
	return !strcmp(basename(program), "node") || !strcmp(basename(program), "nodejs");
}

/* Returns NULL, or the Node that a script's #! line names with no argument, to be freed. */
static char *node_of_script(const char *script)
{
	char head[MAX_SHEBANG_BYTES] = "";
	int fd =
		strchr(script, '/') && is_program(script) ? open(script, O_RDONLY | O_CLOEXEC) : -1;

	if (fd < 0)
		return NULL;
	file_read_at(fd, head, sizeof(head) - 1, 0);
	close(fd);
	head[strcspn(head, "\n")] = 0;
	return str_starts_with(str_of(head), "#!/") && !strpbrk(head, " \t") && is_node(head)
		       ? must_strdup(head + strlen("#!"))
		       : NULL;
}

/* `node` is the one in PATH, or NULL. */
static void set_command(struct launch *launch, char *const *words, size_t count, const char *node)
{
	char **next = launch->argv = must_alloc((count + FLAG_COUNT + 2) * sizeof(*next));

	if ((launch->file = node_of_script(words[0]))) {
		*next++ = launch->file;
	} else {
		launch->file = must_strdup(node && !strcmp(words[0], "node") ? node : words[0]);
		*next++ = *words++;
		count--;
	}
	if (is_node(launch->file)) {
		*next++ = PROF_FLAG;
		*next++ = launch->log_flag;
		*next++ = NO_SOURCE_FLAG;
	}
	memcpy(next, words, count * sizeof(*next));
}

int launch_prepare(struct launch *launch, const struct workspace *workspace, char *const *words,
		   size_t count, struct error *error)
{
	char *node = find_node();
	char *preload_flag = must_format("--require=%s/node_modules/traced-record/preload.cjs",
					 workspace->public_dir);

	/* With the time in its name, a worker that gets an earlier one's address keeps that one's
	 * log. */
	launch->log_flag = must_format("--logfile=%s/%%t-v8.log", workspace->logs);
	set_command(launch, words, count, node);
	setenv("TRACED_SOCKET", workspace->socket, 1);
	if (!permission_model_is_named(words, count))
		prepend_to_variable("NODE_OPTIONS", must_strdup(preload_flag), " ");

	int err = write_packages(workspace, error);

	/* Where there is no Node, a script that looks for one must not find ours. */
	if (!err && node)
		err = add_shim(workspace, preload_flag, launch->log_flag, error);
	free(node);
	free(preload_flag);
	return err;
}

/* posix_spawn() would not run a script that has no #! line, as a shell and execvp() do. */
pid_t launch_start(const struct launch *launch, const sigset_t *mask)
{
	int failure[2], err = 0;

	if (pipe2(failure, O_CLOEXEC) < 0)
		return -errno;

	pid_t pid = fork();

	if (pid == 0) {
		if (launch->yields_stdout)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		signal(SIGXFSZ, SIG_DFL); /* main() ignores it */
		sigprocmask(SIG_SETMASK, mask, NULL);
		execvp(launch->file, launch->argv);
		err = errno;
		file_write(failure[1], &err, sizeof(err));
		_exit(1);
	}
	if (pid < 0)
		err = errno;
	close(failure[1]);
	if (read(failure[0], &err, sizeof(err)) < 0)
		err = errno;
	close(failure[0]);
	return err ? -err : pid;
}

void launch_free(struct launch *launch)
{
	free(launch->file);
	free(launch->argv);
	free(launch->log_flag);
}
