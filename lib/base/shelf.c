#include "lib/base/shelf.h"

#include "lib/base/alloc.h"

static void start_run(struct shelf *shelf, uint64_t key)
{
	size_t last = map_get(&shelf->last_run, key);

	ARRAY_RESERVE(shelf->runs, shelf->run_capacity, shelf->run_count + 1);
	shelf->runs[shelf->run_count++] =
		(struct shelf_run){ .key = key, .offset = tape_place(&shelf->tape) };
	if (last)
		shelf->runs[last - 1].next = shelf->run_count;
	else
		map_set(&shelf->first_run, key, shelf->run_count);
	map_set(&shelf->last_run, key, shelf->run_count);
}

void shelf_put(struct shelf *shelf, uint64_t key, struct str item)
{
	if (shelf->tape.error)
		return;
	if (!shelf->tape.recent.len || shelf->runs[shelf->run_count - 1].key != key)
		start_run(shelf, key);
	shelf->runs[shelf->run_count - 1].len += item.len;
	buffer_append_str(&shelf->tape.recent, item);
	tape_drain(&shelf->tape);
}

void shelf_play(struct shelf *shelf, uint64_t key, tape_reader *reader, void *context)
{
	struct buffer items = { 0 };

	for (size_t next = map_get(&shelf->first_run, key); next && !shelf->error;
	     next = shelf->runs[next - 1].next) {
		const struct shelf_run *run = &shelf->runs[next - 1];

		items.len = 0;
		if (!(shelf->error = tape_copy(&shelf->tape, run->offset, run->len, &items)))
			reader(context, &items);
	}
	buffer_free(&items);
}

int shelf_free(struct shelf *shelf)
{
	int err = tape_play(&shelf->tape, NULL, NULL);

	free(shelf->runs);
	map_free(&shelf->first_run);
	map_free(&shelf->last_run);
	return shelf->error ? shelf->error : err;
}
