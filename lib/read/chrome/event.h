/* lib/read/chrome/event.h: gives the fields of a Chrome trace event their meaning. */
#pragma once

#include "lib/read/chrome/tables.h"

/* Completes the event that chrome_scan_fields() began in the event buffer, or takes it out again.
 * An item of a document's "samples" `is_sample`, whatever its fields. Only a done one
 * is counted. */
struct chrome_verdict chrome_emit(struct chrome_tables *tables, const struct chrome_fields *fields,
				  bool is_sample);
