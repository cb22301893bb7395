/* Markers become slices and instants, and their payloads args. */
#include "lib/json/quote.h"
#include "lib/model/gecko_numbers.h"
#include "lib/read/firefox/profile.h"
#include "lib/read/json_args.h"

#define FIRST_VERSION_WITH_EVENT_TYPE 7
#define MAX_STACK_ARG_BYTES MiB
/* Our writer puts this before each key, so that the viewer gives no key a special meaning. */
#define OUR_KEY_PREFIX "args."

enum {
	NAME,
	START,
	END,
	PHASE,
	CATEGORY,
	PAYLOAD,
	OLD_TIME
};
enum {
	PAYLOAD_TYPE,
	PAYLOAD_INTERVAL,
	PAYLOAD_START,
	PAYLOAD_END,
	PAYLOAD_ID,
	PAYLOAD_STATUS,
	PAYLOAD_DIRECTION,
	PAYLOAD_PHASE,
	PAYLOAD_OTHER_PID,
	PAYLOAD_SEQUENCE,
	PAYLOAD_MESSAGE,
	PAYLOAD_SYNC,
	PAYLOAD_COUNT
};
static const char *const payload_keys[] = { "type",     "interval",     "startTime",   "endTime",
					    "id",       "status",       "direction",   "phase",
					    "otherPid", "messageSeqno", "messageType", "sync",
					    NULL };

static uint64_t field_key(uint64_t type, struct str key)
{
	return hash_str(key, type);
}

static void read_fields(struct firefox_process *process, uint64_t type, const char *at)
{
	enum {
		KEY,
		FORMAT,
		COUNT
	};
	struct document *document = process->document;
	struct json_scanner fields = document_scan_at(document, at);

	JSON_EACH_ITEM(&fields) {
		const char *field[COUNT] = { 0 };

		document_find(document, &fields, (const char *const[]){ "key", "format", NULL },
			      field);

		struct str format = document_text_at(document, field[FORMAT]);

		if (str_is(format, "unique-string") || str_ends_with(format, "flow-id"))
			map_set(&process->file->string_fields,
				field_key(type, document_text_at(document, field[KEY])), 1);
	}
}

void firefox_read_marker_schemas(struct firefox_process *process, const char *at)
{
	enum {
		TYPE,
		DATA,
		FIELDS,
		COUNT
	};
	struct document *document = process->document;
	struct json_scanner schemas = document_scan_at(document, at);

	JSON_EACH_ITEM(&schemas) {
		const char *schema[COUNT] = { 0 };

		document_find(document, &schemas,
			      (const char *const[]){ "name", "data", "fields", NULL }, schema);
		read_fields(process, hash_str(document_text_at(document, schema[TYPE]), 0),
			    schema[schema[FIELDS] ? FIELDS : DATA]);
	}
}

/* Old versions have no phase column, so the phase comes from the payload. */
static int64_t old_phase(struct firefox_process *process, const char *const *payload,
			 int64_t *start_ns, int64_t *end_ns)
{
	int64_t first_ns, last_ns;

	if (str_is(document_text_at(process->document, payload[PAYLOAD_TYPE]), "tracing")) {
		struct str interval =
			document_text_at(process->document, payload[PAYLOAD_INTERVAL]);

		return str_is(interval, "start") ? GECKO_PHASE_START
		       : str_is(interval, "end") ? GECKO_PHASE_END
						 : GECKO_PHASE_INSTANT;
	}
	if (!document_scaled_at(process->document, payload[PAYLOAD_START], 6, &first_ns) ||
	    !document_scaled_at(process->document, payload[PAYLOAD_END], 6, &last_ns) ||
	    first_ns == last_ns)
		return GECKO_PHASE_INSTANT;
	*start_ns = first_ns;
	*end_ns = last_ns;
	return GECKO_PHASE_INTERVAL;
}

/* The row of a payload's stack, or -1. Gecko stores a thread with one sample, and the processed
 * format only the row. */
static int64_t stack_row(struct document *document, const char *at)
{
	enum {
		SAMPLES,
		ROW,
		COUNT
	};
	const char *found[COUNT] = { 0 };
	struct table table;

	document_find_at(document, at, (const char *const[]){ "samples", "stack", NULL }, found);
	table_open(&table, document, found[SAMPLES], (const char *const[]){ "stack", NULL });
	return table_next(&table) ? cell_index(&table, 0)
				  : document_integer_at(document, found[ROW], -1);
}

