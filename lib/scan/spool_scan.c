#include "lib/scan/spool_scan.h"

#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* One file of the spool, being read. */
struct spool_file {
	struct spool_source *spool;
	uint64_t number;
	const char *kind;
	struct catalog *own_catalog; /* NULL if it is read into the scan's */
	struct block_file blocks;
	struct scan_pass pass;
};

static int open_in(const struct spool_source *spool, uint64_t number, const char *kind)
{
	return spool->dir ? store_open(spool->dir, number, kind)
			  : spool->open(spool->context, number, kind);
}

static void open_file(struct spool_file *file, struct scan *scan, bool adopts_catalog)
{
	if (!adopts_catalog) {
		file->own_catalog = must_alloc(sizeof(*file->own_catalog));
		catalog_init(file->own_catalog);
	}
	file->pass.scan = scan;
	block_file_adopt(&file->blocks, open_in(file->spool, file->number, file->kind),
			 adopts_catalog ? scan->catalog : file->own_catalog);
}

/* Returns `err`, or else the error of reading. */
static int close_file(struct spool_file *file, bool is_damaged, int err)
{
	struct spool_source *spool = file->spool;
	int read_err = block_file_close(&file->blocks);

	if (is_damaged && !spool->first_damaged)
		spool->first_damaged = file->number;
	if (is_damaged && spool->sets_damaged_aside) {
		char *path = store_path(spool->dir, file->number, file->kind);

		block_file_set_aside(path);
		free(path);
	}
	scan_pass_free(&file->pass);
	if (file->own_catalog)
		catalog_free(file->own_catalog);
	free(file->own_catalog);
	return err ? err : read_err;
}

static int64_t last_arrival_ns(const struct block *block)
{
	struct arrivals arrivals = block_arrivals(block);
	struct str events;
	int64_t last_ns = 0;

	for (int64_t ns; arrivals_take(&arrivals, &events, &ns);)
		last_ns = ns;
	return last_ns;
}

/* Sets `is_over` on reaching the end of the range. */
static int scan_block(struct spool_file *file, const struct block *block,
		      const struct spool_range *range, bool *is_over)
{
	int64_t step_ns = range->steps ? clock_steps_since(range->steps, file->number) : 0;
	struct scan_batch batch = { .catalog = file->blocks.catalog,
				    .block_first_ns = block->arrival_ns + step_ns,
				    .block_last_ns = last_arrival_ns(block) + step_ns };
	struct arrivals arrivals = block_arrivals(block);
	int err = 0;

	while (!err && arrivals_take(&arrivals, &batch.events, &batch.arrival_ns)) {
		batch.arrival_ns += step_ns;
		*is_over = range->until_ns && batch.arrival_ns >= *range->until_ns;
		if (*is_over)
			break;
		if (!range->splits_by_arrival) {
			batch.events = block->events;
			return scan_offer(&file->pass, &batch);
		}
		err = scan_offer(&file->pass, &batch);
	}
	return err;
}

int scan_segments(struct scan *scan, struct spool_source *spool, struct spool_range range)
{
	bool is_over = false;
	int err = 0;

	for (uint64_t number = range.first_segment;
	     number <= range.last_segment && !err && !is_over; number++) {
		struct spool_file file = { .spool = spool,
					   .number = number,
					   .kind = STORE_SEGMENT };
		struct block block;

		open_file(&file, scan, range.adopts_catalog);
		while (!err && !is_over && block_file_next(&file.blocks, &block))
			err = scan_block(&file, &block, &range, &is_over);
		err = close_file(&file, file.blocks.damaged, err);
	}
	return err;
}

int scan_checkpoint(struct scan *scan, struct spool_source *spool, uint64_t number)
{
	struct spool_file file = { .spool = spool, .number = number, .kind = STORE_CHECKPOINT };
	const struct block_file *blocks = &file.blocks;
	struct block block;
	int err = 0;

	open_file(&file, scan, false);
	while (!err && block_file_next(&file.blocks, &block))
		err = scan_offer(&file.pass, &(struct scan_batch){ .catalog = blocks->catalog,
								   .events = block.events,
								   .metadata = block.metadata });

	/* A checkpoint is written whole or not at all, so an empty or padded one is damaged too. */
	bool is_whole = blocks->size && blocks->offset == blocks->size;

	return close_file(&file, !err && !blocks->error && !is_whole, err);
}

int spool_segment_start(struct spool_source *spool, uint64_t segment, int64_t *start_ns)
{
	struct block_file file;
	struct block block;

	*start_ns = 0;
	block_file_adopt(&file, open_in(spool, segment, STORE_SEGMENT), NULL);
	while (!*start_ns && block_file_next(&file, &block))
		*start_ns = block.arrival_ns;
	return block_file_close(&file);
}
