#include "lib/redact/redaction.h"

#include <ctype.h>

#include "lib/base/alloc.h"
#include "lib/base/percent.h"

#define MAX_KEY_BYTES 256
#define WORD(literal)                        \
	{                                    \
		literal, sizeof(literal) - 1 \
	}

/* A key that ends with one of these, such as "db_password" or "Set-Cookie". */
static const struct str credential_endings[] = {
	WORD("authorization"), WORD("cookie"),     WORD("password"),    WORD("passwd"),
	WORD("passphrase"),    WORD("secret"),     WORD("secretkey"),   WORD("apikey"),
	WORD("accesskey"),     WORD("privatekey"), WORD("accesstoken"), WORD("refreshtoken"),
	WORD("idtoken"),       WORD("authtoken"),  WORD("apitoken"),    WORD("sessiontoken"),
	WORD("securitytoken"), WORD("csrftoken"),  WORD("bearertoken"), WORD("githubtoken"),
	WORD("gitlabtoken"),   WORD("slacktoken"), WORD("npmtoken"),    WORD("bottoken"),
	WORD("vaulttoken")
};
/* As endings these would also match Chromium's "frame_token" and "site_for_cookies". */
static const struct str credential_keys[] = { WORD("token"), WORD("cookies"), WORD("pwd"),
					      WORD("jwt"), WORD("credentials") };
static const struct str credential_parameters[] = { WORD("key"),       WORD("auth"),
						    WORD("pass"),      WORD("sig"),
						    WORD("signature"), WORD("xamzsignature") };

struct folded {
	char bytes[MAX_KEY_BYTES + 1];
	struct str text;
};

/* Lowers the case, drops punctuation and undoes percent-encoding. Of a very long key the end is
 * kept. */
static void fold(struct str key, struct folded *folded)
{
	size_t len = 0;

	for (key = str_after(key, key.len - MIN(key.len, MAX_KEY_BYTES)); key.len;) {
		int byte = percent_take_byte(&key);

		/* Accented capitals lie as far from their small letters as plain ones. */
		if (len && (unsigned char)folded->bytes[len - 1] == 0xc3 && byte >= 0x80 &&
		    byte <= 0x9e)
			byte += 0x20;
		if (byte >= 0x80 || isalnum(byte))
			folded->bytes[len++] = (char)tolower(byte);
	}
	folded->bytes[len] = '\0';
	folded->text = (struct str){ folded->bytes, len };
}

static char *folded_copy(struct str key)
{
	struct folded folded;

	fold(key, &folded);
	return must_strdup(folded.bytes);
}

static struct str take_part(struct str *path)
{
	const char *dot = memchr(path->data, '.', path->len);
	struct str part = str_between(path->data, dot ? dot : str_end(*path));

	*path = str_after(*path, MIN(part.len + 1, path->len));
	return part;
}

/* With a `parent` of SCREEN_ELSEWHERE, finds that part anywhere. */
static screen_place find_part(const struct redaction *redaction, screen_place parent,
			      struct str key)
{
	struct folded folded;

	fold(key, &folded);
	for (screen_place i = SCREEN_TOP + 1; i < redaction->part_count; i++)
		if ((!parent || redaction->parts[i].parent == parent) &&
		    str_is(folded.text, redaction->parts[i].key))
			return i;
	return SCREEN_ELSEWHERE;
}

static void add_path(struct redaction *redaction, struct str path)
{
	screen_place place = SCREEN_TOP;

	redaction->part_count = MAX(redaction->part_count, SCREEN_TOP + 1);
	while (path.len) {
		struct str key = take_part(&path);
		screen_place next = find_part(redaction, place, key);

		if (!next) {
			next = (screen_place)redaction->part_count++;
			ARRAY_RESERVE(redaction->parts, redaction->part_capacity,
				      redaction->part_count);
			redaction->parts[next] =
				(struct path_part){ .key = folded_copy(key), .parent = place };
		}
		place = next;
	}
	redaction->parts[place].is_secret = true;
}