/* A list of "name (file:line)", from the root. */
static void append_stack(struct firefox_process *process, int64_t row, struct buffer *json)
{
	struct origin *origin = process->file->origin;
	const struct catalog *catalog = origin_catalog(origin);
	struct buffer *text = &origin->context->event_buffer->scratch;
	uint32_t frames[STACK_MAX_DEPTH];
	bool has_more;
	size_t count = stacks_walk(&process->stacks, row, frames, &has_more);
	size_t end_bytes = json->len + MAX_STACK_ARG_BYTES;

	buffer_append_str(json, json->len ? STR(",\"stack\":[") : STR("{\"stack\":["));
	for (size_t i = count; i--;) {
		struct frame frame = catalog_frame(catalog, frames[i]);

		if (json->len > end_bytes) {
			has_more = true;
			break;
		}
		text->len = 0;
		buffer_append_str(text, catalog_text(catalog, frame.name));
		if (frame.line)
			buffer_format(text, " (%.*s:%u)",
				      STR_ARG(catalog_text(catalog, frame.file)), frame.line);
		buffer_append(json, ",", i + 1 < count);
		json_append_quoted(json, buffer_str(text));
	}
	buffer_append_str(json, STR("]"));
	origin->counts->reasons[REASON_STACK_FOLDED] += has_more;
}

/* These keys are already fields of the event, so they are not args. */
static bool is_left_out(const struct firefox_process *process, struct str key, bool is_old)
{
	if (process->file->is_ours)
		return !str_starts_with(key, OUR_KEY_PREFIX) && !str_is(key, "traced");
	return is_old &&
	       (str_is(key, "interval") || str_is(key, "startTime") || str_is(key, "endTime"));
}

static void read_payload(struct firefox_process *process, const char *at, uint64_t type,
			 bool is_old, bool is_old_dom_event)
{
	struct firefox_file *file = process->file;
	struct buffer *json = &file->origin->context->args;
	struct json_scanner scanner = document_scan_at(process->document, at);
	struct json_string key;

	file->args.len = json->len = 0;
	JSON_EACH_MEMBER(&scanner, key) {
		char first = json_peek(&scanner);
		const char *value = scanner.at;

		json_skip(&scanner);
		if (is_left_out(process, key.raw, is_old))
			continue;
		if (first == '{' && (str_is(key.raw, "stack") || str_is(key.raw, "cause"))) {
			int64_t row = stack_row(process->document, value);

			if (row >= 0)
				append_stack(process, row, json);
			continue;
		}
		if (file->is_ours && str_starts_with(key.raw, OUR_KEY_PREFIX))
			key.raw = str_after(key.raw, strlen(OUR_KEY_PREFIX));
		buffer_append_str(json, json->len ? STR(",\"") : STR("{\""));
		if (is_old_dom_event && str_is(key.raw, "type"))
			buffer_append_str(json, STR("type\":\"DOMEvent\",\"eventType"));
		else
			buffer_append_str(json, key.raw);
		buffer_append_str(json, STR("\":"));
		if (is_digit(first) && map_get(&file->string_fields, field_key(type, key.raw)))
			json_append_quoted(
				json,
				stacks_string(&process->stacks,
					      document_integer_at(process->document, value, -1)));
		else
			buffer_append_str(json, str_between(value, scanner.at));
	}
	if (json->len) {
		buffer_append_str(json, STR("}"));
		json_read_args_from(json, file->origin->context->event_buffer, &file->args);
	}
}

static bool has_text(const struct firefox_process *process, const char *at, const char *text)
{
	return str_is(document_text_at(process->document, at), text);
}

static uint64_t hash_at(const struct firefox_process *process, const char *at, uint64_t seed)
{
	return hash_str(document_text_at(process->document, at), seed);
}

/* A request has one marker up to when it is sent, and one from then until it stops or is
 * redirected. */
static void accept_request(struct firefox_process *process, struct event row,
			   const char *const *payload)
{
	struct firefox_file *file = process->file;
	uint64_t key = hash_at(process, payload[PAYLOAD_ID], row.thread);

	if (has_text(process, payload[PAYLOAD_STATUS], "STATUS_START")) {
		map_set(&file->open_requests, key, 1);
		row.kind = EVENT_BEGIN;
		row.stack_slot = key;
	} else if (map_get(&file->open_requests, key)) {
		map_remove(&file->open_requests, key);
		row = (struct event){ .kind = EVENT_END,
				      .thread = row.thread,
				      .ts_ns = event_end_ns(&row),
				      .stack_slot = key };
	}
	origin_accept(file->origin, row, buffer_str(&file->args), NULL);
}

