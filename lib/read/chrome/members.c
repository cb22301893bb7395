/* Reads the members of a document other than its events. */
#include "lib/json/lenient.h"
#include "lib/read/chrome/containers.h"
#include "lib/read/chrome/stacks.h"

const char *const chrome_document_keys[] = { "traceEvents", "stackFrames", "systemTraceEvents",
					     CHROME_BASE_TIME_KEY, NULL };

void chrome_note_flawed_member(struct chrome *chrome, struct position position)
{
	if (chrome->document.is_flawed)
		return;
	chrome->document.is_flawed = true;
	chrome->tables.origin->counts->reasons[REASON_JSON_REPAIRED]++;
	warn(chrome, position, "a member beside \"traceEvents\" is not valid JSON, and is skipped");
}

void chrome_leave_document(struct chrome *chrome, const char *at)
{
	if (chrome->in_document && !chrome->document.has_events)
		reject(chrome, REASON_NOT_AN_EVENT, position_of(chrome, at),
		       "this object is no event, and has no \"traceEvents\" array");
	deferred_end_document(&chrome->deferred);
	chrome->in_document = false;
	chrome->section = IN_LINES;
}

void chrome_enter_document(struct chrome *chrome, const char *start)
{
	chrome_leave_document(chrome, start);
	chrome->section = IN_DOCUMENT;
	chrome->in_document = true;
	chrome->document = (struct document_flags){ 0 };
	deferred_begin_document(&chrome->deferred);
}

const char *chrome_read_frame_entry(struct chrome *chrome, const char *start)
{
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct json_repair repair = { .comma = chrome->comma };
	struct json_string id;

	json_key(&scanner, &id);

	struct json_scanner value = scanner;
	bool kept = chrome_read_stack_frame(&chrome->tables, id, &scanner);

	if (may_be_repaired(&scanner) && json_peek(&value) == '{') {
		scanner = value;
		json_repair(&scanner, &repair);
		if (!scanner.error) {
			value = json_scan_buffer(&repair.text);
			kept = chrome_read_stack_frame(&chrome->tables, id, &value);
			chrome->tables.origin->counts->reasons[REASON_JSON_REPAIRED]++;
		}
		buffer_free(&repair.text);
	}
	if (scanner.error)
		return chrome_fail_item(chrome, start, &scanner, 0);
	if (!kept)
		reject(chrome, REASON_NO_MEMORY, position_of(chrome, start),
		       "\"stackFrames\" is too large to keep");
	return pass_lines(chrome, start, scanner.at);
}

static void set_base_time(struct chrome *chrome, struct str ns, struct position position)
{
	bool is_late = chrome->document.has_events && !chrome->deferred.awaits_base_time;

	if (!json_number_scaled((struct json_number){ .raw = ns }, 0, &chrome->tables.base_ns) ||
	    chrome->tables.base_ns < 0) {
		chrome->tables.base_ns = 0;
		warn(chrome, position, "\"" CHROME_BASE_TIME_KEY "\" is no time, and is ignored");
	} else if (is_late && chrome->tables.base_ns) {
		chrome->tables.base_ns = 0;
		warn(chrome, position,
		     "\"" CHROME_BASE_TIME_KEY
		     "\" comes too late to move the events; put it first");
	}
	chrome->document.has_base_time = true;
	chrome->deferred.awaits_base_time = false;
	deferred_release(&chrome->deferred);
}

static void enter_events(struct chrome *chrome, enum section section)
{
	if (!chrome->document.has_events && !chrome->document.has_base_time)
		deferred_await_base_time(&chrome->deferred, chrome->document.is_pytorch);
	chrome->document.has_events = true;
	chrome->section = section;
}

const char *chrome_read_document_member(struct chrome *chrome, const char *start)
{
	struct json_scanner scanner = json_scan(start, str_end(chrome->text));
	struct chrome_scalar base = { .text.raw = STR("") };
	struct position position = position_of(chrome, start);
	struct json_string key;

	json_key(&scanner, &key);

	char first = json_peek(&scanner);
	bool is_base_time = str_is(key.raw, CHROME_BASE_TIME_KEY);

	if (is_base_time)
		chrome_scan_scalar(&scanner, &base);
	if (scanner.at == scanner.end && !(is_base_time && chrome->last))
		json_fail(&scanner, JSON_EXPECTED_VALUE, scanner.at);
	if (may_be_repaired(&scanner)) {
		chrome_note_flawed_member(chrome, position);
		chrome_skip_value(chrome);
		chrome->skipper.last_token = '"';
		chrome->skipper.in_string = chrome->skipper.damaged = true;
		return start + 1;
	}
	if (scanner.error)
		return chrome_fail_item(chrome, start, &scanner, 0);
	pass_lines(chrome, start, scanner.at);
	if (is_base_time) {
		set_base_time(chrome, base.text.raw, position);
		return scanner.at;
	}
	if (first == '[' && (str_is(key.raw, "traceEvents") || str_is(key.raw, "samples"))) {
		enter_events(chrome, str_is(key.raw, "samples") ? IN_SAMPLES : IN_EVENTS);
	} else if (first == '"' && str_is(key.raw, "systemTraceEvents")) {
		enter_events(chrome, IN_SYSTRACE);
	} else if (first == '{' && str_is(key.raw, "stackFrames")) {
		chrome->section = IN_STACK_FRAMES;
	} else {
		if (str_is(key.raw, "systemTraceEvents") && first != 'n')
			warn(chrome, position,
			     "\"systemTraceEvents\" is left out: only ftrace text is read");
		chrome->document.is_pytorch |= str_is(key.raw, "schemaVersion");
		chrome->member_position = position;
		chrome_skip_value(chrome);
		return scanner.at;
	}
	return scanner.at + 1;
}