void redaction_add_key(struct redaction *redaction, const char *key)
{
	if (str_starts_with(str_of(key), "args.") && key[strlen("args.")]) {
		add_path(redaction, str_of(key + strlen("args.")));
		return;
	}
	ARRAY_RESERVE(redaction->keys, redaction->key_capacity, redaction->key_count + 1);
	redaction->keys[redaction->key_count++] = folded_copy(str_of(key));
	/* "user.email" may well be meant as a path. */
	if (strchr(key, '.'))
		add_path(redaction, str_of(key));
}

void redaction_add_pattern(struct redaction *redaction, struct pattern *pattern)
{
	redaction->patterns = must_realloc(redaction->patterns, (redaction->pattern_count + 1) *
									sizeof(struct pattern *));
	redaction->patterns[redaction->pattern_count++] = pattern;
}

bool redaction_is_empty(const struct redaction *redaction)
{
	return !redaction->credentials && !redaction->key_count && !redaction->part_count &&
	       !redaction->pattern_count;
}

void redaction_free(struct redaction *redaction)
{
	for (size_t i = 0; i < redaction->key_count; i++)
		free(redaction->keys[i]);
	for (size_t i = 0; i < redaction->part_count; i++)
		free(redaction->parts[i].key);
	for (size_t i = 0; i < redaction->pattern_count; i++)
		pattern_free(redaction->patterns[i]);
	free(redaction->keys);
	free(redaction->parts);
	free(redaction->patterns);
}

/* `folded` is not empty. Nearly all words are ruled out by their length or last letter. */
ALWAYS_INLINE bool is_among(struct str folded, const struct str *words, size_t count,
			    bool as_ending)
{
	for (const struct str *word = words; word < words + count; word++)
		if ((as_ending ? word->len <= folded.len : word->len == folded.len) &&
		    str_end(*word)[-1] == str_end(folded)[-1] &&
		    str_equal(str_after(folded, folded.len - word->len), *word))
			return true;
	return false;
}

/* In capitals these endings name an environment variable, and no longer mean something else. */
static bool is_secret_variable(struct str key)
{
	return str_ends_with(key, "_TOKEN") || str_ends_with(key, "_PASS") ||
	       str_ends_with(key, "_KEY");
}

static bool is_secret(const struct redaction *redaction, struct str key, bool in_url)
{
	struct folded folded;

	fold(key, &folded);
	if (!folded.text.len)
		return false;
	for (size_t i = 0; i < redaction->key_count; i++)
		if (str_is(folded.text, redaction->keys[i]))
			return true;
	return redaction->credentials &&
	       (is_secret_variable(key) ||
		is_among(folded.text, credential_endings, COUNT_OF(credential_endings), true) ||
		is_among(folded.text, credential_keys, COUNT_OF(credential_keys), false) ||
		(in_url && (str_ends_with(folded.text, "token") ||
			    is_among(folded.text, credential_parameters,
				     COUNT_OF(credential_parameters), false))));
}

/* "http.request.header.authorization" is how flat attributes spell a nested key. */
bool redaction_is_secret_key(const struct redaction *redaction, struct str key)
{
	bool secret = is_secret(redaction, key, false);

	while (!secret && memchr(key.data, '.', key.len)) {
		struct str part = take_part(&key);

		secret = is_secret(redaction, part, false) ||
			 (!memchr(key.data, '.', key.len) && is_secret(redaction, key, false));
	}
	return secret;
}

bool redaction_is_secret_parameter(const struct redaction *redaction, struct str name)
{
	return is_secret(redaction, name, true);
}

screen_place redaction_descend(const struct redaction *redaction, screen_place place,
			       struct str key, bool *plain)
{
	*plain = false;
	if (redaction_is_secret_key(redaction, key))
		return SCREEN_SECRET;

	struct str rest = key;

	*plain = !find_part(redaction, SCREEN_ELSEWHERE, take_part(&rest));
	while (place && key.len) {
		place = find_part(redaction, place, take_part(&key));
		if (place && redaction->parts[place].is_secret)
			return SCREEN_SECRET;
	}
	return *plain ? SCREEN_ELSEWHERE : place;
}
