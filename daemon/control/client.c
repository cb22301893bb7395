#include "daemon/control/client.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/json.h"
#include "daemon/control/server.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"

#define PATIENCE_SECONDS 20

static int connect_to_own(const char *name, struct address *address)
{
	struct error ignored;
	int fd = -ENOENT;

	for (unsigned instance = 1; fd < 0 && instance <= LISTENING_MAX_INSTANCES; instance++)
		if (listening_default_address(name, instance, address, &ignored) == 0)
			fd = address_connect(address);
	return fd;
}

int client_connect(const struct address *given, const char *name, const char *system_path,
		   struct error *error)
{
	struct address address;
	int fd = given ? address_connect(given) : connect_to_own(name, &address);

	if (fd < 0 && !given && address_of_path(system_path, &address, error) == 0)
		fd = address_connect(&address);
	if (fd == -EACCES)
		error_set(error, fd, "access to %s is refused; %s",
			  address_text(given ? given : &address).text,
			  given ? "run this as the daemon's user, or as root"
				: "use sudo, or join the group traced and log in again");
	else if (fd < 0 && given)
		error_set(error, fd, "cannot connect to %s: %s; is 'traced run' running?",
			  address_text(given).text, strerror(-fd));
	else if (fd < 0)
		error_set(
			error, fd,
			"no daemon is running; start one with 'traced run' or 'systemctl start traced', or name its socket with %s",
			strcmp(name, "control") == 0 ? "--control" : "--to");
	return fd;
}

struct json_object *client_request(const char *command)
{
	struct json_object *request = json_object_new_object();

	json_put_text(request, "command", str_of(command));
	return request;
}

/* Takes over `request`. Returns the socket, or a negative errno. */
static int send_request(const char *path, struct json_object *request, struct error *error)
{
	char *line = must_format("%s\n",
				 json_object_to_json_string_ext(request, JSON_C_TO_STRING_PLAIN));
	struct address given;
	int err = path ? address_of_path(path, &given, error) : 0;
	int fd =
		err ? err
		    : client_connect(path ? &given : NULL, "control", SYSTEM_CONTROL_SOCKET, error);

	/* A failure shows as no answer. Only a flush waits for work of any length. */
	if (fd >= 0) {
		if (strcmp(json_text_at(request, "command"), "flush") != 0)
			setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO,
				   &(struct timeval){ .tv_sec = PATIENCE_SECONDS },
				   sizeof(struct timeval));
		send(fd, line, strlen(line), MSG_NOSIGNAL);
		shutdown(fd, SHUT_WR);
	}
	json_object_put(request);
	free(line);
	return fd;
}

int client_ask(const char *path, struct json_object *request, struct json_object **reply,
	       struct error *error)
{
	int fd = send_request(path, request, error);

	*reply = NULL;
	if (fd < 0)
		return fd;

	struct json_object *answer = json_object_from_fd(fd);

	close(fd);
	/* A socket for events answers too, with a receipt. */
	if (!answer || json_object_object_get(answer, "received")) {
		json_object_put(answer);
		return error_set(
			error, -EPROTO,
			"the daemon gave no answer; is it stopped, or is this not its control socket?");
	}
	*reply = answer;
	if (*json_text_at(answer, "error"))
		return error_set(error, -EREMOTEIO, "%s", json_text_at(answer, "error"));
	return 0;
}

int client_ask_for_file(const char *path, struct json_object *request)
{
	union control_rights rights;
	struct error unused;
	int fd = send_request(path, request, &unused), file = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &file, sizeof(file) },
				  .msg_iovlen = 1,
				  .msg_control = &rights,
				  .msg_controllen = sizeof(rights) };
	bool is_answered = fd >= 0 && recvmsg(fd, &message, MSG_CMSG_CLOEXEC) == sizeof(file);

	if (is_answered && CMSG_FIRSTHDR(&message))
		memcpy(&file, CMSG_DATA(&rights.header), sizeof(file));
	else if (!is_answered || file >= 0)
		file = -ECONNRESET;
	if (fd >= 0)
		close(fd);
	return file;
}
