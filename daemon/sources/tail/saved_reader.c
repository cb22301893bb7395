#include "daemon/sources/tail/saved_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* Identifies the content that the state was built from. */
struct saved_key {
	uint64_t offset, head_hash;
};

static char *path_of(const char *state_dir, const struct tail_offset *resume_at)
{
	return must_format("%s/%016" PRIx64 ".code", state_dir,
			   tail_offset_key(resume_at->device, resume_at->inode));
}

uint64_t saved_reader_load(const char *state_dir, const struct tail_offset *resume_at,
			   struct buffer *reader_state)
{
	char *path = path_of(state_dir, resume_at);
	struct saved_key stored = { 0 };
	struct block_file file;
	struct block block;
	struct str key, value;

	block_file_open(&file, path, NULL);
	if (block_file_next(&file, &block) && metadata_take(&block.metadata, &key, &value) &&
	    key.len == sizeof(stored))
		memcpy(&stored, key.data, sizeof(stored));
	if (stored.head_hash != resume_at->head_hash || stored.offset > resume_at->offset)
		stored.offset = 0;
	if (stored.offset)
		buffer_append_str(reader_state, value);
	if (block_file_set_aside_unless_whole(&file, path)) {
		log_error("%s is damaged and set aside; older code of its log will be (unknown)",
			  path);
		unlink(path);
	}
	block_file_close(&file);
	free(path);
	return stored.offset;
}

void saved_reader_share(const char *state_dir, const struct tail_offset *from,
			const struct tail_offset *to)
{
	char *from_path = path_of(state_dir, from), *to_path = path_of(state_dir, to);

	if (strcmp(from_path, to_path) != 0) {
		unlink(to_path);
		if (link(from_path, to_path) < 0 && errno != ENOENT)
			rename(from_path, to_path);
	}
	free(from_path);
	free(to_path);
}

void saved_reader_remove(const char *state_dir, const struct tail_offset *resume_at)
{
	char *path = path_of(state_dir, resume_at);

	unlink(path);
	free(path);
}

int saved_reader_store(const char *state_dir, const struct tail_offset *resume_at,
		       struct buffer *reader_state)
{
	struct saved_key key = { resume_at->offset, resume_at->head_hash };
	char *path = path_of(state_dir, resume_at);
	struct buffer metadata = { 0 };

	metadata_append(&metadata, STR_OF_VALUE(key), buffer_str(reader_state));
	buffer_free(reader_state);

	int err = store_save_metadata(path, buffer_str(&metadata));

	buffer_free(&metadata);
	free(path);
	return err;
}
