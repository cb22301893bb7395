#include "lib/scan/scan.h"

static int put_copies(struct scan_pass *pass, struct scan_batch *batch)
{
	batch->events = buffer_str(&pass->copies);

	int err = pass->scan->put(pass->scan, batch);

	batch->metadata = STR("");
	buffer_reset(&pass->copies, 4 * EVENT_BUFFER_FULL_BYTES);
	return err;
}

int scan_offer(struct scan_pass *pass, const struct scan_batch *stored)
{
	struct scan *scan = pass->scan;
	struct scan_batch batch = *stored;
	bool is_translated = stored->catalog != scan->catalog;
	int err = scan->begin_batch ? scan->begin_batch(scan, stored) : 0;

	if (err)
		return err;
	if (!is_translated && !scan->wants)
		return scan->put(scan, stored);
	pass->translator.from = stored->catalog;
	batch.catalog = pass->translator.to = scan->catalog;
	EACH_EVENT(event, stored->events) {
		if (scan->wants && !scan->wants(scan, stored, event))
			continue;
		if (pass->copies.len >= EVENT_BUFFER_FULL_BYTES && (err = put_copies(pass, &batch)))
			return err;
		if (is_translated)
			translate_event(&pass->translator, event, &pass->copies);
		else
			buffer_append(&pass->copies, event, event->size);
	}
	return put_copies(pass, &batch);
}

void scan_pass_free(struct scan_pass *pass)
{
	translator_free(&pass->translator);
	buffer_free(&pass->copies);
}
