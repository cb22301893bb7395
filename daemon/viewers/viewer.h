/* daemon/viewers/viewer.h: the table of web viewers, and the links that make them fetch a trace. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct viewer {
	const char *name; /* also that of the reader and the writer of its own format */
	const char *title;
	const char *default_url;
	const char *url_variable;
	const char *route;     /* what comes between its address and the trace's */
	bool route_is_path;    /* and not a fragment: the viewer's host gets to see it */
	bool is_strict;        /* it refuses a whole file for a fault that we can repair */
	uint16_t only_port;    /* that its content security policy allows; 0 for any */
	const char *port_key;  /* with `only_port`: the parameter that asks for another */
	const char *port_flag; /* and what its user must switch on for that */
};

/* Where a copy of a viewer is. */
struct site {
	const struct viewer *viewer;
	char *origin; /* as a browser spells it */
	const char *path;
};

/* NULL if there is none of that name. */
const struct viewer *viewer_named(const char *name);
/* The one whose suffix the path has, or else Perfetto. */
const struct viewer *viewer_of_path(const char *path);
/* Appends the names, for a message. */
void viewer_list(struct buffer *out);
/* What to call the trace read from `path` when it is served, to be freed. */
char *viewer_file_name(const struct viewer *viewer, const char *path);

/* Borrows `url`. Free the site even after a failure. */
int site_init(struct site *site, const struct viewer *viewer, const char *url, struct error *error);
/* The page that shows what is served at `path` on a loopback port, to be freed. */
char *site_link(const struct site *site, uint16_t port, const char *path);
void site_free(struct site *site);
