#include "daemon/sources/tail/pending_senders.h"

#include "lib/base/alloc.h"

static void remove_at(struct pending_senders *pending, size_t index)
{
	memmove(pending->items + index, pending->items + index + 1,
		(--pending->count - index) * sizeof(*pending->items));
}

static size_t oldest_of_user_or_all(const struct pending_senders *pending, uid_t user)
{
	for (size_t i = 0; i < pending->count; i++)
		if (pending->items[i].user == user)
			return i;
	return 0;
}

void pending_senders_add(struct pending_senders *pending, uint64_t inode, uid_t user,
			 const char *sender, uint64_t now_ms)
{
	struct pending_sender added = { .inode = inode, .added_ms = now_ms, .user = user };

	if (strlen(sender) >= sizeof(added.sender))
		return;
	pending_senders_take(pending, inode, user, now_ms, added.sender);
	memcpy(added.sender, sender, strlen(sender) + 1);
	if (pending->count == PENDING_SENDERS_MAX)
		remove_at(pending, oldest_of_user_or_all(pending, user));
	ARRAY_RESERVE(pending->items, pending->capacity, pending->count + 1);
	pending->items[pending->count++] = added;
}

bool pending_senders_take(struct pending_senders *pending, uint64_t inode, uid_t owner,
			  uint64_t now_ms, char sender[PROCESS_SENDER_BYTES])
{
	while (pending->count && now_ms - pending->items[0].added_ms > PENDING_SENDER_MS)
		remove_at(pending, 0);
	for (size_t i = 0; i < pending->count; i++) {
		if (pending->items[i].inode == inode && pending->items[i].user == owner) {
			memcpy(sender, pending->items[i].sender, PROCESS_SENDER_BYTES);
			remove_at(pending, i);
			return true;
		}
	}
	return false;
}

void pending_senders_free(struct pending_senders *pending)
{
	free(pending->items);
	*pending = (struct pending_senders){ 0 };
}
