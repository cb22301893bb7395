/* A recording of the kui toolkit: a header, then records of a tag, a length and fields. */
#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/json/quote.h"
#include "lib/protobuf/reader.h"
#include "lib/read/json_args.h"
#include "lib/read/reader.h"

#define MAGIC "KUITRACE"
#define HEADER_BYTES 10
#define VERSION 1
#define MAX_FIELDS 10
/* Low enough that a sum of a few times and durations cannot overflow the timeline. */
#define MAX_US (INT64_C(1) << 48)
#define MAX_EPOCH_MS (INT64_C(3) << 40)

enum tag {
	SESSION = 1,
	NAME,
	TRACK,
	FRAME_BEGIN,
	HOLDER,
	FRAME_END,
	PRESENT,
	SPAN,
	INPUT,
	EVENT,
	WAKE,
	REQUEST,
	LOOP,
	COUNTER,
	GAUGE,
	MARK,
	NOTE,
	PLACEMENT,
	TAG_COUNT
};
enum {
	TRACK_OF_FRAMES = -1,
	TRACK_MAIN,
	TRACK_LOOP
};
enum {
	LOOP_SLEEP,
	LOOP_WOKE,
	LOOP_OS
};

/* Field types. t: the time, which has no slot in `fields`; u: a varint; d: a varint duration; s: a
 * string; f, F: 4 and 8 bytes. */
static const char *const layouts[TAG_COUNT] = {
	[SESSION] = "sssfffu", [NAME] = "us",         [TRACK] = "uu",     [FRAME_BEGIN] = "tuu",
	[HOLDER] = "uuuu",     [FRAME_END] = "tuuu",  [PRESENT] = "tudd", [SPAN] = "tuuuuudduu",
	[INPUT] = "tuuuu",     [EVENT] = "tuu",       [WAKE] = "tu",      [REQUEST] = "tuu",
	[LOOP] = "tuu",        [COUNTER] = "tuuu",    [GAUGE] = "tuF",    [MARK] = "tuu",
	[NOTE] = "ts",         [PLACEMENT] = "tuuuu",
};

struct recording {
	struct origin *origin;
	struct map names, named_tracks;
	int64_t epoch_ns, now_us, frame_begin_ns, frame_end_ns;
	bool is_asleep;
	struct buffer text, json, args;

	/* Of the record being read. */
	uint64_t fields[MAX_FIELDS];
	struct str strings[MAX_FIELDS];
	struct wire rest;
};

static bool recognises_file(struct str head)
{
	return str_starts_with(head, MAGIC);
}

static bool decode(struct recording *recording, const char *layout)
{
	struct wire *body = &recording->rest;
	bool fits = true;

	for (size_t i = 0; *layout; i += *layout++ != 't') {
		if (*layout == 't') {
			int64_t step = unzigzag(wire_varint(body));

			recording->now_us =
				MAX(0, MIN(recording->now_us + MAX(-MAX_US, MIN(step, MAX_US)),
					   MAX_US));
		} else if (*layout == 'u' || *layout == 'd') {
			recording->fields[i] = wire_varint(body);
			fits &= *layout == 'u' || recording->fields[i] < MAX_US;
		} else {
			recording->strings[i] = wire_bytes(body, *layout == 's' ? wire_varint(body)
								 : *layout == 'f' ? 4
										  : 8);
			if (*layout == 'F' && !body->failed)
				recording->fields[i] = load_u64(recording->strings[i].data);
		}
	}
	return fits && !body->failed;
}

static int64_t now_ns(const struct recording *recording)
{
	return recording->epoch_ns + recording->now_us * NS_PER_US;
}

static uint32_t add_text(struct recording *recording, struct str text)
{
	recording->text.len = 0;
	utf8_append_repaired(&recording->text, text);
	return catalog_add_text(origin_catalog(recording->origin), buffer_str(&recording->text));
}

static uint32_t name_id(const struct recording *recording, uint64_t id)
{
	return (uint32_t)map_get(&recording->names, id);
}

static struct str name_of(const struct recording *recording, uint64_t id)
{
	return catalog_text(origin_catalog(recording->origin), name_id(recording, id));
}

