/* Firefox's Gecko profiles, and the processed ones that its profiler and samply save. Both are read
 * according to the keys and columns present; the version matters only where a meaning changed. */
#include "lib/read/firefox/profile.h"

#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/read/reader.h"

#define OLDEST_GECKO 3
#define NEWEST_GECKO 36
#define OLDEST_PROCESSED 24
#define NEWEST_PROCESSED 75
#define MAX_PROCESS_DEPTH 16
/* Limits the samples made from weights, the only place where a few bytes can produce many. */
#ifndef MAX_REPEATS
#define MAX_REPEATS 10000000
#endif

enum {
	META,
	LIBRARIES,
	THREADS,
	PROCESSES,
	COUNTERS,
	SHARED,
	WRAPPED,
	PROCESS_PART_COUNT
};
static const char *const process_keys[] = { "meta",     "libs",   "threads", "processes",
					    "counters", "shared", "profile", NULL };

enum {
	VERSION,
	PROCESSED_VERSION,
	START_TIME,
	INTERVAL,
	PRODUCT,
	CATEGORIES,
	SCHEMAS,
	META_PART_COUNT
};
static const char *const meta_keys[] = { "version",      "preprocessedProfileVersion",
					 "startTime",    "interval",
					 "product",      "categories",
					 "markerSchema", NULL };

static void read_process(struct firefox_file *file, struct document *document,
			 struct json_scanner *scanner, unsigned depth);

static bool recognises_member(struct str key, struct json_scanner *value)
{
	if (str_is(key, "meta"))
		return json_has_member(value,
				       (const char *const[]){ "startTime", "interval",
							      "preprocessedProfileVersion", NULL });
	if (str_is(key, "profile"))
		return json_has_member(value, process_keys);
	if (str_is(key, "shared"))
		return json_has_member(value, (const char *const[]){ STACKS_KEYS, NULL });
	if (str_is(key, "libs") || str_is(key, "counters") || str_is(key, "threads") ||
	    str_is(key, "processes"))
		return json_peek(value) == '[';
	/* The wrapper of the old DevTools starts with tables of its own. */
	if (str_is(key, "markers"))
		return json_enter(value, '[', ']') &&
		       json_has_member(value, (const char *const[]){ "endStack", NULL });
	return str_is(key, "allocations") &&
	       json_has_member(value, (const char *const[]){ "sites", NULL });
}

/* Version 3 stores libraries as JSON inside a string, as versions up to 5 do subprocesses. */
static struct document unquoted(struct document *outer, const char *at, struct buffer *text)
{
	buffer_append_str(text, document_text_at(outer, at));
	json_scan_buffer(text);
	return (struct document){ .origin = outer->origin, .text = buffer_str(text) };
}

static struct identity identity_at(struct firefox_process *process, const char *at,
				   struct identity otherwise)
{
	struct str text = document_text_at(process->document, at);
	int64_t number = document_integer_at(process->document, at, ID_ABSENT);

	if (number != ID_ABSENT || (text.len && decimal_to_integer(text, &number)))
		return identity_of_number(number);
	return text.len ? (struct identity){ .text = catalog_add_text(
						     origin_catalog(process->file->origin), text) }
			: otherwise;
}

/* Rejects a non-empty part that does not start with `first`. */
static void check_form(struct firefox_process *process, const char *at, char first,
		       const char *cause)
{
	struct json_scanner scanner = document_scan_at(process->document, at);

	if (at && *at != first && (*at != '[' || json_enter(&scanner, '[', ']')))
		origin_reject(process->file->origin, REASON_BAD_FIELD, (struct position){ 0 },
			      cause);
}

static void skip_rows(struct firefox_process *process, const char *at)
{
	struct table table;

	for (table_open(&table, process->document, at, (const char *const[]){ "time", NULL });
	     table_next(&table);)
		origin_skip(process->file->origin);
}

