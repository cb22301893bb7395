#include "daemon/base/ledger.h"

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

static uint32_t row_of(struct ledger *ledger, struct str source)
{
	uint32_t id = interner_find_text(&ledger->sources, source);

	if (id == INTERNER_MISSING)
		id = intern_text(&ledger->sources, ledger->sources.count < LEDGER_MAX_SOURCES
							   ? source
							   : STR(LEDGER_OTHER_SOURCES));
	if (!ledger->rows[id])
		ledger->rows[id] = must_alloc(sizeof(struct counts));
	return id;
}

struct counts *ledger_row(struct ledger *ledger, struct str source)
{
	return ledger->rows[row_of(ledger, source)];
}

bool ledger_has_row(const struct ledger *ledger, struct str source)
{
	return interner_find_text(&ledger->sources, source) != INTERNER_MISSING;
}

static int64_t pending_of(const struct counts *counts)
{
	return (int64_t)(counts->received - counts->written -
			 counts_of_class(counts, CLASS_REJECTED) -
			 counts_of_class(counts, CLASS_FILTERED));
}

void ledger_add_tally(struct ledger *ledger, const struct tally *tally,
		      const struct catalog *catalog)
{
	for (const struct tally_row *row = tally->rows; row && row < tally->rows + tally->count;
	     row++) {
		if (!row->source ||
		    !memcmp(&row->counts, &(struct counts){ 0 }, sizeof(struct counts)))
			continue;

		uint32_t id = row_of(ledger, catalog_text(catalog, row->source));

		counts_add(ledger->rows[id], &row->counts);
		ledger->pending_in_closed[id] += pending_of(&row->counts);
	}
}

void ledger_note_rotation(struct ledger *ledger, uint64_t open_segment)
{
	ledger->open_segment = open_segment;
	for (uint32_t i = 0; i < ledger->sources.count; i++)
		ledger->pending_in_closed[i] = pending_of(ledger->rows[i]);
}

uint64_t ledger_count_lost(struct ledger *ledger)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < ledger->sources.count; i++) {
		uint64_t lost = (uint64_t)MAX(ledger->pending_in_closed[i], 0);

		ledger->rows[i]->reasons[REASON_SEGMENT_LOST] += lost;
		ledger->pending_in_closed[i] = 0;
		total += lost;
	}
	return total;
}

struct counts ledger_total(const struct ledger *ledger)
{
	struct counts total = { 0 };

	for (uint32_t i = 0; i < ledger->sources.count; i++)
		counts_add(&total, ledger->rows[i]);
	return total;
}

void ledger_log_reasons(const struct ledger *ledger)
{
	static const char *const fates[] = { [CLASS_REJECTED] = "rejected",
					     [CLASS_FILTERED] = "left out",
					     [CLASS_ALTERED] = "altered" };
	struct counts total = ledger_total(ledger);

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

void ledger_log_total(const struct ledger *ledger)
{
	struct counts total = ledger_total(ledger);

	log_info("%s event%s received: %s written, %s filtered, %s rejected",
		 format_count(total.received).text, plural_s(total.received),
		 format_count(total.written).text,
		 format_count(counts_of_class(&total, CLASS_FILTERED)).text,
		 format_count(counts_of_class(&total, CLASS_REJECTED)).text);
}

void ledger_free(struct ledger *ledger)
{
	for (uint32_t i = 0; i < ledger->sources.count; i++)
		free(ledger->rows[i]);
	interner_free(&ledger->sources);
}
