/* daemon/config/endpoint.h: how to reach an OTLP/HTTP back end. */
#pragma once

#include "daemon/config/setting.h"

struct endpoint {
	char *url;   /* where requests go; its query may hold a secret */
	char *shown; /* without user, password and query, and with any fragment */
	char *user, *password;
	char *headers_file, *ca_file, *cert_file, *key_file;
	int64_t backlog_bytes;
	bool compress, is_loopback;
};

/* The keys that go with the address in a configuration. */
#define ENDPOINT_KEYS "headers_file", "ca", "cert", "key", "backlog", "compress"

bool is_endpoint_url(const char *text);
/* The error never quotes the URL. Also loads libcurl, so that a configuration that needs a missing
 * library is refused. */
int endpoint_parse(const char *url, struct endpoint **result, struct error *error);
/* Returns NULL if the address is invalid. */
struct endpoint *endpoint_read(const struct setting *object, const struct setting *address);
/* Fails if one of its files cannot be read, or its headers are invalid. */
int endpoint_check_files(const struct endpoint *endpoint, struct error *error);
struct endpoint *endpoint_copy(const struct endpoint *endpoint);
/* `endpoint` may be NULL. */
void endpoint_free(struct endpoint *endpoint);