static uint32_t joined_name(struct recording *recording, struct str first, struct str second)
{
	recording->text.len = 0;
	buffer_format(&recording->text, "%.*s%s%.*s", STR_ARG(first), second.len ? " " : "",
		      STR_ARG(second));
	return catalog_add_text(origin_catalog(recording->origin), buffer_str(&recording->text));
}

/* Returns a track's thread, named `name`. If that is 0, an unnamed track gets a default name. */
static uint32_t thread_of(struct recording *recording, int64_t track, uint32_t name)
{
	static const char *const default_names[] = { "frames", "main", "loop" };
	struct origin *origin = recording->origin;
	uint32_t thread = origin_thread(origin, identity_of_number(1),
					identity_of_number(track < 0 ? INT32_MAX : track + 1));

	if (!name && map_get(&recording->named_tracks, thread))
		return thread;
	map_set(&recording->named_tracks, thread, 1);

	char *text = name ? must_format("%.*s", STR_ARG(catalog_text(origin_catalog(origin), name)))
		     : track <= TRACK_LOOP ? must_strdup(default_names[track + 1])
					   : must_format("track %" PRId64, track);

	origin_emit_property(origin, thread, PROPERTY_THREAD_NAME, str_of(text));
	free(text);
	return thread;
}

static struct buffer *begin_arg(struct recording *recording, const char *key)
{
	struct buffer *json = &recording->json;

	buffer_append_str(json, json->len ? STR(",") : STR("{"));
	json_append_quoted(json, str_of(key));
	buffer_append_str(json, STR(":"));
	return json;
}

static void add_count(struct recording *recording, const char *key, uint64_t count)
{
	json_append_scaled(begin_arg(recording, key), (int64_t)count, 0);
}

static void add_name(struct recording *recording, const char *key, uint64_t id)
{
	if (name_id(recording, id))
		json_append_quoted(begin_arg(recording, key), name_of(recording, id));
}

static void add_node(struct recording *recording, uint64_t node)
{
	if (node)
		buffer_format(begin_arg(recording, "node"), "\"%016" PRIx64 "\"", node);
}

/* Emits `event` with the args added so far, and with the record's time unless it has its own. */
static void put(struct recording *recording, int64_t track, struct event event)
{
	event.thread = thread_of(recording, track, 0);
	event.ts_ns = event.ts_ns ? event.ts_ns : now_ns(recording);
	recording->args.len = 0;
	if (recording->json.len) {
		buffer_append_str(&recording->json, STR("}"));
		json_read_args_from(&recording->json, recording->origin->context->event_buffer,
				    &recording->args);
		recording->json.len = 0;
	}
	origin_accept(recording->origin, event, buffer_str(&recording->args), NULL);
}

static void put_named(struct recording *recording, int64_t track, enum event_kind kind,
		      struct str first, struct str second)
{
	put(recording, track,
	    (struct event){ .kind = (uint8_t)kind, .name = joined_name(recording, first, second) });
}

static void begin_frame(struct recording *recording)
{
	uint64_t count = recording->fields[1];

	add_count(recording, "frame", recording->fields[0]);
	buffer_append_str(begin_arg(recording, "causes"), STR("["));
	for (uint64_t i = 0; i < count && recording->rest.at < recording->rest.end; i++) {
		buffer_append_str(&recording->json, i ? STR(",") : STR(""));
		json_append_quoted(&recording->json,
				   name_of(recording, wire_varint(&recording->rest)));
	}
	buffer_append_str(&recording->json, STR("]"));
	recording->frame_begin_ns = now_ns(recording);
	put_named(recording, TRACK_OF_FRAMES, EVENT_BEGIN, STR("frame"), STR(""));
}

/* The record is written after both the render and the vsync wait, which follow the frame. */
static void present(struct recording *recording)
{
	int64_t render_ns = (int64_t)recording->fields[1] * NS_PER_US,
		wait_ns = (int64_t)recording->fields[2] * NS_PER_US;
	struct event slice = { .kind = EVENT_SLICE,
			       .ts_ns = MAX(now_ns(recording) - render_ns - wait_ns,
					    recording->frame_end_ns) };

	for (int waits = 0; waits < 2; waits++, slice.ts_ns += slice.dur_ns) {
		slice.name = add_text(recording, waits ? STR("vsync wait") : STR("render"));
		slice.dur_ns = waits ? wait_ns : render_ns;
		slice.thread = thread_of(recording, TRACK_OF_FRAMES, 0);
		if (slice.dur_ns)
			origin_accept(recording->origin, slice, STR(""), NULL);
	}
}

