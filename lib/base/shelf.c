#include "lib/base/shelf.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

static void spill(struct shelf *shelf)
{
	if (!shelf->file_bytes)
		shelf->fd = file_open_scratch(shelf->scratch_dir);
	if (!shelf->error)
		shelf->error = shelf->fd < 0 ? shelf->fd
					     : file_write(shelf->fd, shelf->recent.data,
							  shelf->recent.len);
	shelf->file_bytes += shelf->recent.len;
	buffer_reset(&shelf->recent, 2 * TAPE_MEMORY_BYTES);
}

static void start_run(struct shelf *shelf, uint64_t key)
{
	size_t last = map_get(&shelf->last_run, key);

	ARRAY_RESERVE(shelf->runs, shelf->run_capacity, shelf->run_count + 1);
	shelf->runs[shelf->run_count++] =
		(struct shelf_run){ .key = key, .offset = shelf->file_bytes + shelf->recent.len };
	if (last)
		shelf->runs[last - 1].next = shelf->run_count;
	else
		map_set(&shelf->first_run, key, shelf->run_count);
	map_set(&shelf->last_run, key, shelf->run_count);
}

/* A run is never partly in the file. */
void shelf_put(struct shelf *shelf, uint64_t key, struct str item)
{
	if (!shelf->recent.len || shelf->runs[shelf->run_count - 1].key != key)
		start_run(shelf, key);
	shelf->runs[shelf->run_count - 1].len += item.len;
	buffer_append_str(&shelf->recent, item);
	if (shelf->recent.len >= TAPE_MEMORY_BYTES && shelf->scratch_dir)
		spill(shelf);
}

void shelf_play(struct shelf *shelf, uint64_t key, tape_reader *reader, void *context)
{
	struct buffer items = { 0 };

	for (size_t next = map_get(&shelf->first_run, key); next && !shelf->error;
	     next = shelf->runs[next - 1].next) {
		const struct shelf_run *run = &shelf->runs[next - 1];
		ssize_t len = (ssize_t)run->len;

		items.len = 0;
		if (run->offset >= shelf->file_bytes)
			buffer_append(&items,
				      shelf->recent.data + (run->offset - shelf->file_bytes),
				      run->len);
		else
			len = file_read_at(shelf->fd, buffer_room(&items, run->len), run->len,
					   run->offset);
		items.len = run->len;
		if (len == (ssize_t)run->len)
			reader(context, &items);
		else
			shelf->error = len < 0 ? (int)len : -EIO;
	}
	buffer_free(&items);
}

int shelf_free(struct shelf *shelf)
{
	if (shelf->file_bytes && shelf->fd >= 0)
		close(shelf->fd);
	buffer_free(&shelf->recent);
	free(shelf->runs);
	map_free(&shelf->first_run);
	map_free(&shelf->last_run);
	return shelf->error;
}