/* `pid` is the default for a thread that has none, and is updated to this thread's pid. */
static void read_thread(struct firefox_process *process, struct json_scanner *scanner,
			struct identity *pid, uint32_t *first_thread)
{
	enum {
		NAME = STACKS_PART_COUNT,
		PROCESS_NAME,
		PID,
		TID,
		SAMPLES,
		MARKERS,
		JS_ALLOCATIONS,
		NATIVE_ALLOCATIONS,
		COUNT
	};
	static const char *const keys[] = { STACKS_KEYS, "name",          "processName",
					    "pid",       "tid",           "samples",
					    "markers",   "jsAllocations", "nativeAllocations",
					    NULL };
	struct origin *origin = process->file->origin;
	const char *at[COUNT] = { 0 };

	document_find(process->document, scanner, keys, at);
	*pid = identity_at(process, at[PID], *pid);

	uint32_t thread = origin_thread(
		origin, *pid,
		identity_at(process, at[TID], identity_of_number(++process->file->invented_ids)));

	*first_thread = *first_thread ? *first_thread : thread;
	stacks_read(&process->stacks, at, &process->locations);

	bool has_samples = firefox_read_samples(
		process, thread, at[SAMPLES],
		process->wrapper ? firefox_wrapper_shift_ns(process, at[SAMPLES], at[MARKERS]) : 0);

	process->wrapper = NULL;
	check_form(process, at[SAMPLES], '{', "a thread's \"samples\" must be a table");
	check_form(process, at[MARKERS], '{', "a thread's \"markers\" must be a table");
	skip_rows(process, at[JS_ALLOCATIONS]);
	skip_rows(process, at[NATIVE_ALLOCATIONS]);
	if (firefox_read_markers(process, thread, at[MARKERS]) || has_samples ||
	    !process->file->is_ours)
		origin_emit_property(origin, thread, PROPERTY_THREAD_NAME,
				     document_text_at(process->document, at[NAME]));
	if (document_text_at(process->document, at[PROCESS_NAME]).len)
		origin_emit_property(origin, thread, PROPERTY_PROCESS_NAME,
				     document_text_at(process->document, at[PROCESS_NAME]));
}

/* Depending on the version, the samples are in one group, in a list of groups, or in the counter
 * itself. */
static void read_counter(struct firefox_process *process, struct json_scanner *scanner,
			 uint32_t thread)
{
	enum {
		NAME,
		CATEGORY,
		PID,
		SAMPLES,
		GECKO_GROUPS,
		GROUPS,
		COUNT
	};
	static const char *const keys[] = { "name",          "category",     "pid", "samples",
					    "sample_groups", "sampleGroups", NULL };
	struct document *document = process->document;
	struct origin *origin = process->file->origin;
	struct identity absent = identity_of_number(ID_ABSENT);
	const char *at[COUNT] = { 0 };

	document_find(document, scanner, keys, at);

	struct json_scanner groups =
		document_scan_at(document, at[at[GROUPS] ? GROUPS : GECKO_GROUPS]);
	uint32_t name =
		catalog_add_text(origin_catalog(origin), document_text_at(document, at[NAME]));

	if (json_peek(&groups) == '{' || json_enter(&groups, '[', ']'))
		document_find(document, &groups, (const char *const[]){ "samples", NULL },
			      &at[SAMPLES]);
	if (at[PID] || !thread) {
		struct identity pid = identity_at(process, at[PID], absent);

		thread = origin_thread(origin, pid, pid.text ? absent : pid);
	}
	firefox_read_counter(process, thread, name,
			     str_is(document_text_at(document, at[CATEGORY]), "Memory"),
			     at[SAMPLES]);
}

static void read_categories(struct firefox_file *file, struct document *document, const char *at)
{
	struct json_scanner scanner = document_scan_at(document, at);

	JSON_EACH_ITEM(&scanner) {
		const char *name = NULL;

		document_find(document, &scanner, (const char *const[]){ "name", NULL }, &name);
		/* In our own files, the first category means "none". */
		numbers_add(&file->categories,
			    file->is_ours && !file->categories.count
				    ? 0
				    : catalog_add_text(origin_catalog(file->origin),
						       document_text_at(document, name)));
	}
}

