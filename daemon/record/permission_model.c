#include "daemon/record/permission_model.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define SEPARATORS " \t\n\"'=;\\"
#define MAX_SCRIPT_BYTES (64 * KiB)
/* As in `./run.sh` and `sh run.sh`. */
#define SCRIPT_WORDS 2

static bool has_flag(const char *text)
{
	for (struct str word; text && *text; text = str_end(word)) {
		text += strspn(text, SEPARATORS);
		word = (struct str){ text, strcspn(text, SEPARATORS) };
		if (str_equal(word, str_of("--permission")) ||
		    str_equal(word, str_of("--experimental-permission")))
			return true;
	}
	return false;
}

/* All of a shell script counts, and the #! line of any other. */
static bool script_has_flag(const char *path)
{
	struct stat status;
	int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode)
			 ? open(path, O_RDONLY | O_CLOEXEC)
			 : -1;

	if (fd < 0)
		return false;

	char *text = must_alloc(MAX_SCRIPT_BYTES + 1);

	file_read_at(fd, text, MAX_SCRIPT_BYTES, 0);
	close(fd);

	size_t first_len = str_starts_with(str_of(text), "#!") ? strcspn(text, "\n") : 0;

	if (!str_ends_with(str_of(path), ".sh") && !memmem(text, first_len, "sh", strlen("sh")))
		text[first_len] = '\0';

	bool found = has_flag(text);

	free(text);
	return found;
}

bool permission_model_is_named(char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (has_flag(words[i]) || (i < SCRIPT_WORDS && script_has_flag(words[i])))
			return true;
	return has_flag(getenv("NODE_OPTIONS"));
}
