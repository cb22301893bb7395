#include "lib/read/foreign.h"

#include <regex.h>

#include "lib/base/compiler.h"
#include "lib/json/lenient.h"
#include "lib/read/otlp/detect.h"
#include "lib/read/readers.h"

#define UNSUPPORTED(what) "this is " what ", which traced does not read"
#define PACKED(what, command) "this is " what ": unpack it first, with " command
#define OLD_PPROF(what) UNSUPPORTED(what) "; 'pprof -proto' converts it"
#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define SNIFF_BYTES (64 * KiB)

static const char *by_signature(struct str head)
{
	static const struct {
		size_t offset;
		struct str bytes;
		const char *message;
	} signatures[] = {
#define SIGNATURE(offset, bytes, message) { offset, { bytes, sizeof(bytes) - 1 }, message }
		SIGNATURE(0, "\x1f\x8b", "this is gzip data: unpack it first"),
		SIGNATURE(0, "\x28\xb5\x2f\xfd", PACKED("zstd data", "zstd -d")),
		SIGNATURE(0, "\x50\x2a\x4d\x18", PACKED("zstd data", "zstd -d")), /* of pzstd */
		SIGNATURE(0, "\xfd\x37zXZ\0", PACKED("xz data", "xz -d")),
		SIGNATURE(4, "1AY&SY", PACKED("bzip2 data", "bzip2 -d")),
		SIGNATURE(0, "\x04\x22\x4d\x18", PACKED("LZ4 data", "lz4 -d")),
		SIGNATURE(0, "PK\x03\x04", PACKED("a zip archive", "unzip")),
		SIGNATURE(0, "7z\xbc\xaf\x27\x1c", PACKED("a 7z archive", "7z x")),
		SIGNATURE(257, "ustar\0", PACKED("a tar archive", "tar -xf")),
		SIGNATURE(257, "ustar  \0", PACKED("a tar archive", "tar -xf")),
		SIGNATURE(0, "PERFILE2",
			  UNSUPPORTED("a perf.data file") "; it reads what 'perf script' prints"),
		SIGNATURE(0, "\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0",
			  OLD_PPROF("pprof's old binary form")),
		SIGNATURE(0, "\0\0\0\0\3\0\0\0\0\0\0\0", OLD_PPROF("pprof's old binary form")),
		SIGNATURE(0, "SIMPLEPERF\x01", UNSUPPORTED("a simpleperf profile")),
		SIGNATURE(0, "\x17\x08\x44tracing", UNSUPPORTED("a trace.dat file of trace-cmd")),
		SIGNATURE(0, "FLR\0", UNSUPPORTED("a Java Flight Recorder file")),
		SIGNATURE(0, "Nettrace\x14", UNSUPPORTED("a .NET nettrace file")),
		SIGNATURE(7, " trace\0\0\0", UNSUPPORTED("a Go execution trace")),
		SIGNATURE(0, "SQLite format 3\0", UNSUPPORTED("an SQLite database")),
	};

	for (size_t i = 0; i < COUNT_OF(signatures); i++)
		if (head.len >= signatures[i].offset + signatures[i].bytes.len &&
		    !memcmp(head.data + signatures[i].offset, signatures[i].bytes.data,
			    signatures[i].bytes.len))
			return signatures[i].message;
	return NULL;
}

static const char *by_protobuf(struct str head)
{
	return otlp_signal_of_binary(head, &(size_t){ 0 }) == OTLP_SIGNAL_OTHER
		       ? UNSUPPORTED("OTLP protobuf with metrics or logs")
		       : NULL;
}

static bool contains(struct str text, const char *part)
{
	return memmem(text.data, text.len, part, strlen(part));
}

/* Whether an object, or the first in a list, has one of `keys`. */
static bool first_has(struct json_scanner value, const char *const *keys)
{
	while (json_peek(&value) == '[' && json_enter(&value, '[', ']'))
		;
	return json_has_member(&value, keys);
}

static const char *by_json(struct json_scanner scanner)
{
	struct json_string key;

	if (first_has(scanner, KEYS("traceEvents", "ph")))
		return NULL;
	if (first_has(scanner, KEYS("traceId")) && first_has(scanner, KEYS("binaryAnnotations")))
		return UNSUPPORTED("version 1 of Zipkin's JSON");
	JSON_EACH_MEMBER(&scanner, key) {
		if (first_has(scanner, KEYS("scopeMetrics", "scopeLogs")))
			return UNSUPPORTED("OTLP JSON with metrics or logs");
		if (first_has(scanner, KEYS("scopeSpans", "instrumentationLibrarySpans")))
			return UNSUPPORTED("an older or altered form of OTLP JSON");
		if (str_is(key.raw, "snapshot") && first_has(scanner, KEYS("node_count")))
			return UNSUPPORTED("a V8 heap snapshot");
		json_skip(&scanner);
	}
	return NULL;
}

