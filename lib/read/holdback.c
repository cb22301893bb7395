#include "lib/read/holdback.h"

#include <unistd.h>

#include "lib/base/file.h"
#include "lib/json/scanner.h"

#define SPILL_BYTES MiB

struct held {
	struct position position;
	size_t len;
};

/* The file is a run of pieces, each its length and then whole entries. */
static void spill(struct holdback *holdback)
{
	struct buffer *recent = &holdback->recent;
	uint64_t offset = holdback->file_bytes, len = recent->len;
	int fd = offset ? holdback->fd : file_open_scratch(holdback->origin->context->scratch_dir);

	if (fd < 0)
		return;
	if (file_write_at(fd, &len, sizeof(len), offset) ||
	    file_write_at(fd, recent->data, len, offset + sizeof(len))) {
		if (!offset)
			close(fd);
		return;
	}
	holdback->fd = fd;
	holdback->file_bytes += sizeof(len) + len;
	origin_release(holdback->origin, len);
	recent->len = 0;
}

bool holdback_add(struct holdback *holdback, struct str text, struct position position)
{
	struct held held = { position, text.len };

	if (!origin_reserve(holdback->origin, sizeof(held) + text.len + 1))
		return false;
	buffer_append(&holdback->recent, &held, sizeof(held));
	buffer_append_str(&holdback->recent, text);
	buffer_append(&holdback->recent, "", 1);
	if (holdback->recent.len >= SPILL_BYTES && holdback->origin->context->scratch_dir)
		spill(holdback);
	return true;
}

static void replay_entries(struct buffer *entries, holdback_fn *replay, void *context)
{
	memset(buffer_room(entries, JSON_PADDING_BYTES), 0, JSON_PADDING_BYTES);
	for (size_t at = 0; at < entries->len;) {
		struct held held;

		memcpy(&held, entries->data + at, sizeof(held));
		replay(context, (struct str){ entries->data + at + sizeof(held), held.len },
		       held.position);
		at += sizeof(held) + held.len + 1;
	}
}

static void replay_file(const struct holdback *holdback, holdback_fn *replay, void *context)
{
	struct buffer piece = { 0 };

	for (uint64_t offset = 0, len; offset < holdback->file_bytes; offset += sizeof(len) + len) {
		piece.len = 0;
		if (file_read_at(holdback->fd, &len, sizeof(len), offset) != sizeof(len) ||
		    file_read_at(holdback->fd, buffer_room(&piece, len), len,
				 offset + sizeof(len)) != (ssize_t)len) {
			origin_reject(
				holdback->origin, REASON_NO_MEMORY, (struct position){ 0 },
				"cannot read back the events that were set aside in a scratch file");
			break;
		}
		piece.len = len;
		replay_entries(&piece, replay, context);
	}
	buffer_free(&piece);
}

void holdback_release(struct holdback *holdback, holdback_fn *replay, void *context)
{
	struct holdback held = *holdback;

	*holdback = (struct holdback){ .origin = held.origin };
	origin_release(held.origin, held.recent.len);
	if (replay && held.file_bytes)
		replay_file(&held, replay, context);
	if (replay && held.recent.len)
		replay_entries(&held.recent, replay, context);
	if (held.file_bytes)
		close(held.fd);
	buffer_free(&held.recent);
}
