#include "lib/read/pprof/labels.h"

#include <inttypes.h>

#include "lib/base/utf8.h"
#include "lib/model/args.h"
#include "lib/model/span_args.h"

#define MAX_ROW_LABELS 256
#define MAX_KNOWN_SETS 65536
/* What the catalog needs for a text, beyond its bytes. */
#define BYTES_PER_TEXT 48

void pprof_append_part(struct buffer *out, struct str text)
{
	size_t start = out->len;

	utf8_append_repaired(out, text);
	for (size_t i = start; i < out->len; i++)
		if (out->data[i] == PPROF_NEXT_PART || out->data[i] == PPROF_NEXT_LABEL)
			out->data[i] = ' ';
}

static struct origin *origin_of(const struct pprof_labels *labels)
{
	return labels->tables->document->origin;
}

void pprof_labels_begin_row(struct pprof_labels *labels)
{
	labels->of_row.len = 0;
	labels->trace_id = labels->span_id = STR("");
}

static void keep(struct pprof_labels *labels, const struct pprof_numbers *label)
{
	if (labels->of_row.len < MAX_ROW_LABELS * sizeof(*label))
		buffer_append(&labels->of_row, label, sizeof(*label));
	else
		origin_of(labels)->counts->reasons[REASON_LABELS_CUT]++;
}

void pprof_labels_add(struct pprof_labels *labels, struct str message)
{
	struct pprof_numbers label = pprof_numbers_of(message);
	uint64_t text = label.of[PPROF_LABEL_TEXT];
	struct str key = text ? pprof_string(labels->tables, label.of[PPROF_LABEL_KEY]) : STR("");

	if (str_is(key, SPAN_TRACE_ID_KEY)) {
		labels->trace_id = pprof_string(labels->tables, text);
	} else if (str_is(key, SPAN_SPAN_ID_KEY)) {
		labels->span_id = pprof_string(labels->tables, text);
		labels->span_label = label;
	} else {
		keep(labels, &label);
	}
}

/* Sets `key` and `value`. A label is redacted as an arg is. */
static void read_label(struct pprof_labels *labels, const struct pprof_numbers *label)
{
	struct catalog *catalog = origin_catalog(origin_of(labels));
	struct buffer text = { 0 };

	pprof_append_part(&text, pprof_string(labels->tables, label->of[PPROF_LABEL_KEY]));

	uint32_t key = catalog_add_text(catalog, buffer_str(&text));
	arg_path path = catalog_redact_key(catalog, ARG_PATH_TOP, key);

	labels->key.len = labels->value.len = text.len = 0;
	pprof_append_part(&labels->key, catalog_text(catalog, key));
	if (label->of[PPROF_LABEL_TEXT])
		utf8_append_repaired(&text,
				     pprof_string(labels->tables, label->of[PPROF_LABEL_TEXT]));
	else
		buffer_format(&text, "%" PRId64, (int64_t)label->of[PPROF_LABEL_NUMBER]);
	if (arg_path_is_unsure(path))
		path = redactor_resolve(catalog->redactor, path, buffer_str(&labels->key),
					buffer_str(&text), 0);
	pprof_append_part(&labels->value,
			  path == ARG_PATH_SECRET
				  ? STR(REDACTED_TEXT)
				  : catalog_redact_text(catalog, buffer_str(&text)));
	buffer_free(&text);
}

static void append_kept(struct pprof_labels *labels, const struct pprof_numbers *label)
{
	struct buffer *kept = &labels->kept;

	buffer_append_str(kept, buffer_str(&labels->key));
	buffer_append(kept, &(char){ PPROF_NEXT_PART }, 1);
	buffer_append_str(kept, buffer_str(&labels->value));
	if (!label->of[PPROF_LABEL_TEXT]) {
		buffer_append(kept, &(char){ PPROF_NEXT_PART }, 1);
		pprof_append_part(kept, pprof_string(labels->tables, label->of[PPROF_LABEL_UNIT]));
	}
	buffer_append(kept, &(char){ PPROF_NEXT_LABEL }, 1);
}

/* Adds the label that was read last to the row's process or thread. */
static void identify(struct pprof_labels *labels, const struct pprof_numbers *label,
		     struct identity *pid, struct identity *tid)
{
	struct str key = buffer_str(&labels->key), value = buffer_str(&labels->value);
	struct buffer *name = &labels->thread_name;

	if (!label->of[PPROF_LABEL_TEXT]) {
		if (str_is(key, PPROF_PID_KEY) || str_is(key, PPROF_TID_KEY))
			(str_is(key, PPROF_PID_KEY) ? pid : tid)->number =
				(int64_t)label->of[PPROF_LABEL_NUMBER];
	} else if (str_is(key, PPROF_PROCESS_KEY)) {
		buffer_append_str(&labels->process_name, value);
	} else if (!str_is(key, SPAN_SPAN_ID_KEY)) {
		buffer_append(name, " ", name->len > 0);
		if (!str_is(key, PPROF_THREAD_KEY))
			buffer_format(name, "%.*s=", STR_ARG(key));
		buffer_append_str(name, value);
	}
}