static void accept_message(struct firefox_process *process, struct event row,
			   const char *const *payload)
{
	static const char *const names[2][2] = { { "IPCIn", "IPCOut" },
						 { "SyncIPCIn", "SyncIPCOut" } };
	struct firefox_file *file = process->file;
	struct catalog *catalog = origin_catalog(file->origin);
	bool is_sent = has_text(process, payload[PAYLOAD_DIRECTION], "sending"),
	     is_sync = payload[PAYLOAD_SYNC] && *payload[PAYLOAD_SYNC] == 't';
	int64_t own = catalog_process(catalog, catalog_process_of(catalog, row.thread)).number,
		other = 0;

	decimal_to_integer(document_text_at(process->document, payload[PAYLOAD_OTHER_PID]), &other);

	int64_t route[] = { is_sent ? own : other, is_sent ? other : own };
	uint64_t key = hash_at(
		process, payload[PAYLOAD_SEQUENCE],
		hash_at(process, payload[PAYLOAD_MESSAGE], hash_str(STR_OF_VALUE(route), 0)));

	messages_add(&file->messages, file->origin,
		     (struct event){
			     .kind = EVENT_INSTANT,
			     .thread = row.thread,
			     .category = row.category,
			     .name = catalog_add_own_text(catalog, str_of(names[is_sync][is_sent])),
			     .ts_ns = row.ts_ns },
		     buffer_str(&file->args), key, is_sent);
}

static void read_marker(struct firefox_process *process, const struct table *table,
			struct event event)
{
	static const uint8_t kinds[] = { EVENT_INSTANT, EVENT_SLICE, EVENT_BEGIN, EVENT_END };
	struct origin *origin = process->file->origin;
	const char *payload[PAYLOAD_COUNT] = { 0 };
	bool is_old = !table->has_column[PHASE];
	int64_t start_ns = 0, end_ns = 0, phase = cell_index(table, PHASE);
	bool has_start = cell_ns(table, is_old ? OLD_TIME : START, &start_ns),
	     has_end = cell_ns(table, is_old ? OLD_TIME : END, &end_ns);

	if (!process->file->is_ours)
		document_find_at(process->document, table->cells[PAYLOAD].at, payload_keys,
				 payload);
	if (is_old)
		phase = old_phase(process, payload, &start_ns, &end_ns);
	if (phase < GECKO_PHASE_INSTANT || phase > GECKO_PHASE_END ||
	    (phase != GECKO_PHASE_END && !has_start) ||
	    ((phase == GECKO_PHASE_END || phase == GECKO_PHASE_INTERVAL) && !has_end)) {
		origin_reject(origin, REASON_BAD_FIELD, (struct position){ 0 },
			      "a marker needs a phase from 0 to 3, and the times that go with it");
		return;
	}
	event.kind = kinds[phase];
	event.name = stacks_text(&process->stacks, cell_index(table, NAME));
	event.category = numbers_get(&process->file->categories, cell_index(table, CATEGORY));
	event.ts_ns = process->start_ns + (phase == GECKO_PHASE_END ? end_ns : start_ns);
	/* An end closes only a start with the same name, which may predate the recording. */
	event.flags = phase == GECKO_PHASE_END ? EVENT_UNFINISHED : 0;
	event.stack_slot = phase >= GECKO_PHASE_START ? event.name : 0;
	if (phase == GECKO_PHASE_INTERVAL) {
		origin->counts->reasons[REASON_REPAIRED] += end_ns < start_ns;
		event.dur_ns = MAX(end_ns - start_ns, 0);
	}
	read_payload(process, table->cells[PAYLOAD].at,
		     hash_str(document_text_at(process->document, payload[PAYLOAD_TYPE]), 0),
		     is_old,
		     !process->file->is_processed &&
			     process->locations.version < FIRST_VERSION_WITH_EVENT_TYPE &&
			     str_is(catalog_text(origin_catalog(origin), event.name), "DOMEvent"));
	if (payload[PAYLOAD_STATUS] && phase <= GECKO_PHASE_INTERVAL &&
	    has_text(process, payload[PAYLOAD_TYPE], "Network"))
		accept_request(process, event, payload);
	else if (payload[PAYLOAD_SEQUENCE] && has_text(process, payload[PAYLOAD_TYPE], "IPC") &&
		 (!payload[PAYLOAD_PHASE] || has_text(process, payload[PAYLOAD_PHASE], "endpoint")))
		accept_message(process, event, payload);
	else
		origin_accept(origin, event, buffer_str(&process->file->args), NULL);
}

bool firefox_read_markers(struct firefox_process *process, uint32_t thread, const char *at)
{
	static const char *const columns[] = { "name",     "startTime", "endTime", "phase",
					       "category", "data",      "time",    NULL };
	struct table table;
	bool any = false;

	for (table_open(&table, process->document, at, columns); table_next(&table); any = true)
		read_marker(process, &table, (struct event){ .thread = thread });
	return any;
}
