#include "daemon/sources/tail/turns.h"

#include "daemon/sources/tail/rotation.h"

/* After this many chunks the inotify events are read, because they cannot wait long. */
#define CHUNKS_PER_ROUND 8
/* After this much, a file that never reaches its end gives its reader to a file that waits. */
#define MAX_TURN_BYTES (16 * MiB)
/* With more files than this, a dormant owned log is deleted whatever its format. */
#define CROWDED_FILES 1024

void turns_poll(struct file_table *table)
{
	EACH_IN_LIST(file, &table->files[FILE_POLLED], struct tailed_file, link)
		file_table_move(table, file, FILE_READY);
}

static enum file_state state_after_reading(const struct file_table *table,
					   const struct tailed_file *file)
{
	if (file->turn_bytes < MAX_TURN_BYTES || table->counts[FILE_POLLED])
		return FILE_READY;
	if (table->counts[FILE_QUEUED_OPEN])
		return quota_room(&table->awake_share) ? FILE_READY : FILE_QUEUED_OPEN;
	return table->counts[FILE_QUEUED] && file->matched ? FILE_QUEUED : FILE_READY;
}

/* Returns whether it read anything. */
static bool take_turn(struct file_table *table, struct tailed_file *file)
{
	enum tail_progress progress = TAIL_WAITING;
	struct stat status;

	if (fstat(file->fd, &status) < 0) {
		progress = TAIL_DELETED;
	} else if (!tailed_file_has_changed(file, &status) ||
		   rotation_follow(table, file, &status)) {
		progress = tailed_file_read(file, &status, file_table_count(table) > CROWDED_FILES);
	} else if (table->counts[FILE_QUEUED] && status.st_nlink) {
		/* The file that it waits for may need its descriptor. */
		file_table_move(table, file, FILE_QUEUED);
		return false;
	}
	switch (progress) {
	case TAIL_READ:
		file->matched &= status.st_nlink > 0;
		file_table_move(table, file, state_after_reading(table, file));
		return true;
	case TAIL_DELETED:
		rotation_pass_to_replacement(table, file);
		tailed_file_finish(file);
		file_table_forget(table, file);
		return true;
	case TAIL_DORMANT:
		file->is_dormant = true;
		file_table_move(table, file, file->matched ? FILE_IDLE_OPEN : FILE_IDLE);
		return false;
	default:
		file_table_move(table, file, FILE_POLLED);
		return false;
	}
}

bool turns_take(struct file_table *table)
{
	unsigned chunks = 0;

	file_table_admit(table);
	for (unsigned turns = 0; table->counts[FILE_READY] && chunks < CHUNKS_PER_ROUND &&
				 turns < 2 * TAIL_MAX_AWAKE && !table->context->is_intake_full;
	     turns++)
		chunks += take_turn(table, file_table_first(table, FILE_READY));
	return chunks;
}
