/* The linker puts these in place of the calls through which a fuzzed configuration would reach the
 * network or the file system, and of those that would wait for the disk. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>

/* Knows numeric addresses only. Even for those, glibc's may open a socket. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
		       struct addrinfo **found)
{
	static struct sockaddr_in v4 = { .sin_family = AF_INET };
	static struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
	static struct addrinfo answer;

	if (inet_pton(AF_INET, host, &v4.sin_addr) == 1)
		answer = (struct addrinfo){ .ai_addr = (void *)&v4, .ai_addrlen = sizeof(v4) };
	else if (inet_pton(AF_INET6, host, &v6.sin6_addr) == 1)
		answer = (struct addrinfo){ .ai_addr = (void *)&v6, .ai_addrlen = sizeof(v6) };
	else
		return EAI_NONAME;
	answer.ai_family = answer.ai_addr->sa_family;
	*found = &answer;
	return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *found)
{
}

char *__wrap_realpath(const char *path, char *resolved)
{
	errno = ENOENT;
	return NULL;
}

int __wrap_fsync(int fd)
{
	return 0;
}

int __wrap_fdatasync(int fd)
{
	return 0;
}
