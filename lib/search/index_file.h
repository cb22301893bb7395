/* lib/search/index_file.h: the summary of DIR/NAME, stored as DIR/.NAME.index.
 *
 *	header | the summary's head | its body
 *
 * The header says which file it describes. Nothing is synced, since every part has a checksum and
 * a search needs no index. Everything here blocks on the disk, and returns 0 or a negative errno.
 */
#pragma once

#include <sys/stat.h>

#include "lib/search/summary_layout.h"

#define INDEX_VERSION 3
#define INDEX_PREFIX "."
#define INDEX_SUFFIX ".index"
/* One read of this size gets the whole head of a usual index. */
#define INDEX_FIRST_READ_BYTES (8 * KiB)

struct __attribute__((packed, may_alias)) index_header {
	uint64_t checksum; /* of the rest of the header, and the head */
	char magic[8];
	uint32_t version, head_bytes;
	uint64_t index_bytes;
	uint64_t file_bytes;
	int64_t file_modified_ns;
	uint64_t gzip_trailer; /* its CRC and length tell a copy from another file; 0 for none */
};

struct index_file {
	int fd;
	struct stat status;
	struct buffer start; /* the header and the head */
};

/* To be freed. */
char *index_file_path(const char *path);

/* `path` and `status` are of the trace file. -EBADMSG if the index is damaged or of another
 * version, and -ESTALE if it is of another file. Close `index` either way. */
int index_file_open(struct index_file *index, const char *path, const struct stat *status);
struct str index_file_head(const struct index_file *index);
/* Appends bytes of the body to `out`, unchecked. */
int index_file_read(const struct index_file *index, struct summary_block block, struct buffer *out);
/* May be called again. */
void index_file_close(struct index_file *index);

/* Writes or replaces the index, with the mode and owner of the file. `status` is from before the
 * file was read. It uses up the body. */
int index_file_write(struct summary_bytes *bytes, const char *path, const struct stat *status);
