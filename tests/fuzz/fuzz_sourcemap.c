/* A script and its source map. The input is the script, a NUL and the map; with no NUL it is a
 * script alone, whose map may be inline. Each parenthesis of the script is looked up. */
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/sourcemap/map_reader.h"
#include "lib/sourcemap/script.h"
#include "lib/sourcemap/url.h"
#include "tests/fuzz/support/fuzz.h"

#define MAX_LOOKUPS 64

static char *find_source(struct map_reader *reader, struct str source, struct file_range *text)
{
	char *relative = url_project_path(source);

	return relative ? relative : url_resolve(STR("/srv/dist/app.js.map"), source);
}

static struct lookups list_lookups(struct file_range script, struct lookup *items)
{
	static char name[] = "f", no_name[] = "";
	struct byte_stream stream = { .range = script };
	struct lookups lookups = { items, 1 };

	*items = (struct lookup){ .name = no_name };
	for (struct text_cursor cursor = text_cursor_open(&stream, false);
	     cursor.byte != BYTE_STREAM_END && lookups.count < MAX_LOOKUPS;
	     text_cursor_advance(&cursor))
		if (cursor.byte == '(')
			items[lookups.count++] = (struct lookup){ cursor.position, name };
	byte_stream_free(&stream);
	return lookups;
}

static void look_up(struct map_reader reader, struct lookups lookups)
{
	const char *problem = map_reader_run(&reader, lookups);

	EACH_LOOKUP(lookup, lookups)
	{
		REQUIRE(!lookup->file || (!problem && lookup->line));
		REQUIRE(!lookup->original_name || utf8_is_valid(str_of(lookup->original_name)));
	}
	lookups_clear(lookups);
}

void fuzz(struct str input)
{
	int fd = memory_file(input).fd;
	struct str map = input, script = str_take_until(&map, '\0');
	struct map_reader reader = { .map = { fd, input.len - map.len, input.len },
				     .script = { fd, 0, script.len },
				     .script_name = STR("app.js"),
				     .find_source = find_source };
	struct script_comments comments = { 0 };
	struct lookup items[MAX_LOOKUPS];
	struct lookups lookups = list_lookups(reader.script, items);

	script_read_comments(reader.script, &comments);
	free(url_resolve(STR("https://shop.example/app.js"), buffer_str(&comments.url)));
	reader.debug_id = buffer_str(&comments.debug_id);
	if (comments.inline_map.end)
		reader.map = comments.inline_map;
	look_up(reader, lookups);
	/* Without the script, fewer checks stand between the input and the rest of the code. */
	reader.script = (struct file_range){ .fd = -1 };
	look_up(reader, lookups);
	script_comments_free(&comments);
}
