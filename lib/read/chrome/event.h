/* lib/read/chrome/event.h: interprets the fields of a Chrome trace event. */
#pragma once

#include "lib/read/chrome/tables.h"

/* Completes the event that chrome_scan_fields() began in the event buffer, or removes it.
 * `is_sample` marks an item of a document's "samples", whatever its fields. The event is counted
 * only if the outcome is CHROME_DONE. */
struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample);
