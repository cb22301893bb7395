#include "lib/fleet/compression.h"

#include <lz4.h>
#include <zstd.h>

#include "lib/base/alloc.h"
#include "lib/base/bytes.h"

#define IS_ZSTD (UINT32_C(1) << 31)
#define MAX_ZSTD_BYTES (32 * KiB)
#define ZSTD_LEVEL 6

#define TEXT_OF(key, value) "{\"key\":\"" key "\",\"value\":{\"stringValue\":\"" value "\"}},"

/* Stored batches depend on every byte of it, so a change needs a new BATCH_VERSION. */
/* clang-format off */
static const char dictionary[] =
	"rpc.system" "rpc.service" "rpc.method" "rpc.grpc.status_code" "messaging.system"
	"messaging.destination.name" "messaging.operation" "db.system.name" "db.namespace"
	"db.query.text" "db.operation.name" "db.statement" "postgresql" "SELECT * FROM " " WHERE "
	"exception.type" "exception.message" "exception.stacktrace" "error.type" "status_message"
	"net.host.name" "net.host.port" "net.peer.name" "net.peer.port" "net.transport" "http.method"
	"http.url" "http.target" "http.host" "http.scheme" "http.flavor" "http.status_code"
	"http.user_agent" "client.address" "network.peer.address" "network.peer.port"
	"network.protocol.version" "user_agent.original" "server.address" "server.port" "url.full"
	"url.path" "url.query" "url.scheme" "http.route" "http.request.method"
	"http.response.status_code" "trace_id" "span_id" "parent_id" "span_kind" "node:internal/"
	"/node_modules/" "http://" "https://" "127.0.0.1" "GET /" "POST /"
	"{\"resource\":{\"attributes\":["
	TEXT_OF("cloud.provider", "") TEXT_OF("cloud.region", "") TEXT_OF("container.id", "")
	TEXT_OF("k8s.namespace.name", "") TEXT_OF("k8s.pod.name", "") TEXT_OF("k8s.node.name", "")
	TEXT_OF("os.type", "linux") TEXT_OF("os.description", "") TEXT_OF("os.version", "")
	TEXT_OF("deployment.environment.name", "production") TEXT_OF("service.namespace", "")
	TEXT_OF("service.instance.id", "") TEXT_OF("service.version", "")
	"{\"key\":\"process.pid\",\"value\":{\"intValue\":\"\"}},"
	TEXT_OF("process.executable.name", "") TEXT_OF("process.executable.path", "/usr/local/bin/")
	"{\"key\":\"process.command_args\",\"value\":{\"arrayValue\":{\"values\":["
	"{\"stringValue\":\"/usr/bin/\"},{\"stringValue\":\"\"}]}}},"
	TEXT_OF("process.runtime.version", "") TEXT_OF("process.runtime.name", "nodejs")
	TEXT_OF("process.runtime.description", "Node.js") TEXT_OF("process.command", "")
	TEXT_OF("process.owner", "root") TEXT_OF("host.name", "") TEXT_OF("host.arch", "amd64")
	TEXT_OF("host.id", "") TEXT_OF("service.name", "") TEXT_OF("telemetry.sdk.language", "")
	TEXT_OF("telemetry.sdk.name", "opentelemetry") TEXT_OF("telemetry.sdk.version", "")
	"]},\"schemaUrl\":\"https://opentelemetry.io/schemas/1.\"}"
	"{\"scope\":{\"name\":\"@opentelemetry/instrumentation-http\",\"version\":\"\"}}";
/* clang-format on */

/* Returns the bytes written, or 0. */
static size_t pack_small(struct str block, char *to, size_t room)
{
	ZSTD_CCtx *context = must_have(ZSTD_createCCtx());
	size_t len = ZSTD_compress_usingDict(context, to, room, block.data, block.len, dictionary,
					     sizeof(dictionary), ZSTD_LEVEL);

	ZSTD_freeCCtx(context);
	return ZSTD_isError(len) ? 0 : len;
}

bool compression_pack(struct str block, size_t max_bytes, struct buffer *out)
{
	uint32_t head = (uint32_t)block.len;

	if (max_bytes < sizeof(head))
		return false;

	size_t room = MIN(max_bytes - sizeof(head), ZSTD_compressBound(block.len));
	char *at = buffer_room(out, sizeof(head) + room), *to = at + sizeof(head);
	size_t len = block.len <= MAX_ZSTD_BYTES ? pack_small(block, to, room) : 0;

	if (len)
		head |= IS_ZSTD;
	else
		len = (size_t)LZ4_compress_default(block.data, to, (int)block.len, (int)room);
	memcpy(at, &head, sizeof(head));
	out->len += sizeof(head) + len;
	return len;
}

size_t compression_unpacked_bytes(struct str packed)
{
	return packed.len < sizeof(uint32_t) ? 0 : load_u32(packed.data) & ~IS_ZSTD;
}

bool compression_unpack(struct str packed, char *to)
{
	size_t len = compression_unpacked_bytes(packed);
	struct str body = str_after(packed, sizeof(uint32_t));

	if (!(load_u32(packed.data) & IS_ZSTD))
		return LZ4_decompress_safe(body.data, to, (int)body.len, (int)len) == (int)len;

	ZSTD_DCtx *context = must_have(ZSTD_createDCtx());
	bool is_whole = ZSTD_decompress_usingDict(context, to, len, body.data, body.len, dictionary,
						  sizeof(dictionary)) == len;

	ZSTD_freeDCtx(context);
	return is_whole;
}
