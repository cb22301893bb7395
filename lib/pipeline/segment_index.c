#include "lib/pipeline/segment_index.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/atomic_file.h"
#include "lib/base/units.h"
#include "lib/pipeline/trace_finder.h"
#include "lib/scan/spool_scan.h"
#include "lib/scan/trace_index.h"
#include "lib/spool/store.h"

/* Raise it when the positions, the sections or the traces of an event change. */
#define VERSION 2

#define SECTION_SUMMARY "segment"
#define SECTION_EXTENTS "extents"
#define SECTION_CATALOG "catalog"

/* A position is the number of an extent, followed by an enum trace_place in these bits. */
#define PLACE_BITS 2

/* An index is stale if this has changed. */
struct stamp {
	uint64_t version;
	int64_t segment_bytes, modified_ns, checkpoint_bytes;
};

struct summary {
	struct stamp stamp;
	uint64_t end;
	uint64_t doubts; /* enum trace_doubt */
};

struct searching {
	struct trace_search search;
	struct segment_lookup *lookup;
	unsigned places; /* a bit for each enum trace_place that was found */
};

struct building {
	struct trace_finder finder;
	struct trace_index index;
	struct searching *searching;
	struct catalog *catalog;
	uint32_t extent;
	bool names_extents, has_stored_spans;
};

static void note_found(struct trace_search *search, uint64_t key, uint32_t position)
{
	struct searching *searching = CONTAINER_OF(search, struct searching, search);
	unsigned place = position & ((1 << PLACE_BITS) - 1);

	(void)key;
	searching->places |= 1u << place;
	if (place != TRACE_AFTER_SORTING)
		extents_choose(&searching->lookup->extents, position >> PLACE_BITS);
}

static void conclude(const struct searching *searching, const struct summary *summary)
{
	searching->lookup->end = summary->end;
	searching->lookup->needs_sorting =
		searching->places & 1 << TRACE_AFTER_SORTING ||
		summary->doubts & TRACE_DOUBT_HOSTS ||
		(searching->places & 1 << TRACE_IN_LANE && summary->doubts & TRACE_DOUBT_LANES);
}

/* A block has a catalog's entries only if it has events, so it gets this in their place. */
#define NO_EVENTS STR("-")

static void add_catalog(struct trace_index *index, const struct catalog *catalog)
{
	struct buffer head = { 0 };

	block_make_head(&head, &(struct block_chain){ 0 }, catalog,
			(struct block){ .events = NO_EVENTS });
	trace_index_add_section(index, SECTION_CATALOG,
				str_after(buffer_str(&head), sizeof(struct block_header)));
	buffer_free(&head);
}

static int read_catalog(const struct trace_index *index, struct catalog *catalog)
{
	struct buffer entries = { 0 };
	int err = trace_index_read_section(index, SECTION_CATALOG, &entries);

	if (!err)
		err = block_define(
			&(struct block){ .entries = buffer_str(&entries), .events = NO_EVENTS },
			catalog);
	buffer_free(&entries);
	return err;
}

static int read_summary(const struct trace_index *index, struct summary *summary)
{
	struct buffer bytes = { 0 };
	int err = trace_index_read_section(index, SECTION_SUMMARY, &bytes);

	if (!err && (bytes.len != sizeof(*summary) ||
		     memcmp(bytes.data, &summary->stamp, sizeof(summary->stamp)) != 0))
		err = -ESTALE;
	if (!err)
		memcpy(summary, bytes.data, sizeof(*summary));
	buffer_free(&bytes);
	return err;
}

static int search_file(struct searching *searching, struct summary summary)
{
	struct segment_lookup *lookup = searching->lookup;
	struct trace_index index;
	int fd = store_open(lookup->state_dir, lookup->segment, STORE_INDEX);
	int err = trace_index_open(&index, fd);

	if (!err)
		err = read_summary(&index, &summary);
	if (!err)
		err = trace_index_read_section(&index, SECTION_EXTENTS, &lookup->extents.starts);
	if (!err)
		err = trace_index_search(&index, &searching->search);
	conclude(searching, &summary);
	if (!err && !lookup->needs_sorting && extents_any_chosen(&lookup->extents))
		err = read_catalog(&index, &lookup->catalog);
	trace_index_free(&index);
	if (fd >= 0)
		close(fd);
	return err;
}

