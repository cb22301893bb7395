/* daemon/terminal/terminal.h: a terminal that is drawn on page by page, and given back as it was.
 */
#pragma once

#include <termios.h>

#include "lib/base/buffer.h"

struct terminal {
	unsigned columns, rows;
	int signal_fd;
	int stderr_fd; /* the real one while messages are held back, else -1 */
	bool reads_keys;
	struct termios settings;
};

/* What is logged to the terminal from here on is held back until it is closed. */
void terminal_open(struct terminal *terminal);
void terminal_forget_messages(const struct terminal *terminal);
/* Shows as many of the page's lines as fit, each cut to the width. */
void terminal_draw(const struct terminal *terminal, struct str page);

enum terminal_wish {
	TERMINAL_NEXT_PAGE,
	TERMINAL_REDRAW,
	TERMINAL_QUIT
};

/* Waits that long, or for a key or a signal. */
enum terminal_wish terminal_wait(struct terminal *terminal, int timeout_ms);
void terminal_close(struct terminal *terminal);

/* In a page, a line that starts with this is a heading. */
#define TERMINAL_HEADING "\x01"
