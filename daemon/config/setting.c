#include "daemon/config/setting.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/alloc.h"
#include "lib/base/suggest.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

void setting_fail(const struct setting *setting, const char *format, ...)
{
	struct settings_file *file = setting->file;
	struct error cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	if (!file->err)
		file->err = error_set(file->error, -EINVAL, "%s: %s%s%s", file->name, setting->path,
				      *setting->path ? ": " : "", cause.text);
}

void setting_check(const struct setting *setting, int err, const struct error *error)
{
	if (err)
		setting_fail(setting, "%s", error->text);
}

static bool is(const struct setting *setting, enum json_type type)
{
	return setting->present && json_object_is_type(setting->value, type);
}

static void fail_unknown(const struct setting *setting, const char *what, const char *word,
			 const char *const *words)
{
	struct buffer hint = { 0 };

	suggest_word(&hint, str_of(word), words);
	setting_fail(setting, "unknown %s \"%s\"; %s", what, word, hint.data);
	buffer_free(&hint);
}

bool setting_is_object_of(const struct setting *setting, const char *const *keys)
{
	if (!is(setting, json_type_object)) {
		if (setting->present)
			setting_fail(setting, "expected an object, such as {\"%s\": ...}", keys[0]);
		return false;
	}

	struct json_object_iterator member = json_object_iter_begin(setting->value),
				    end = json_object_iter_end(setting->value);

	for (; !json_object_iter_equal(&member, &end); json_object_iter_next(&member))
		if (word_index(str_of(json_object_iter_peek_name(&member)), keys) < 0)
			fail_unknown(setting, "key", json_object_iter_peek_name(&member), keys);
	return !setting->file->err;
}

struct setting setting_member(const struct setting *object, const char *key)
{
	struct setting member = { .file = object->file };

	member.present = is(object, json_type_object) &&
			 json_object_object_get_ex(object->value, key, &member.value);
	snprintf(member.path, sizeof(member.path), "%.96s%s%.24s", object->path,
		 *object->path ? "." : "", key);
	return member;
}

size_t setting_count(const struct setting *list)
{
	return is(list, json_type_array) ? json_object_array_length(list->value) : list->present;
}

struct setting setting_item(const struct setting *list, size_t index)
{
	struct setting item = *list;

	if (is(list, json_type_array)) {
		item.value = json_object_array_get_idx(list->value, index);
		snprintf(item.path, sizeof(item.path), "%.96s[%zu]", list->path, index);
	}
	return item;
}

const char *setting_text(const struct setting *setting)
{
	const char *text =
		is(setting, json_type_string) ? json_object_get_string(setting->value) : NULL;
	struct buffer valid = { 0 };

	if (!text) {
		if (setting->present)
			setting_fail(setting, "expected text in double quotes");
		return NULL;
	}
	utf8_append_repaired(&valid, str_of(text));
	if (valid.len != (size_t)json_object_get_string_len(setting->value))
		setting_fail(setting,
			     "this text holds a NUL or is not UTF-8; save the file as UTF-8");
	buffer_free(&valid);
	return setting->file->err ? NULL : text;
}

void setting_copy_text(const struct setting *setting, char **copy)
{
	const char *text = setting_text(setting);

	if (text && !*text)
		setting_fail(setting, "this must not be empty");
	else if (text)
		*copy = must_strdup(text);
}

void setting_switch(const struct setting *setting, bool *on)
{
	if (is(setting, json_type_boolean))
		*on = json_object_get_boolean(setting->value);
	else if (setting->present)
		setting_fail(setting, "expected true or false, without quotes");
}

void setting_choice(const struct setting *setting, const char *const *words, int *index)
{
	const char *text = setting_text(setting);

	if (text && word_index(str_of(text), words) < 0)
		fail_unknown(setting, "value", text, words);
	else if (text)
		*index = word_index(str_of(text), words);
}

void setting_integer(const struct setting *setting, int64_t least, int64_t most, int64_t *number)
{
	int64_t value =
		is(setting, json_type_int) ? json_object_get_int64(setting->value) : least - 1;

	if (value >= least && value <= most)
		*number = value;
	else if (setting->present)
		setting_fail(setting,
			     "expected a whole number from %" PRId64 " to %" PRId64
			     ", without quotes",
			     least, most);
}

void setting_size(const struct setting *setting, int64_t least, int64_t most, int64_t *bytes)
{
	int64_t value = is(setting, json_type_int) ? json_object_get_int64(setting->value) : 0;

	if (!setting->present)
		return;
	if (!is(setting, json_type_int) &&
	    !(is(setting, json_type_string) &&
	      parse_size(str_of(json_object_get_string(setting->value)), &value)))
		setting_fail(setting,
			     "expected a size with its unit, such as \"64MiB\" or \"1.5 GB\"");
	else if (value < least || value > most)
		setting_fail(setting, "%s is out of range; give %s to %s, such as \"%s\"",
			     format_size((uint64_t)MAX(value, 0)).text,
			     format_size((uint64_t)least).text, format_size((uint64_t)most).text,
			     format_size((uint64_t)*bytes).text);
	else
		*bytes = value;
}

void setting_duration(const struct setting *setting, int64_t least_ns, int64_t *ns)
{
	int64_t value;

	if (!setting->present)
		return;
	if (!is(setting, json_type_string) ||
	    !parse_duration(str_of(json_object_get_string(setting->value)), &value))
		setting_fail(setting,
			     "expected a duration with its unit, such as \"60s\" or \"5 min\"");
	else if (value < least_ns)
		setting_fail(setting, "this must be at least %s", format_duration(least_ns).text);
	else
		*ns = value;
}
