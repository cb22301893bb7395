#include "daemon/terminal/terminal.h"

#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <wchar.h>

#include "lib/base/file.h"

#define HOME "\x1b[H"
#define ERASE_RIGHT "\x1b[K"
#define ERASE_BELOW "\x1b[J"
#define INVERSE "\x1b[7m"
#define PLAIN "\x1b[m"
#define OWN_SCREEN "\x1b[?1049h"
#define USERS_SCREEN "\x1b[?1049l"
#define HIDE_CURSOR "\x1b[?25l"
#define SHOW_CURSOR "\x1b[?25h"

#define MAX_HELD_MESSAGE_BYTES 4096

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

/* Otherwise a message would be drawn over, or vanish when the screen is restored. */
static void hold_messages(struct terminal *terminal)
{
	int held = isatty(STDERR_FILENO) ? memfd_create("messages", 0) : -1;

	terminal->stderr_fd = held < 0 ? -1 : dup(STDERR_FILENO);
	if (terminal->stderr_fd >= 0)
		dup2(held, STDERR_FILENO);
	if (held >= 0)
		close(held);
}

static void release_messages(const struct terminal *terminal)
{
	char text[MAX_HELD_MESSAGE_BYTES];

	if (terminal->stderr_fd < 0)
		return;

	ssize_t len = pread(STDERR_FILENO, text, sizeof(text), 0);

	dup2(terminal->stderr_fd, STDERR_FILENO);
	close(terminal->stderr_fd);
	file_write(STDERR_FILENO, text, (size_t)MAX(len, 0));
}

void terminal_forget_messages(const struct terminal *terminal)
{
	if (terminal->stderr_fd >= 0 && ftruncate(STDERR_FILENO, 0) == 0)
		lseek(STDERR_FILENO, 0, SEEK_SET);
}

static void take_over(struct terminal *terminal)
{
	terminal->reads_keys = tcgetattr(STDIN_FILENO, &terminal->settings) == 0;
	if (terminal->reads_keys) {
		struct termios raw = terminal->settings;

		raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	}
	say(STR(OWN_SCREEN HIDE_CURSOR));
	hold_messages(terminal);
	measure(terminal);
}

static void give_back(const struct terminal *terminal)
{
	if (terminal->reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal->settings);
	say(STR(SHOW_CURSOR USERS_SCREEN));
	release_messages(terminal);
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

/* Each line is written over the last page's: a screen that is cleared first flickers. Erasing at
 * the end of a full line would take its last character. */
void terminal_draw(const struct terminal *terminal, struct str page)
{
	struct buffer out = { 0 };
	unsigned row = 0;

	buffer_append_str(&out, STR(HOME));
	for (const char *end; row < terminal->rows && (end = memchr(page.data, '\n', page.len));
	     page = str_between(end + 1, str_end(page))) {
		bool is_heading = str_starts_with(page, TERMINAL_HEADING);

		buffer_format(&out, "%s%s", row++ ? "\r\n" : "", is_heading ? INVERSE : "");

		unsigned left = append_what_fits(&out, str_between(page.data + is_heading, end),
						 terminal->columns);

		if (is_heading)
			buffer_format(&out, "%*s" PLAIN, (int)left, "");
		else if (left)
			buffer_append_str(&out, STR(ERASE_RIGHT));
	}
	if (row < terminal->rows)
		buffer_append_str(&out, STR("\r\n" ERASE_BELOW));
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