static const char *by_lines(struct str head)
{
	static const struct {
		const char *hint; /* a cheap test, so that most files skip the pattern */
		const char *pattern, *message;
	} texts[] = {
		{ "# tracer: ", "^# tracer: ", UNSUPPORTED("systrace or ftrace text") },
		{ "] ",
		  "-[0-9]+ +(\\([ 0-9-]+\\) +)?\\[[0-9]+] +([^ ]+ +)?[0-9]+\\.[0-9]+: [a-z_0-9]+:",
		  UNSUPPORTED("systrace or ftrace text") },
		{ "# callgrind", "^# callgrind format", UNSUPPORTED("a callgrind profile") },
		{ "fn=", "^events: .*\n(.*\n)*fn=", UNSUPPORTED("a callgrind profile") },
		{ "heap profile: ", "^heap profile: +[0-9]+: ",
		  OLD_PPROF("a pprof heap profile as text") },
		{ " profile: total ", "^[^ ]+ profile: total [0-9]+",
		  OLD_PPROF("a pprof profile as text") },
		{ "--- ", "^--- (contention|mutex|heapz|threadz|growthz)[ :z]",
		  OLD_PPROF("a pprof profile as text") },
	};
	struct buffer text = { 0 };
	const char *message = NULL;
	regex_t regex;

	buffer_format(&text, "%.*s", (int)MIN(head.len, SNIFF_BYTES), head.data);
	for (size_t i = 0; i < COUNT_OF(texts) && !message; i++) {
		if (!contains(buffer_str(&text), texts[i].hint) ||
		    regcomp(&regex, texts[i].pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB))
			continue;
		if (!regexec(&regex, text.data, 0, NULL, 0))
			message = texts[i].message;
		regfree(&regex);
	}
	buffer_free(&text);
	return message;
}

static bool is_http(struct str head)
{
	static const char *const starts[] = { "GET /",    "POST /",   "PUT /",
					      "HEAD /",   "DELETE /", "PATCH /",
					      "OPTIONS ", "CONNECT ", "PRI * HTTP/" };

	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (str_starts_with(head, starts[i]))
			return true;
	return false;
}

static bool is_binary(struct str head)
{
	/* Control characters that occur in logs, including colour codes and record separators. */
	static const char in_text[] = "\t\n\f\r\x1b\x1e";

	for (size_t i = 0; i < head.len; i++)
		if ((unsigned char)head.data[i] < ' ' &&
		    !memchr(in_text, head.data[i], sizeof(in_text) - 1))
			return true;
	return false;
}

const char *foreign_format(struct str head)
{
	if (is_http(head))
		return "this is HTTP, not a trace: write the events to the socket with no request around them";
	if (str_starts_with(head, "\x16\x03"))
		return "this is TLS, not a trace: connect without it";
	if (by_signature(head))
		return by_signature(head);
	if (str_starts_with(head, "\xff\xfe") || str_starts_with(head, "\xfe\xff"))
		return "this is UTF-16 text: send UTF-8";
	/* JSON is accepted by its first byte, however little has arrived. */
	if (*head.data != '{' && *head.data != '[' && is_binary(head))
		return "this is binary data, not a trace in a known format";
	return NULL;
}

const char *foreign_file(struct str head)
{
	struct json_scanner scanner = json_scan(head.data, str_end(head));
	const char *message = by_signature(head);
	char first = json_peek(&scanner);

	if (message)
		return message;
	if (is_binary((struct str){ head.data, MIN(head.len, KiB) }))
		return by_protobuf(head);
	/* JSON events may be mixed into any log, and a v8.log quotes whole scripts. */
	if (contains(head, "\"ph\":") || reader_of_stream(head) != &chrome_reader)
		return NULL;
	if (first != '{' && first != '[')
		return perf_reader.recognises_file(head) ? NULL : by_lines(head);

	const struct reader *reader = reader_of_document(head);

	/* V8's heap snapshots have members of the same names as its CPU profiles. */
	return reader && reader != &cpuprofile_reader ? NULL : by_json(scanner);
}
