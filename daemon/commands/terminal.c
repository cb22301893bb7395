#include "daemon/commands/terminal.h"

#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <wchar.h>

#include "lib/base/file.h"

#define HOME "\x1b[H"
#define ERASE_BELOW "\x1b[J"
#define INVERSE "\x1b[7m"
#define PLAIN "\x1b[m"
#define HIDE_CURSOR "\x1b[?25l"
#define SHOW_CURSOR "\x1b[?25h"

static void say(struct str text)
{
	file_write(STDOUT_FILENO, text.data, text.len);
}

static void measure(struct terminal *terminal)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	terminal->columns = size.ws_col ? size.ws_col : 80;
	terminal->rows = size.ws_row ? size.ws_row : 24;
}

static void take_over(struct terminal *terminal)
{
	terminal->reads_keys = tcgetattr(STDIN_FILENO, &terminal->settings) == 0;
	if (terminal->reads_keys) {
		struct termios raw = terminal->settings;

		raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	}
	say(STR(HIDE_CURSOR));
	measure(terminal);
}

static void give_back(const struct terminal *terminal)
{
	if (terminal->reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal->settings);
	say(STR(SHOW_CURSOR "\n"));
}

void terminal_open(struct terminal *terminal)
{
	static const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH };
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(&signals, numbers[i]);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	terminal->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	/* For the widths of characters; all our text is UTF-8. */
	setlocale(LC_CTYPE, "C.UTF-8");
	take_over(terminal);
}

/* Returns the columns that are left. */
static unsigned append_what_fits(struct buffer *out, struct str line, unsigned columns)
{
	while (line.len) {
		wchar_t character;
		size_t len = mbrtowc(&character, line.data, line.len, &(mbstate_t){ 0 });
		int width = len && len <= line.len ? wcwidth(character) : -1;

		if ((unsigned)(width < 0 ? 1 : width) > columns)
			break;
		len = len && len <= line.len ? len : 1;
		buffer_append_str(out, width < 0 ? STR("?") : (struct str){ line.data, len });
		columns -= (unsigned)(width < 0 ? 1 : width);
		line = str_after(line, len);
	}
	return columns;
}

void terminal_draw(const struct terminal *terminal, struct str page)
{
	struct buffer out = { 0 };
	unsigned row = 0;

	buffer_append_str(&out, STR(HOME ERASE_BELOW));
	for (const char *end; row < terminal->rows && (end = memchr(page.data, '\n', page.len));
	     page = str_between(end + 1, str_end(page))) {
		bool is_heading = str_starts_with(page, TERMINAL_HEADING);

		buffer_format(&out, "%s%s", row++ ? "\r\n" : "", is_heading ? INVERSE : "");

		unsigned left = append_what_fits(&out, str_between(page.data + is_heading, end),
						 terminal->columns);

		if (is_heading)
			buffer_format(&out, "%*s" PLAIN, (int)left, "");
	}
	say(buffer_str(&out));
	buffer_free(&out);
}

enum terminal_wish terminal_wait(struct terminal *terminal, int timeout_ms)
{
	struct pollfd waits[] = { { terminal->signal_fd, POLLIN, 0 },
				  { terminal->reads_keys ? STDIN_FILENO : -1, POLLIN, 0 } };
	struct signalfd_siginfo signal;
	char key;

	if (poll(waits, COUNT_OF(waits), timeout_ms) <= 0)
		return TERMINAL_NEXT_PAGE;
	if (waits[1].revents)
		return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q'
			       ? TERMINAL_QUIT
			       : TERMINAL_REDRAW;
	if (read(terminal->signal_fd, &signal, sizeof(signal)) != sizeof(signal) ||
	    (signal.ssi_signo != SIGTSTP && signal.ssi_signo != SIGWINCH))
		return TERMINAL_QUIT;
	if (signal.ssi_signo == SIGTSTP) {
		give_back(terminal);
		raise(SIGSTOP);
		take_over(terminal);
	}
	measure(terminal);
	return TERMINAL_REDRAW;
}

void terminal_close(struct terminal *terminal)
{
	give_back(terminal);
	close(terminal->signal_fd);
}
