#include "lib/read/v8/fields.h"

#include <stdlib.h>

#include "lib/base/utf8.h"

static struct str take_up_to(struct str *line, const char *end)
{
	struct str field = str_between(line->data, end);

	*line = str_after(*line, MIN(field.len + 1, line->len));
	return field;
}

struct str v8_take_field(struct str *line)
{
	const char *comma = memchr(line->data, ',', line->len);

	return take_up_to(line, comma ? comma : str_end(*line));
}

struct str v8_take_text(struct str *line)
{
	if (!line->len || *line->data != '"')
		return v8_take_field(line);

	const char *close = memmem(line->data + 1, line->len - 1, "\",", 2);
	struct str text = str_after(take_up_to(line, close ? close + 1 : str_end(*line)), 1);

	text.len -= str_ends_with(text, "\"");
	return text;
}

bool v8_take_integer(struct str *line, int64_t *value)
{
	struct str rest = *line;

	if (!decimal_to_integer(v8_take_field(&rest), value))
		return false;
	*line = rest;
	return true;
}

bool v8_take_time(struct str *line, int64_t *ns)
{
	struct str rest = *line;
	struct fixed_point time;

	/* Half the range is left for the shift onto the wall clock. */
	if (!decimal_to_fixed_point(v8_take_field(&rest), 3, &time) ||
	    llabs(time.whole) > INT64_MAX / 8)
		return false;
	*ns = fixed_point_round(time);
	*line = rest;
	return true;
}

/* Takes "\xNN", a Latin-1 character, or "\uNNNN", a UTF-16 unit. */
static bool take_code_unit(struct str *text, uint32_t *unit)
{
	size_t len = str_starts_with(*text, "\\x")   ? 4
		     : str_starts_with(*text, "\\u") ? 6
						     : SIZE_MAX;

	if (len > text->len)
		return false;
	*unit = 0;
	for (size_t i = 2; i < len; i++) {
		if (hex_digit(text->data[i]) < 0)
			return false;
		*unit = *unit << 4 | (uint32_t)hex_digit(text->data[i]);
	}
	*text = str_after(*text, len);
	return true;
}

void v8_append_unescaped(struct buffer *out, struct str text)
{
	for (const char *slash; (slash = memchr(text.data, '\\', text.len));) {
		uint32_t unit = '\\', second;

		utf8_append_repaired(out, str_between(text.data, slash));
		text = str_between(slash, str_end(text));
		if (take_code_unit(&text, &unit)) {
			struct str rest = text;

			if (take_code_unit(&rest, &second) && utf16_is_pair(unit, second)) {
				unit = utf16_join(unit, second);
				text = rest;
			}
		} else if (text.len > 1 && text.data[1] && strchr("\\,n", text.data[1])) {
			unit = text.data[1] == 'n' ? '\n' : (uint32_t)text.data[1];
			text = str_after(text, 2);
		} else {
			unit = '\\';
			text = str_after(text, 1);
		}
		buffer_commit(out, utf8_put(buffer_room(out, 4), unit));
	}
	utf8_append_repaired(out, text);
}

void v8_append_path(struct buffer *out, struct str text, bool is_quoted)
{
	if (is_quoted)
		utf8_append_repaired(out, text);
	else
		v8_append_unescaped(out, text);
}
