#include "lib/pipeline/recent_spans.h"

#include <errno.h>

#include "lib/pipeline/span_files.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* About 30,000 spans. */
#define GENERATION_BYTES (256 * KiB)

static void load(struct span_history *history, struct traces *traces)
{
	const struct recent_spans *spans = CONTAINER_OF(history, struct recent_spans, history);

	for (size_t i = 0; i < COUNT_OF(spans->generations); i++)
		span_files_add_earlier(traces, buffer_str(&spans->generations[i]));
}

static void save(struct span_history *history, struct trace_id id, struct str fingerprints)
{
	struct buffer *both = CONTAINER_OF(history, struct recent_spans, history)->generations;

	if (both[0].len + fingerprints.len > GENERATION_BYTES) {
		struct buffer older = both[1];

		both[1] = both[0];
		both[0] = older;
		both[0].len = 0;
	}
	metadata_append(&both[0], STR_OF_VALUE(id), fingerprints);
}

/* A sender's retry may come just after a rotation or a restart. */
void recent_spans_init(struct recent_spans *spans, const char *state_dir, uint64_t segment)
{
	struct store_listing listing;
	struct block_file file;
	struct block block;
	struct trace_id id;

	*spans = (struct recent_spans){ .history = { load, save } };
	store_list_recent(state_dir, STORE_SPANS, segment, segment, &listing);
	block_file_adopt(&file,
			 listing.count ? store_open(state_dir, listing.numbers[listing.count - 1],
						    STORE_SPANS)
				       : -ENOENT,
			 NULL);
	while (block_file_next(&file, &block))
		for (struct str fingerprints; span_files_take(&block.metadata, &id, &fingerprints);)
			save(&spans->history, id, fingerprints);
	block_file_close(&file);
	free(listing.numbers);
}

void recent_spans_free(struct recent_spans *spans)
{
	for (size_t i = 0; i < COUNT_OF(spans->generations); i++)
		buffer_free(&spans->generations[i]);
}