/* Entries are searched as they are made, so the answer does not depend on writing them. */
static void add_entry(struct trace_finder *finder, uint64_t key, enum trace_place place)
{
	struct building *building = CONTAINER_OF(finder, struct building, finder);
	struct trace_search *search = &building->searching->search;
	uint32_t position =
		place == TRACE_AFTER_SORTING ? place : building->extent << PLACE_BITS | place;

	if (!trace_index_add(&building->index, key, position))
		return;
	building->names_extents |= place != TRACE_AFTER_SORTING;
	building->has_stored_spans |= place == TRACE_AS_STORED;
	if (search->key_count && trace_search_wants(search, key))
		note_found(search, key, position);
}

static int read_checkpoint(const struct segment_lookup *lookup, struct trace_finder *finder)
{
	uint64_t number = store_checkpoint_for(lookup->state_dir, lookup->segment);

	return number ? scan_checkpoint(&finder->of_checkpoint,
					&(struct spool_source){ .dir = lookup->state_dir }, number)
		      : 0;
}

static int read_segment(struct segment_lookup *lookup, struct building *building)
{
	struct block_file *file = &lookup->file;
	struct block block;

	file->catalog = building->catalog;
	for (uint64_t offset = 0; block_file_next(file, &block); offset = file->offset) {
		building->extent = extents_add_block(&lookup->extents, offset);
		trace_finder_add(&building->finder, block.events);
	}
	file->catalog = NULL;
	return file->error;
}

static int build(struct building *building, struct summary summary)
{
	struct searching *searching = building->searching;
	struct segment_lookup *lookup = searching->lookup;
	char *path = store_path(lookup->state_dir, lookup->segment, STORE_INDEX);
	struct atomic_file file;
	int open_err = atomic_file_open(&file, path, 0600);

	building->index.fd = open_err ? open_err : file.fd;
	trace_finder_init(&building->finder, building->catalog, add_entry);

	int err = read_checkpoint(lookup, &building->finder);

	if (!err)
		err = read_segment(lookup, building);
	summary.end = lookup->file.offset;
	summary.doubts = trace_finder_doubts(&building->finder);
	conclude(searching, &summary);
	if (building->names_extents)
		add_catalog(&building->index, building->catalog);
	trace_index_add_section(&building->index, SECTION_SUMMARY, STR_OF_VALUE(summary));
	trace_index_add_section(&building->index, SECTION_EXTENTS,
				buffer_str(&lookup->extents.starts));
	/* It is not synced: what a power cut leaves of it fails its checksums. */
	if (!err && !trace_index_finish(&building->index))
		atomic_file_commit(&file, false);
	atomic_file_discard(&file);
	trace_index_free(&building->index);
	trace_finder_free(&building->finder);
	free(path);
	return err;
}

static struct stamp stamp_of(const struct segment_lookup *lookup)
{
	struct stat status = store_status(lookup->state_dir, lookup->segment, STORE_SEGMENT);

	return (struct stamp){
		VERSION, (int64_t)lookup->file.size,
		status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec,
		store_status(lookup->state_dir, lookup->segment, STORE_CHECKPOINT).st_size
	};
}

int segment_index_look_up(struct segment_lookup *lookup)
{
	struct searching searching = {
		{ .keys = lookup->keys, .key_count = lookup->key_count, .found = note_found },
		lookup,
		0
	};

	catalog_init(&lookup->catalog);
	block_file_adopt(&lookup->file,
			 store_open(lookup->state_dir, lookup->segment, STORE_SEGMENT), NULL);
	if (lookup->file.error || !lookup->key_count)
		return lookup->file.error;

	struct summary summary = { .stamp = stamp_of(lookup) };

	if (!search_file(&searching, summary))
		return 0;
	searching.places = 0;
	extents_free(&lookup->extents);
	catalog_reset(&lookup->catalog);
	return build(&(struct building){ .searching = &searching, .catalog = &lookup->catalog },
		     summary);
}

int segment_index_build(const char *state_dir, uint64_t segment, struct catalog *catalog,
			struct segment_outline *outline)
{
	struct segment_lookup lookup = { .state_dir = state_dir, .segment = segment };
	struct building building = { .searching = &(struct searching){ .lookup = &lookup },
				     .catalog = catalog };

	block_file_adopt(&lookup.file, store_open(state_dir, segment, STORE_SEGMENT), NULL);

	int err = lookup.file.error
			  ? lookup.file.error
			  : build(&building, (struct summary){ .stamp = stamp_of(&lookup) });

	*outline = (struct segment_outline){ lookup.end, building.has_stored_spans };
	block_file_close(&lookup.file);
	extents_free(&lookup.extents);
	return err;
}

void segment_lookup_free(struct segment_lookup *lookup)
{
	block_file_close(&lookup->file);
	extents_free(&lookup->extents);
	catalog_free(&lookup->catalog);
}
