#include "lib/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/decimal.h"

struct unit {
	const char *spellings; /* separated by spaces */
	int64_t factor;
};

static const struct unit durations[] = {
	{ "ns nanosecond nanoseconds", 1 },
	{ "us \xc2\xb5s \xce\xbcs microsecond microseconds", NS_PER_US },
	{ "ms msec millisecond milliseconds", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_SECOND },
	{ "m min mins minute minutes", NS_PER_MINUTE },
	{ "h hr hrs hour hours", NS_PER_HOUR },
	{ "d day days", NS_PER_DAY },
	{ "w week weeks", 7 * NS_PER_DAY },
	{ 0 },
};

static const struct unit sizes[] = {
	{ "b byte bytes", 1 },
	{ "kb", 1000 },
	{ "mb", 1000000 },
	{ "gb", 1000000000 },
	{ "tb", 1000000000000 },
	{ "k ki kib", INT64_C(1) << 10 },
	{ "m mi mib", INT64_C(1) << 20 },
	{ "g gi gib", INT64_C(1) << 30 },
	{ "t ti tib", INT64_C(1) << 40 },
	{ 0 },
};

static int64_t factor_of(const struct unit *units, struct str name)
{
	for (; units->spellings; units++) {
		for (const char *word = units->spellings; *word;) {
			size_t len = strcspn(word, " ");

			if (len == name.len && !strncasecmp(word, name.data, len))
				return units->factor;
			word += len + (word[len] == ' ');
		}
	}
	return 0;
}

/* Takes a run of number characters, or of others, and the spaces after it. */
static struct str take_word(struct str *text, bool numeric)
{
	struct str word = { text->data, 0 };

	for (; word.len < text->len && word.data[word.len] != ' '; word.len++)
		if ((is_digit(word.data[word.len]) || word.data[word.len] == '.') != numeric)
			break;
	*text = str_after(*text, word.len);
	while (text->len && *text->data == ' ')
		*text = str_after(*text, 1);
	return word;
}

static bool parse_quantity(struct str text, const struct unit *units, int64_t *total)
{
	__extension__ __int128 sum = 0;

	*total = 0;
	if (str_is(text, "0"))
		return true;
	do {
		struct fixed_point number;

		if (!decimal_to_fixed_point(take_word(&text, true), 0, &number))
			return false;

		__extension__ __int128 factor = factor_of(units, take_word(&text, false));

		sum += factor * number.whole + factor * number.fraction / DECIMAL_FRACTION_ONE;
		if (!factor || sum > INT64_MAX / 2)
			return false;
	} while (text.len);
	*total = (int64_t)sum;
	return true;
}

bool parse_duration(struct str text, int64_t *ns)
{
	return parse_quantity(text, durations, ns);
}

bool parse_size(struct str text, int64_t *bytes)
{
	return parse_quantity(text, sizes, bytes);
}

struct size_or_duration parse_size_or_duration(struct str text)
{
	struct size_or_duration value = { 0 };

	if (!parse_size(text, &value.bytes) || !str_ends_with(text, "M"))
		parse_duration(text, &value.ns);
	return value;
}

/* Three significant digits, in the largest of the ascending `units` that fits. */
static struct quantity_text format_quantity(double value, const struct unit *units)
{
	struct quantity_text out;

	while (units[1].spellings && __builtin_fabs(value) >= (double)units[1].factor)
		units++;
	value /= (double)units->factor;
	snprintf(out.text, sizeof(out.text), __builtin_fabs(value) < 999.5 ? "%.3g %s" : "%.0f %s",
		 value, units->spellings);
	return out;
}

struct quantity_text format_duration(int64_t ns)
{
	static const struct unit shown[] = { { "ns", 1 },
					     { "us", NS_PER_US },
					     { "ms", NS_PER_MS },
					     { "s", NS_PER_SECOND },
					     { "min", NS_PER_MINUTE },
					     { "h", NS_PER_HOUR },
					     { 0 } };

	return format_quantity((double)ns, shown);
}

struct quantity_text format_size(uint64_t bytes)
{
	static const struct unit shown[] = {
		{ "B", 1 },         { "KiB", 1 << 10 },          { "MiB", 1 << 20 },
		{ "GiB", 1 << 30 }, { "TiB", INT64_C(1) << 40 }, { 0 }
	};

	return format_quantity((double)bytes, shown);
}

struct quantity_text format_count(uint64_t count)
{
	struct quantity_text out = { "" };
	char digits[24];
	char *at = out.text;
	int len = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < len; i++) {
		if (i && (len - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}