static uint32_t add_thread(struct pprof_labels *labels, struct identity pid, struct identity tid)
{
	struct origin *origin = origin_of(labels);
	struct str process = buffer_str(&labels->process_name),
		   name = buffer_str(&labels->thread_name);
	uint64_t key = hash_str(
		name, hash_str(process, hash_pair((uint64_t)pid.number, (uint64_t)tid.number)));
	uint32_t thread = (uint32_t)map_get(&labels->threads, key);

	if (thread)
		return thread;

	bool has_room = labels->threads.count < PPROF_MAX_THREADS;

	if (!has_room) {
		pid = tid = identity_of_number(ID_ABSENT);
		process = STR("");
		name = STR("(other labels)");
	}
	if (pid.number == ID_ABSENT)
		pid.text = catalog_add_own_text(origin_catalog(origin), process);
	if (tid.number == ID_ABSENT)
		tid.text = catalog_add_own_text(origin_catalog(origin), name);
	thread = origin_thread(origin, pid, tid);
	if (has_room)
		map_set(&labels->threads, key, thread);
	if (process.len)
		origin_emit_property(origin, thread, PROPERTY_PROCESS_NAME, process);
	if (name.len)
		origin_emit_property(origin, thread, PROPERTY_THREAD_NAME, name);
	return thread;
}

/* The text is 0 if there is no room for it. */
static uint32_t add_text(struct pprof_labels *labels)
{
	struct catalog *catalog = origin_catalog(origin_of(labels));
	uint32_t text = catalog_find_text(catalog, buffer_str(&labels->kept));

	if (text || labels->kept_bytes + labels->kept.len > PPROF_MAX_LABEL_BYTES)
		return text;
	labels->kept_bytes += labels->kept.len + BYTES_PER_TEXT;
	return catalog_add_own_text(catalog, buffer_str(&labels->kept));
}

static uint64_t add_set(struct pprof_labels *labels)
{
	const struct pprof_numbers *label = (const struct pprof_numbers *)labels->of_row.data;
	struct identity pid = identity_of_number(ID_ABSENT), tid = pid;

	labels->kept.len = labels->thread_name.len = labels->process_name.len = 0;
	buffer_append(&labels->kept, &(char){ PPROF_NEXT_LABEL }, 1);
	for (size_t i = 0; i < labels->of_row.len / sizeof(*label); i++) {
		read_label(labels, &label[i]);
		append_kept(labels, &label[i]);
		identify(labels, &label[i], &pid, &tid);
	}
	return (uint64_t)add_text(labels) << 32 | add_thread(labels, pid, tid);
}

/* The ids are read as those among a slice's args are. */
static bool append_span(struct pprof_labels *labels, struct buffer *fields)
{
	struct catalog *catalog = origin_catalog(origin_of(labels));
	struct span_keys keys = { .trace = 1, .span = 2 };
	struct buffer *slice = &labels->kept;
	struct span_args found;

	if (!labels->trace_id.len)
		return false;
	labels->value.len = slice->len = 0;
	utf8_append_repaired(&labels->value, labels->trace_id);
	buffer_append(slice, &(struct event){ 0 }, sizeof(struct event));
	arg_append(slice, (struct arg){ .type = ARG_STRING,
					.key = keys.trace,
					.text = catalog_redact_text(catalog,
								    buffer_str(&labels->value)) });
	arg_append(slice,
		   (struct arg){ .type = ARG_STRING, .key = keys.span, .text = labels->span_id });

	struct event *event = (struct event *)slice->data;

	event->args_bytes = (uint32_t)(slice->len - sizeof(*event));
	if (!span_args_read(catalog, keys, event, &found) ||
	    !(found.span.flags & SPAN_TRACE_ID_IN_ARGS))
		return false;
	sample_fields_append(fields, &found.span, found.trace_name);
	return true;
}

void pprof_labels_apply(struct pprof_labels *labels, struct event *sample, struct buffer *fields)
{
	if (!append_span(labels, fields)) {
		/* A row's place in time is made up, so it must not be matched to a span by that. */
		buffer_append_str(fields, SAMPLE_NO_SPAN_FIELDS);
		if (labels->span_id.len)
			keep(labels, &labels->span_label);
	}

	uint64_t key = hash_str(buffer_str(&labels->of_row), 0), set = map_get(&labels->known, key);

	if (!set) {
		if (labels->known.count == MAX_KNOWN_SETS)
			map_clear(&labels->known);
		map_set(&labels->known, key, set = add_set(labels));
	}
	sample->thread = (uint32_t)set;
	sample->category = (uint32_t)(set >> 32);
	if (!sample->category) {
		origin_of(labels)->counts->reasons[REASON_LABELS_CUT] +=
			labels->of_row.len / sizeof(struct pprof_numbers);
		sample->category =
			catalog_add_own_text(origin_catalog(origin_of(labels)),
					     (struct str){ &(char){ PPROF_NEXT_LABEL }, 1 });
	}
}

void pprof_labels_free(struct pprof_labels *labels)
{
	map_free(&labels->known);
	map_free(&labels->threads);
	buffer_free(&labels->of_row);
	buffer_free(&labels->key);
	buffer_free(&labels->value);
	buffer_free(&labels->kept);
	buffer_free(&labels->thread_name);
	buffer_free(&labels->process_name);
}
