/* lib/read/json_args.h: turns JSON into an event's args, as it is scanned. */
#pragma once

#include "lib/json/scanner.h"
#include "lib/model/batch.h"

/* Takes one value and appends it to the batch's events as args: an object's members as they
 * are, anything else that is not empty under the key "args". */
void json_read_args(struct json_scanner *scanner, struct batch *batch);
/* The same, but appends them to `args`: for a reader of another format, which spells out an object
 * so that secrets are screened in one place. `json` gets padded. */
void json_read_args_from(struct buffer *json, struct batch *batch, struct buffer *args);

/* Headers also come as ["Cookie", "a=1"] and as {"name": "Cookie", "value": "a=1"}. The catalog has
 * a screen. */
bool text_labels_a_secret(struct catalog *catalog, struct str text);

/* The catalog's number for a string that the scanner has taken. */
ALWAYS_INLINE uint32_t json_text_id(struct batch *batch, struct json_string string)
{
	return likely(!string.encoded)
		       ? catalog_add_padded_text(batch->catalog, string.raw)
		       : catalog_add_text(batch->catalog, json_text(string, &batch->scratch));
}

/* Where a value stands for redaction, inside what stands at `place`. `label` is the value before it
 * if that is a string, which may name it: ["Cookie", "x"], or {"name": "Cookie", "value": "x"}. */
ALWAYS_INLINE screen_place place_of_item(struct catalog *catalog, screen_place place,
					 struct str label)
{
	return label.len && catalog->screen && text_labels_a_secret(catalog, label) ? SCREEN_SECRET
										    : place;
}

ALWAYS_INLINE screen_place place_of_member(struct catalog *catalog, screen_place place,
					   struct str label, struct str key, uint32_t key_id)
{
	if (unlikely(str_is(key, "value")) &&
	    place_of_item(catalog, SCREEN_ELSEWHERE, label) == SCREEN_SECRET)
		return SCREEN_SECRET;
	return catalog_screen_key(catalog, place, key_id);
}