static bool check_version(struct firefox_file *file, int64_t version)
{
	int oldest = file->is_processed ? OLDEST_PROCESSED : OLDEST_GECKO,
	    newest = file->is_processed ? NEWEST_PROCESSED : NEWEST_GECKO;

	if (version >= oldest && version <= newest)
		return true;

	char *cause = version < 0
			      ? must_strdup("a Firefox profile needs \"meta\" with a \"version\"")
			      : must_format("this is a %s profile of version %" PRId64
					    ", and versions %d to %d can be read",
					    file->is_processed ? "processed Firefox" : "Gecko",
					    version, oldest, newest);

	origin_reject(file->origin, REASON_UNKNOWN_FORMAT, (struct position){ 0 }, cause);
	free(cause);
	return false;
}

static int64_t milliseconds_at(const struct document *document, const char *at,
			       int64_t otherwise_ns)
{
	struct str number = document_text_at(document, at);
	struct fixed_point ns;

	/* A time since 1970 exceeds the range allowed for other numbers. */
	return number.len && decimal_to_fixed_point(number, 6, &ns) &&
			       ns.whole > -EVENT_MAX_NS / 4 && ns.whole < EVENT_MAX_BASE_NS
		       ? fixed_point_round(ns)
		       : otherwise_ns;
}

/* INT64_MIN if no subprocess has a valid start time. */
static int64_t earliest_start_ns(struct document *document, const char *subprocesses)
{
	struct json_scanner list = document_scan_at(document, subprocesses);
	int64_t earliest_ns = INT64_MAX;

	JSON_EACH_ITEM(&list) {
		const char *meta = NULL, *start = NULL;

		document_find(document, &list, (const char *const[]){ "meta", NULL }, &meta);
		document_find_at(document, meta, (const char *const[]){ "startTime", NULL },
				 &start);
		earliest_ns = MIN(earliest_ns, milliseconds_at(document, start, INT64_MAX));
	}
	return earliest_ns == INT64_MAX ? INT64_MIN : earliest_ns;
}

/* A process with no valid start time is aligned with the others, rather than placed in 1970. */
static void read_start(struct firefox_process *process, const char *at, const char *subprocesses,
		       bool is_root)
{
	struct firefox_file *file = process->file;
	int64_t start_ns = milliseconds_at(process->document, at, INT64_MIN);

	if (start_ns == INT64_MIN) {
		start_ns = is_root ? earliest_start_ns(process->document, subprocesses)
				   : file->start_ns;

		const char *cause =
			start_ns == INT64_MIN
				? "\"meta.startTime\" must be milliseconds since 1970; this process is read as starting at 0"
				: "\"meta.startTime\" must be milliseconds since 1970; this process is read as starting with the first of the others";

		if (at)
			origin_reject(file->origin, REASON_BAD_FIELD, (struct position){ 0 },
				      cause);
		else
			file->origin->report(file->origin, (struct position){ 0 }, cause);
	}
	process->start_ns = start_ns == INT64_MIN ? 0 : start_ns;
	if (is_root)
		file->start_ns = process->start_ns;
}

static bool read_meta(struct firefox_process *process, const char *const *parts, bool is_root)
{
	struct firefox_file *file = process->file;
	struct document *document = process->document;
	const char *at[META_PART_COUNT] = { 0 };

	document_find_at(document, parts[META], meta_keys, at);
	if (is_root) {
		file->is_processed = at[PROCESSED_VERSION];
		file->is_ours = str_is(document_text_at(document, at[PRODUCT]), "traced");
		read_categories(file, document, at[CATEGORIES]);
	}
	process->locations.version = document_integer_at(
		document, at[file->is_processed ? PROCESSED_VERSION : VERSION], -1);
	if (!check_version(file, process->locations.version))
		return false;
	read_start(process, at[START_TIME], parts[PROCESSES], is_root);
	process->interval_ns =
		MAX(1, MIN(milliseconds_at(document, at[INTERVAL], NS_PER_MS), NS_PER_HOUR));
	firefox_read_marker_schemas(process, at[SCHEMAS]);
	return true;
}

