#include "daemon/cli/client.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/json.h"
#include "daemon/base/log.h"
#include "daemon/control/server.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"

#define PATIENCE_SECONDS 20

static int connect_to_own(const char *name, struct address *address)
{
	int fd = -ENOENT;

	for (unsigned instance = 1; fd < 0 && instance <= LISTENING_MAX_INSTANCES; instance++) {
		char *problem = listening_default_address(name, instance, address);

		if (!problem)
			fd = address_connect(address);
		free(problem);
	}
	return fd;
}

int client_connect(const struct address *given, const char *name, const char *system_path)
{
	struct address address;
	int fd = given ? address_connect(given) : connect_to_own(name, &address);

	if (fd < 0 && !given) {
		free(address_of_path(system_path, &address));
		fd = address_connect(&address);
	}
	if (fd == -EACCES)
		log_error("access to %s is refused; %s",
			  address_text(given ? given : &address).text,
			  given ? "run this as the daemon's user, or as root"
				: "use sudo, or join the group traced and log in again");
	else if (fd < 0 && given)
		log_error("cannot connect to %s: %s; is 'traced run' running?",
			  address_text(given).text, strerror(-fd));
	else if (fd < 0)
		log_error(
			"no daemon is running; start one with 'traced run' or 'systemctl start traced', or name its socket");
	return MAX(fd, -1);
}

struct json_object *client_request(const char *command)
{
	struct json_object *request = json_object_new_object();

	json_put_text(request, "command", str_of(command));
	return request;
}

/* Takes over `request`. Returns the socket, or -1. */
static int send_request(const char *path, struct json_object *request)
{
	char *line = must_format("%s\n",
				 json_object_to_json_string_ext(request, JSON_C_TO_STRING_PLAIN));
	struct address given;
	char *problem = path ? address_of_path(path, &given) : NULL;
	int fd = problem ? -1
			 : client_connect(path ? &given : NULL, "control", SYSTEM_CONTROL_SOCKET);

	log_problem(problem);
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

struct json_object *client_ask(const char *path, struct json_object *request)
{
	int fd = send_request(path, request);
	struct json_object *reply = fd < 0 ? NULL : json_object_from_fd(fd);

	/* A socket for events answers too, with a receipt. */
	if (fd >= 0 && (!reply || json_object_object_get(reply, "received"))) {
		log_error(
			"the daemon gave no answer; is it stopped, or is this not its control socket?");
		json_object_put(reply);
		reply = NULL;
	}
	if (fd >= 0)
		close(fd);
	return reply;
}

int client_ask_for_file(const char *path, struct json_object *request)
{
	union control_rights rights;
	int fd = send_request(path, request), file = 0;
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

enum exit_status client_conclude(struct json_object *reply)
{
	bool failed = !reply || *json_text_at(reply, "error");

	if (reply && failed)
		log_problem(must_strdup(json_text_at(reply, "error")));
	json_object_put(reply);
	return failed ? EXIT_FAILED : EXIT_DONE;
}
