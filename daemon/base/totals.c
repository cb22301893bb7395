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

void totals_add_source_counts(struct totals *totals, const struct source_counts *source_counts,
			      const struct catalog *catalog)
{
	for (const struct counts_row *row = source_counts->rows;
	     row && row < source_counts->rows + source_counts->count; row++) {
		if (!row->source ||
		    !memcmp(&row->counts, &(struct counts){ 0 }, sizeof(struct counts)))
			continue;

		uint32_t id = row_of(totals, catalog_text(catalog, row->source));

		counts_add(totals->rows[id], &row->counts);
		totals->pending_in_closed[id] += pending_of(&row->counts);
	}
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
