#include "daemon/base/totals.h"

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

static uint32_t row_of(struct totals *totals, struct str source)
{
	uint32_t id = interner_find_text(&totals->sources, source);

	if (id == INTERNER_MISSING)
		id = intern_text(&totals->sources, totals->sources.count < TOTALS_MAX_SOURCES
							   ? source
							   : STR(TOTALS_OTHER_SOURCES));
	if (!totals->rows[id])
		totals->rows[id] = must_alloc(sizeof(struct counts));
	return id;
}

struct counts *totals_row(struct totals *totals, struct str source)
{
	return totals->rows[row_of(totals, source)];
}

bool totals_has_row(const struct totals *totals, struct str source)
{
	return interner_find_text(&totals->sources, source) != INTERNER_MISSING;
}

static int64_t pending_of(const struct counts *counts)
{
	return (int64_t)(counts->received - counts->written -
			 counts_of_class(counts, CLASS_REJECTED) -
			 counts_of_class(counts, CLASS_FILTERED));
}

void named_counts_add(struct named_counts *named, const struct source_counts *counts,
		      const struct catalog *catalog)
{
	for (size_t i = 0; i < counts->count; i++) {
		const struct counts_row *row = &counts->rows[i];

		if (!row->source ||
		    !memcmp(&row->counts, &(struct counts){ 0 }, sizeof(struct counts)))
			continue;
		ARRAY_RESERVE(named->rows, named->capacity, named->count + 1);
		named->rows[named->count++] = (struct named_row){
			must_format("%.*s", STR_ARG(catalog_text(catalog, row->source))),
			row->counts
		};
	}
}

void named_counts_free(struct named_counts *named)
{
	while (named->count)
		free(named->rows[--named->count].name);
	free(named->rows);
}

void totals_add_named_counts(struct totals *totals, const struct named_counts *named)
{
	for (size_t i = 0; i < named->count; i++) {
		uint32_t id = row_of(totals, str_of(named->rows[i].name));

		counts_add(totals->rows[id], &named->rows[i].counts);
		totals->pending_in_closed[id] += pending_of(&named->rows[i].counts);
	}
}

void totals_add_source_counts(struct totals *totals, const struct source_counts *source_counts,
			      const struct catalog *catalog)
{
	struct named_counts named = { 0 };

	named_counts_add(&named, source_counts, catalog);
	totals_add_named_counts(totals, &named);
	named_counts_free(&named);
}

void totals_note_rotation(struct totals *totals, uint64_t open_segment)
{
	totals->open_segment = open_segment;
	for (uint32_t i = 0; i < totals->sources.count; i++)
		totals->pending_in_closed[i] = pending_of(totals->rows[i]);
}

uint64_t totals_count_lost(struct totals *totals)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < totals->sources.count; i++) {
		uint64_t lost = (uint64_t)MAX(totals->pending_in_closed[i], 0);

		totals->rows[i]->reasons[REASON_SEGMENT_LOST] += lost;
		totals->pending_in_closed[i] = 0;
		total += lost;
	}
	return total;
}

struct counts totals_sum(const struct totals *totals)
{
	struct counts total = { 0 };

	for (uint32_t i = 0; i < totals->sources.count; i++)
		counts_add(&total, totals->rows[i]);
	return total;
}

void totals_log_reasons(const struct totals *totals)
{
	static const char *const fates[] = { [CLASS_REJECTED] = "rejected",
					     [CLASS_FILTERED] = "left out",
					     [CLASS_ALTERED] = "altered" };
	struct counts total = totals_sum(totals);

	for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
		const struct reason_info *info = reason_info(reason);
		uint64_t count = total.reasons[reason];

		if (count && info->class == CLASS_NOTED)
			log_info("%s: %s", info->text, format_count(count).text);
		else if (count && reason != REASON_RULE)
			log_warning("%s event%s %s: %s", format_count(count).text, plural_s(count),
				    fates[info->class], info->text);
	}
}

void totals_log_sum(const struct totals *totals)
{
	struct counts total = totals_sum(totals);

	log_info("%s event%s received: %s written, %s filtered, %s rejected",
		 format_count(total.received).text, plural_s(total.received),
		 format_count(total.written).text,
		 format_count(counts_of_class(&total, CLASS_FILTERED)).text,
		 format_count(counts_of_class(&total, CLASS_REJECTED)).text);
}

void totals_free(struct totals *totals)
{
	for (uint32_t i = 0; i < totals->sources.count; i++)
		free(totals->rows[i]);
	interner_free(&totals->sources);
}
