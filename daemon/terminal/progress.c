#include "daemon/terminal/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"

#define EVERY_NS (200 * NS_PER_MS)

void progress_init(struct progress *progress)
{
	*progress = (struct progress){ .on_terminal = isatty(STDERR_FILENO),
				       .due_ns = clock_ns(CLOCK_MONOTONIC) + EVERY_NS };
}

bool progress_is_due(const struct progress *progress)
{
	return progress->on_terminal && clock_ns(CLOCK_MONOTONIC) >= progress->due_ns;
}

static void draw(struct progress *progress, const char *text)
{
	fprintf(stderr, "\r\x1b[K%s", text);
	progress->is_shown = *text;
	progress->due_ns = clock_ns(CLOCK_MONOTONIC) + EVERY_NS;
}

void progress_show(struct progress *progress, const char *text)
{
	if (progress->is_shown || progress_is_due(progress))
		draw(progress, text);
}

void progress_clear(struct progress *progress)
{
	if (progress->is_shown)
		draw(progress, "");
}