static void span(struct recording *recording)
{
	enum {
		ON_TRACK,
		ID,
		PARENT,
		NAMED,
		ORIGIN,
		LENGTH,
		CPU,
		NODE,
		CUT
	};
	const uint64_t *fields = recording->fields;

	add_node(recording, fields[NODE]);
	if (fields[CPU])
		add_count(recording, "cpu_us", fields[CPU] - 1);
	if (fields[CUT])
		buffer_append_str(begin_arg(recording, "cut"), STR("true"));
	put(recording, (uint32_t)fields[ON_TRACK],
	    (struct event){ .kind = EVENT_SLICE,
			    .name = name_id(recording, fields[NAMED]),
			    .category = fields[ORIGIN] < 2
						? add_text(recording, fields[ORIGIN] ? STR("host")
										     : STR("kui"))
						: name_id(recording, fields[ORIGIN] - 2),
			    .dur_ns = (int64_t)fields[LENGTH] * NS_PER_US });
}

static void loop(struct recording *recording)
{
	uint64_t what = recording->fields[0];

	if (recording->is_asleep && what <= LOOP_WOKE)
		put_named(recording, TRACK_LOOP, EVENT_END, STR("asleep"), STR(""));
	if (what <= LOOP_WOKE)
		recording->is_asleep = what == LOOP_SLEEP;
	if (what == LOOP_SLEEP)
		put_named(recording, TRACK_LOOP, EVENT_BEGIN, STR("asleep"), STR(""));
	else if (what <= LOOP_OS)
		put_named(recording, TRACK_LOOP, EVENT_INSTANT,
			  what == LOOP_WOKE ? STR("woke") : STR("os"),
			  name_of(recording, recording->fields[1]));
	else
		origin_skip(recording->origin);
}

static void put_value(struct recording *recording, uint64_t name, double value, int64_t ts_ns)
{
	struct event counter = { .kind = EVENT_COUNTER,
				 .thread = thread_of(recording, TRACK_MAIN, 0),
				 .name = name_id(recording, name),
				 .ts_ns = ts_ns,
				 .value = value };

	if (__builtin_isfinite(value) && counter.name)
		origin_accept(recording->origin, counter, STR(""), NULL);
	else
		origin_reject(recording->origin, REASON_BAD_FIELD, (struct position){ 0 },
			      "a gauge or counter needs a name and a finite value");
}

static void session(struct recording *recording)
{
	enum {
		APP = 1,
		EPOCH_MS = 6
	};
	struct event name = { .kind = EVENT_PROPERTY,
			      .property = PROPERTY_PROCESS_NAME,
			      .name = add_text(recording, recording->strings[APP]) };

	name.thread = thread_of(recording, TRACK_MAIN, 0);
	origin_emit(recording->origin, name, STR(""), NULL);
	if (recording->fields[EPOCH_MS] < MAX_EPOCH_MS)
		recording->epoch_ns = (int64_t)recording->fields[EPOCH_MS] * NS_PER_MS;
}

static void read_instant(struct recording *recording, enum tag tag)
{
	const uint64_t *fields = recording->fields;
	const char *kind = tag == INPUT   ? "input"
			   : tag == EVENT ? "event"
			   : tag == WAKE  ? "wake"
					  : "request";

	if (tag == INPUT)
		add_count(recording, "count", fields[2]);
	else if (tag == EVENT)
		add_node(recording, fields[1]);
	else if (tag == REQUEST)
		add_name(recording, "at", fields[1]);
	put_named(recording, TRACK_MAIN, EVENT_INSTANT, str_of(kind),
		  name_of(recording, fields[0]));
}

