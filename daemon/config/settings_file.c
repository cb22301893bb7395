/* Loads and parses a configuration, and reports the mistakes that json-c accepts silently. */
#include <errno.h>
#include <fcntl.h>

#include "daemon/config/setting.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/hash.h"
#include "lib/base/map.h"
#include "lib/read/input_file.h"

#define MAX_FILE_BYTES (256 * KiB)
#define MAX_DEPTH JSON_TOKENER_DEFAULT_DEPTH

static int read_text(const char *name, struct buffer *text, struct error *error)
{
	int fd = open(name, O_RDONLY | O_CLOEXEC);
	struct input_file file;
	ssize_t len;

	if (fd < 0)
		return error_set(error, -errno, "cannot read %s: %s", name, strerror(errno));
	input_file_open(&file, fd);
	while ((len = input_file_read(&file, buffer_room(text, 16 * KiB), 16 * KiB)) > 0 &&
	       text->len <= MAX_FILE_BYTES)
		text->len += (size_t)len;

	int err = 0;

	if (len < 0)
		err = error_set(error, -EIO, "cannot read %s: %s", name, file.error);
	else if (len > 0)
		err = error_set(error, -EFBIG,
				"cannot read %s: a configuration may be 256 KiB at most", name);
	input_file_close(&file);
	/* The newline ends a comment on the last line. */
	buffer_format(text, "\n");
	/* An editor shows a lone CR as the end of a line, but json-c would go on with a comment. */
	for (size_t i = 0; i + 1 < text->len; i++)
		if (text->data[i] == '\r' && text->data[i + 1] != '\n')
			text->data[i] = '\n';
	return err;
}

static int fail_at(struct error *error, const char *name, const char *text, const char *at,
		   const char *cause)
{
	const char *line_start = text;
	unsigned line = 1;

	for (const char *byte = text; byte < at; byte++)
		if (*byte == '\n' && byte[1])
			line++, line_start = byte + 1;
	return error_set(error, -EINVAL, "%s:%u:%u: %s", name, line,
			 (unsigned)(at - line_start + 1), cause);
}

/* Returns the end of the string or comment at `at`, or else the next byte. The trace scanner cannot
 * do this, since json-c also accepts comments and single quotes. */
static const char *token_end(const char *at)
{
	if (at[0] == '/' && at[1] == '/')
		return at + strcspn(at, "\n");
	if (at[0] == '/' && at[1] == '*')
		return strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : at + strlen(at);
	if (*at != '"' && *at != '\'')
		return at + 1;
	for (char quote = *at++; *at; at += *at == '\\' && at[1] ? 2 : 1)
		if (*at == quote)
			return at + 1;
	return at;
}

/* json-c keeps only the last of two equal keys, which could silently drop a rule that redacts. */
static const char *find_repeated_key(const char *text)
{
	const char *objects[MAX_DEPTH + 1] = { 0 }, *repeated = NULL;
	struct str string = STR("");
	struct map seen = { 0 };
	unsigned depth = 0;

	for (const char *at = text; *at && !repeated; at = token_end(at)) {
		if (*at == '"' || *at == '\'') {
			string = str_between(at + 1, token_end(at) - 1);
		} else if (*at == '{' && depth < MAX_DEPTH) {
			objects[++depth] = at;
		} else if (*at == '}' && depth) {
			depth--;
		} else if (*at == ':') {
			uint64_t key = hash_str(string, (uintptr_t)objects[depth]);

			repeated = map_get(&seen, key) ? string.data - 1 : NULL;
			map_set(&seen, key, 1);
		}
	}
	map_free(&seen);
	return repeated;
}

static const char *cause_of(enum json_tokener_error error, const char *at)
{
	if (*at == '`')
		return "this is a Markdown fence; copy only the lines inside it";
	if (*at == '\x1b')
		return "this is a terminal's colour code; save the file as plain text";
	if (*at == '#')
		return "a comment starts with //";
	if (str_starts_with(str_of(at), "\xe2\x80"))
		return "use plain double quotes, not typographic ones";
	if (str_starts_with(str_of(at), "\xc2\xa0"))
		return "this is a no-break space; replace it with a plain one";
	switch (error) {
	case json_tokener_continue:
	case json_tokener_error_parse_eof:
		return "the file ends early: it is empty, or a quote or bracket is not closed";
	case json_tokener_error_parse_string:
		return "unknown escape in a string; in JSON a backslash is written twice, as in \\\\d";
	case json_tokener_error_parse_object_value_sep:
	case json_tokener_error_parse_array:
		return "expected a comma or a closing bracket; a value with a unit needs quotes";
	case json_tokener_error_parse_object_key_name:
		return "expected a key in double quotes";
	case json_tokener_error_parse_object_key_sep:
		return "expected a colon after the key";
	case json_tokener_error_depth:
		return "this is nested too deep";
	default:
		return "expected a value; the file is JSON, so text needs double quotes";
	}
}

static int parse(struct settings_file *file, struct str text, struct error *error)
{
	if (strlen(text.data) < text.len)
		return fail_at(error, file->name, text.data, text.data + strlen(text.data),
			       "this is a NUL byte; remove it, or save the file as UTF-8");

	struct json_tokener *tokener = json_tokener_new();

	file->root = json_tokener_parse_ex(tokener, text.data, (int)text.len);

	enum json_tokener_error code = json_tokener_get_error(tokener);
	const char *stop = text.data + json_tokener_get_parse_end(tokener), *repeated;

	json_tokener_free(tokener);
	if (code)
		return fail_at(error, file->name, text.data, MIN(stop, str_end(text) - 1),
			       cause_of(code, stop));
	if (stop < str_end(text))
		return fail_at(error, file->name, text.data, stop,
			       "text follows the end of the configuration; is there a } too many?");
	if ((repeated = find_repeated_key(text.data)))
		return fail_at(error, file->name, text.data, repeated,
			       "this key is given twice in one object; join the two");
	return 0;
}

struct setting settings_load(struct settings_file *file, const char *name, struct error *error)
{
	struct buffer text = { 0 };

	*file = (struct settings_file){ .name = name, .error = error };
	file->err = read_text(name, &text, error);
	if (!file->err)
		file->err = parse(file, buffer_str(&text), error);
	buffer_free(&text);
	return (struct setting){ .value = file->root, .present = !file->err, .file = file };
}
