#include "daemon/terminal/time_window.h"

#include <errno.h>
#include <stdio.h>

/* A time of day for the end that is at most this far before the start is a mistake, not the next
 * day. */
#define MAX_SWAP_NS (60 * NS_PER_MINUTE)

static bool lacks_date(const struct wall_time *time)
{
	return time->kind > WALL_TIME_DATED;
}

static void resolve(struct time_window *window, int64_t first_ns, int64_t latest_ns)
{
	const struct wall_time *since = &window->since, *until = &window->until;

	window->since_ns = INT64_MIN;
	window->until_ns = window->has_until ? wall_time_last(until, latest_ns) : INT64_MAX;
	if (window->has_since) {
		window->since_ns = wall_time_last(since, window->has_until && !lacks_date(until)
								 ? window->until_ns - 1
							 : lacks_date(since) ? latest_ns
									     : window->now_ns);
		if (window->has_until && lacks_date(until)) {
			int64_t before_ns = wall_time_last(until, window->since_ns);

			window->until_ns = wall_time_next(until, window->since_ns);
			if (window->since_ns - before_ns < MAX_SWAP_NS &&
			    window->until_ns - window->since_ns > MAX_SWAP_NS)
				window->until_ns = before_ns;
		}
	} else if (window->has_until && window->until_ns <= first_ns) {
		window->until_ns = wall_time_next(until, first_ns);
	}
	if (window->last_ns)
		window->since_ns = MAX(MIN(window->until_ns, window->now_ns), 0) - window->last_ns;
}

static int parse_time(const char *option, struct str text, int64_t now_ns, struct wall_time *time,
		      struct error *error)
{
	if (wall_time_parse(text, now_ns, time))
		return 0;
	return error_set(
		error, -EINVAL,
		"%s: \"%.*s\" is not a time; write 03:12, 'yesterday 03:12:30', '5m ago', 2027-01-02T03:12:30Z, or seconds or milliseconds since the epoch",
		option, STR_ARG(text));
}

/* A text whose `data` is NULL is an open end. */
static int parse_ends(struct time_window *window, const char *const options[2], struct str since,
		      struct str until, struct error *error)
{
	int err = 0;

	window->has_since = since.data;
	window->has_until = until.data;
	window->is_given = window->last_ns || since.data || until.data;
	if (since.data)
		err = parse_time(options[0], since, window->now_ns, &window->since, error);
	if (until.data && !err)
		err = parse_time(options[1], until, window->now_ns, &window->until, error);
	if (err)
		return err;
	resolve(window, INT64_MIN, window->now_ns);
	if (window->since_ns < window->until_ns)
		return 0;
	return error_set(error, -EINVAL, "%s starts at %s, which is not before %s, %s", options[0],
			 wall_time_format(window->since_ns).text,
			 options[0] == options[1] ? "its end" : options[1],
			 wall_time_format(window->until_ns).text);
}

static struct str str_or_none(const char *text)
{
	return text ? str_of(text) : (struct str){ 0 };
}

int time_window_parse(struct time_window *window, struct window_text text, int64_t now_ns,
		      struct error *error)
{
	const char *const options[] = { text.is_from_to ? "--from" : "--since",
					text.is_from_to ? "--to" : "--until" };

	*window = (struct time_window){ .now_ns = now_ns, .latest_ns = now_ns };
	if (text.last && text.since)
		return error_set(error, -EINVAL, "give --last or %s, not both", options[0]);
	if (text.last && (!parse_duration(str_of(text.last), &window->last_ns) || !window->last_ns))
		return error_set(error, -EINVAL,
				 "--last takes a duration such as 30s or 5m, not \"%s\"",
				 text.last);
	return parse_ends(window, options, str_or_none(text.since), str_or_none(text.until), error);
}

int time_window_parse_range(struct time_window *window, const char *option, const char *text,
			    int64_t now_ns, struct error *error)
{
	const char *dots = strstr(text, "..");

	*window = (struct time_window){ .now_ns = now_ns, .latest_ns = now_ns };
	if (!dots || !strcmp(text, ".."))
		return error_set(error, -EINVAL,
				 "%s takes two times, such as 02:00..03:00, not \"%s\"", option,
				 text);
	return parse_ends(window, (const char *const[]){ option, option },
			  dots > text ? str_between(text, dots) : str_or_none(NULL),
			  str_or_none(dots[2] ? dots + 2 : NULL), error);
}

void time_window_default(struct time_window *window)
{
	if (window->has_since || window->last_ns)
		return;
	window->last_ns = TIME_WINDOW_DEFAULT_NS;
	window->is_given = true;
	resolve(window, INT64_MIN, window->now_ns);
}

bool time_window_lacks_date(const struct time_window *window)
{
	return window->has_since ? lacks_date(&window->since)
				 : window->has_until && lacks_date(&window->until);
}

void time_window_place(struct time_window *window, int64_t first_ns, int64_t last_ns)
{
	if (time_window_lacks_date(window) && first_ns <= last_ns)
		resolve(window, first_ns, MIN(last_ns, window->latest_ns));
}

void time_window_keep_near(struct time_window *window, int64_t ns)
{
	window->latest_ns = MIN(window->latest_ns, ns + NS_PER_DAY / 2);
	time_window_place(window, INT64_MIN, INT64_MAX);
}

struct window_description time_window_format(const struct time_window *window)
{
	struct window_description out;

	snprintf(out.text, sizeof(out.text), "from %s to %s",
		 window->since_ns < 0 ? "the start" : wall_time_format(window->since_ns).text,
		 window->until_ns == INT64_MAX ? "the end"
					       : wall_time_format(window->until_ns).text);
	return out;
}
