#include "daemon/sources/socket/read_coalescer.h"

#include "lib/base/compiler.h"
#include "lib/base/units.h"

#define SMALL_READ_BYTES (16 * KiB)
#define SMALL_READS_BEFORE_PAUSING 16
#define PAUSE_NS (150 * NS_PER_US)

void read_coalescer_init(struct read_coalescer *read_coalescer, uv_loop_t *loop)
{
	*read_coalescer = (struct read_coalescer){ 0 };
	uv_check_init(loop, &read_coalescer->turn_over);
}

static void on_turn_over(uv_check_t *check)
{
	uv_check_stop(check);
	if (CONTAINER_OF(check, struct read_coalescer, turn_over)->small_reads >=
	    SMALL_READS_BEFORE_PAUSING)
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
}

void read_coalescer_note_read(struct read_coalescer *read_coalescer, size_t len, int64_t now_ns)
{
	bool is_close = now_ns - read_coalescer->last_read_ns < 3 * PAUSE_NS;

	read_coalescer->last_read_ns = now_ns;
	read_coalescer->small_reads =
		is_close && len && len < SMALL_READ_BYTES ? read_coalescer->small_reads + 1 : 0;
	if (read_coalescer->small_reads >= SMALL_READS_BEFORE_PAUSING)
		uv_check_start(&read_coalescer->turn_over, on_turn_over);
}

void read_coalescer_close(struct read_coalescer *read_coalescer)
{
	uv_close((uv_handle_t *)&read_coalescer->turn_over, NULL);
}
