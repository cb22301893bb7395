#include "lib/read/holdback.h"

#include "lib/json/scanner.h"

struct held {
	struct position position;
	size_t len;
};

struct replaying {
	holdback_fn *replay;
	void *context;
};

bool holdback_add(struct holdback *holdback, struct str text, struct position position)
{
	struct held held = { position, text.len };
	struct buffer *recent = &holdback->tape.recent;

	if (!origin_reserve(holdback->origin, sizeof(held) + text.len + 1))
		return false;
	buffer_append(recent, &held, sizeof(held));
	buffer_append_str(recent, text);
	buffer_append(recent, "", 1);

	size_t len = recent->len;

	holdback->tape.scratch_dir = holdback->origin->context->scratch_dir;
	tape_drain(&holdback->tape);
	origin_release(holdback->origin, len - recent->len);
	return true;
}

static void replay_entries(void *context, struct buffer *entries)
{
	const struct replaying *replaying = context;

	memset(buffer_room(entries, JSON_PADDING_BYTES), 0, JSON_PADDING_BYTES);
	for (size_t at = 0; at < entries->len;) {
		struct held held;

		memcpy(&held, entries->data + at, sizeof(held));
		replaying->replay(replaying->context,
				  (struct str){ entries->data + at + sizeof(held), held.len },
				  held.position);
		at += sizeof(held) + held.len + 1;
	}
}

void holdback_release(struct holdback *holdback, holdback_fn *replay, void *context)
{
	origin_release(holdback->origin, holdback->tape.recent.len);
	if (tape_play(&holdback->tape, replay ? replay_entries : NULL,
		      &(struct replaying){ replay, context }) < 0)
		origin_reject(holdback->origin, REASON_NO_MEMORY, (struct position){ 0 },
			      "cannot read back the events that were set aside in a scratch file");
}