static void read_record(struct recording *recording, enum tag tag)
{
	const uint64_t *fields = recording->fields;
	double reading;

	switch (tag) {
	case SESSION:
		session(recording);
		break;
	case NAME:
		if (recording->strings[1].len)
			map_set(&recording->names, fields[0],
				add_text(recording, recording->strings[1]));
		break;
	case TRACK:
		thread_of(recording, (uint32_t)fields[0], name_id(recording, fields[1]));
		break;
	case FRAME_BEGIN:
		begin_frame(recording);
		break;
	case HOLDER:
		add_node(recording, fields[3]);
		add_name(recording, "name", fields[2]);
		put_named(recording, TRACK_OF_FRAMES, EVENT_INSTANT, STR("held for"),
			  name_of(recording, fields[1]));
		break;
	case FRAME_END:
		if (fields[1])
			buffer_append_str(begin_arg(recording, "unchanged"),
					  fields[1] == 2 ? STR("true") : STR("false"));
		add_count(recording, "nodes", fields[2]);
		recording->frame_end_ns = now_ns(recording);
		put_named(recording, TRACK_OF_FRAMES, EVENT_END, STR("frame"), STR(""));
		break;
	case PRESENT:
		present(recording);
		break;
	case SPAN:
		span(recording);
		break;
	case LOOP:
		loop(recording);
		break;
	case COUNTER: /* a frame's total: set at the frame's start, and 0 after it */
		put_value(recording, fields[1], (double)unzigzag(fields[2]),
			  MIN(MAX(recording->frame_begin_ns, recording->epoch_ns),
			      now_ns(recording)));
		put_value(recording, fields[1], 0, now_ns(recording));
		break;
	case GAUGE:
		memcpy(&reading, &fields[1], sizeof(reading));
		put_value(recording, fields[0], reading, now_ns(recording));
		break;
	case MARK:
		put_named(recording, (uint32_t)fields[0], EVENT_INSTANT,
			  name_of(recording, fields[1]), STR(""));
		break;
	case NOTE:
		json_append_quoted(begin_arg(recording, "text"), recording->strings[0]);
		put_named(recording, TRACK_OF_FRAMES, EVENT_INSTANT, STR("note"), STR(""));
		break;
	case PLACEMENT:
		if (str_is(name_of(recording, fields[2]), "replayed")) {
			origin_skip(recording->origin);
			break;
		}
		add_node(recording, fields[0]);
		add_name(recording, "why", fields[3]);
		put_named(recording, TRACK_MAIN, EVENT_INSTANT, name_of(recording, fields[1]),
			  name_of(recording, fields[2]));
		break;
	default:
		read_instant(recording, tag);
	}
}

static void read_records(struct recording *recording, struct document *document)
{
	for (struct wire file = wire_of(str_after(document->text, HEADER_BYTES));
	     file.at < file.end;) {
		const char *start = file.at;
		unsigned tag = (uint8_t)*file.at++;

		recording->rest = wire_of(wire_bytes(&file, wire_varint(&file)));
		if (file.failed)
			document_reject_at(document, REASON_CUT_SHORT, start,
					   "the recording ends inside a record");
		else if (!tag || tag >= TAG_COUNT)
			origin_skip(recording->origin);
		else if (decode(recording, layouts[tag]))
			read_record(recording, (enum tag)tag);
		else
			document_reject_at(document, REASON_BAD_FIELD, start,
					   "a record's fields do not fit its kind");
		document_progress(document, file.at);
	}
}

static void read_document(struct document *document)
{
	struct recording recording = { .origin = document->origin };
	struct str text = document->text;

	if (text.len < HEADER_BYTES || !recognises_file(text)) {
		document_reject_at(document, REASON_UNKNOWN_FORMAT, text.data,
				   "a kui recording starts with " MAGIC " and a version");
		return;
	}

	unsigned version = load_u32(text.data + strlen(MAGIC)) & 0xffff;

	if (version == VERSION) {
		read_records(&recording, document);
	} else {
		buffer_format(
			&recording.text,
			"this is a kui recording of version %u, and only version %d can be read",
			version, VERSION);
		origin_reject(document->origin, REASON_UNKNOWN_FORMAT, (struct position){ 0 },
			      recording.text.data);
	}
	map_free(&recording.names);
	map_free(&recording.named_tracks);
	buffer_free(&recording.text);
	buffer_free(&recording.json);
	buffer_free(&recording.args);
}

const struct reader kuitrace_reader = {
	.name = "kuitrace",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
