/* daemon/queue/queue_file.h: the messages of one segment for one output, on disk.
 *
 *	mark | messages | progress | messages | progress | ... | messages | end
 *
 * The mark says how far the file has been sent, and is overwritten in place. The records after it
 * are spool blocks, and are only appended. A progress or end record commits the messages before it.
 * Everything here blocks on the disk, and fails with a negative errno. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define QUEUE_MARK_BYTES 16
/* The mark of a file that has ended and is all sent. It is then cut down to its mark. */
#define QUEUE_ALL_SENT UINT64_MAX

enum record_type {
	RECORD_MESSAGE = 1,  /* an OTLP request or a batch, as it is sent */
	RECORD_PROGRESS = 2, /* from live_advance() */
	RECORD_END = 3,      /* the segment has been through its pass */
};

struct record {
	struct record_head {
		uint32_t type, event_count, unpacked_bytes;
	} head;
	int64_t queued_ns;
	struct str body;
	uint64_t
		stored_bytes; /* set by reading; 0 if it cannot be told where the next one starts */
};

/* Returns the bytes written. `scratch` is overwritten. */
int64_t record_write(int fd, uint64_t offset, const struct record *record, struct buffer *scratch);
/* The record must end by `end`. With a NULL `content`, the body is neither read nor checked.
 * -EBADMSG if the record is damaged or cut short. */
int record_read(int fd, uint64_t offset, uint64_t end, struct record *record,
		struct buffer *content);

/* A mark that is missing or damaged says that nothing has been sent. */
uint64_t queue_file_read_mark(int fd);
int queue_file_write_mark(int fd, uint64_t sent_offset);