static void read_libraries(struct firefox_process *process, const char *at)
{
	struct buffer text = { 0 };

	if (at && *at == '"') {
		struct document inner = unquoted(process->document, at, &text);

		locations_read_libraries(&process->locations, &inner, inner.text.data);
	} else if (!process->file->is_processed) {
		locations_read_libraries(&process->locations, process->document, at);
	}
	buffer_free(&text);
}

static void read_subprocess(struct firefox_process *parent, struct json_scanner *scanner,
			    unsigned depth)
{
	if (json_peek(scanner) != '"') {
		read_process(parent->file, parent->document, scanner, depth);
		return;
	}

	struct buffer text = { 0 };
	struct document inner = unquoted(parent->document, scanner->at, &text);
	struct json_scanner whole = document_scan(&inner);

	json_skip(scanner);
	read_process(parent->file, &inner, &whole, depth);
	buffer_free(&text);
}

static void read_parts(struct firefox_process *process, const char *const *at, unsigned depth)
{
	struct identity pid = identity_of_number(++process->file->invented_ids);
	struct json_scanner list = document_scan_at(process->document, at[THREADS]);
	const char *shared[STACKS_PART_COUNT] = { 0 };
	uint32_t first_thread = 0;

	check_form(process, at[THREADS], '[', "\"threads\" must be a list");
	read_libraries(process, at[LIBRARIES]);
	document_find_at(process->document, at[SHARED], (const char *const[]){ STACKS_KEYS, NULL },
			 shared);
	if (process->file->is_processed)
		shared[PART_LIBRARIES] = at[LIBRARIES];
	stacks_read(&process->stacks, shared, &process->locations);
	JSON_EACH_ITEM(&list) {
		if (json_peek(&list) == '"')
			read_subprocess(process, &list, depth + 1);
		else
			read_thread(process, &list, &pid, &first_thread);
	}
	list = document_scan_at(process->document, at[COUNTERS]);
	JSON_EACH_ITEM(&list)
		read_counter(process, &list, first_thread);
	list = document_scan_at(process->document, at[PROCESSES]);
	JSON_EACH_ITEM(&list)
		read_subprocess(process, &list, depth + 1);
}

static void read_process(struct firefox_file *file, struct document *document,
			 struct json_scanner *scanner, unsigned depth)
{
	struct firefox_process process = { .file = file,
					   .document = document,
					   .stacks.document = document };
	const char *at[PROCESS_PART_COUNT] = { 0 }, *start = scanner->at;

	document_find(document, scanner, process_keys, at);
	if (!document_check(document, scanner,
			    depth > MAX_PROCESS_DEPTH ? "processes are nested more than 16 deep"
						      : NULL))
		return;

	/* The whole object has now been validated, so later passes may skim. */
	document->skims = true;

	const char *wrapped = at[META] ? NULL : at[WRAPPED];

	if (wrapped) {
		process.wrapper = start;
		memset(at, 0, sizeof(at));
		document_find_at(document, wrapped, process_keys, at);
	}
	if (read_meta(&process, at, !depth))
		read_parts(&process, at, depth);
	stacks_free(&process.stacks);
	free(process.locations.libraries);
}

static void read_document(struct document *document)
{
	struct firefox_file file = { .origin = document->origin, .repeats_left = MAX_REPEATS };
	struct json_scanner scanner = document_scan(document);

	read_process(&file, document, &scanner, 0);
	messages_finish(&file.messages, file.origin);
	map_free(&file.open_requests);
	free(file.categories.items);
	map_free(&file.string_fields);
	buffer_free(&file.args);
}

const struct reader firefox_reader = {
	.name = "firefox",
	.recognises_member = recognises_member,
	.read_document = read_document,
};
