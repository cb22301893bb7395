#include "lib/read/deferred_text.h"

#include "lib/json/scanner.h"

struct entry {
	struct position position;
	size_t len;
};

struct replaying {
	deferred_text_fn *replay;
	void *context;
};

bool deferred_text_add(struct deferred_text *deferred_text, struct str text,
		       struct position position)
{
	struct entry entry = { position, text.len };
	struct buffer *recent = &deferred_text->spill.recent;

	if (!origin_reserve(deferred_text->origin, sizeof(entry) + text.len + 1))
		return false;
	buffer_append(recent, &entry, sizeof(entry));
	buffer_append_str(recent, text);
	buffer_append(recent, "", 1);

	size_t len = recent->len;

	deferred_text->spill.scratch_dir = deferred_text->origin->context->scratch_dir;
	spill_flush_if_full(&deferred_text->spill);
	origin_release(deferred_text->origin, len - recent->len);
	return true;
}

static void replay_entries(void *context, struct buffer *entries)
{
	const struct replaying *replaying = context;

	memset(buffer_room(entries, JSON_PADDING_BYTES), 0, JSON_PADDING_BYTES);
	for (size_t at = 0; at < entries->len;) {
		struct entry entry;

		memcpy(&entry, entries->data + at, sizeof(entry));
		replaying->replay(replaying->context,
				  (struct str){ entries->data + at + sizeof(entry), entry.len },
				  entry.position);
		at += sizeof(entry) + entry.len + 1;
	}
}

void deferred_text_release(struct deferred_text *deferred_text, deferred_text_fn *replay,
			   void *context)
{
	origin_release(deferred_text->origin, deferred_text->spill.recent.len);
	if (spill_replay(&deferred_text->spill, replay ? replay_entries : NULL,
			 &(struct replaying){ replay, context }) < 0)
		origin_reject(deferred_text->origin, REASON_NO_MEMORY, (struct position){ 0 },
			      "cannot read back the events that were set aside in a scratch file");
}
