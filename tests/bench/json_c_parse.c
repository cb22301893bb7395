/* tests/bench/json_c_parse.c: the baseline. Parses each line of a file with json-c, does nothing
 * with the result, and prints the number of lines. */
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>

/* As deep as traced allows; json-c's default is 32. */
#define MAX_NESTING 256

/* Large reads, so that the baseline is not charged for needless system calls. */
static char read_buffer[256 * 1024];

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: json_c_parse FILE\n", stderr);
		return 2;
	}
	FILE *input = fopen(argv[1], "r");
	if (!input) {
		perror(argv[1]);
		return 1;
	}
	setvbuf(input, read_buffer, _IOFBF, sizeof(read_buffer));

	struct json_tokener *tokener = json_tokener_new_ex(MAX_NESTING);
	enum json_tokener_error error = json_tokener_success;
	char *line = NULL;
	size_t capacity = 0, lines = 0;
	ssize_t len;

	while (error == json_tokener_success && (len = getline(&line, &capacity, input)) > 0) {
		json_tokener_reset(tokener);
		json_object_put(json_tokener_parse_ex(tokener, line, (int)len));
		error = json_tokener_get_error(tokener);
		lines++;
	}
	free(line);
	json_tokener_free(tokener);
	fclose(input);

	if (error != json_tokener_success) {
		fprintf(stderr, "%s:%zu: %s\n", argv[1], lines, json_tokener_error_desc(error));
		return 1;
	}
	printf("%zu\n", lines);
	return 0;
}
