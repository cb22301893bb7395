/* lib/read/pprof/labels.h: what a row's labels make of it: its thread, its span, and the text that
 * keeps the rest.
 *
 * A sample has no args, so rows with the same text labels share a thread that is named after them.
 */
#pragma once

#include "lib/model/span_context.h"
#include "lib/read/pprof/tables.h"

/* Rows with further sets of labels share one thread. */
#define PPROF_MAX_THREADS 1024
/* Rows with further sets of labels keep none. */
#define PPROF_MAX_LABEL_BYTES (4 * MiB)

/* Set `tables` and zero the rest. */
struct pprof_labels {
	struct pprof_tables *tables;
	struct buffer of_row; /* `struct pprof_numbers` */
	struct str trace_id, span_id;
	struct pprof_numbers span_label;

	struct map known; /* by a hash of `of_row`: a thread, and a text above it */
	struct map threads;
	size_t kept_bytes;
	struct buffer key, value, kept, thread_name, process_name;
};

void pprof_labels_begin_row(struct pprof_labels *labels);
void pprof_labels_add(struct pprof_labels *labels, struct str message);
/* Sets the sample's thread and category, and appends its span context, if any, to `fields`. */
void pprof_labels_apply(struct pprof_labels *labels, struct event *sample, struct buffer *fields);
void pprof_labels_free(struct pprof_labels *labels);

/* Appends `text` as valid UTF-8 that holds neither separator of pprof_fields.h. */
void pprof_append_part(struct buffer *out, struct str text);
