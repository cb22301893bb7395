/* daemon/record/embedded_files.h: the JavaScript that the executable carries, which is the Node
 * client and the recorder's preload. The build makes the table with embed.cmake. */
#pragma once

struct embedded_file {
	const char *name; /* a path below node_modules */
	const char *text;
};

/* Ends with a NULL name. */
extern const struct embedded_file embedded_files[];
