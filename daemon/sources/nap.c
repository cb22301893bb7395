#include "daemon/sources/nap.h"

#include "lib/base/compiler.h"
#include "lib/base/units.h"

#define SMALL_READ_BYTES (16 * KiB)
#define SMALL_READS_BEFORE_NAPPING 16
#define NAP_NS (150 * NS_PER_US)

void nap_init(struct nap *nap, uv_loop_t *loop)
{
	*nap = (struct nap){ 0 };
	uv_check_init(loop, &nap->turn_over);
}

static void on_turn_over(uv_check_t *check)
{
	uv_check_stop(check);
	if (CONTAINER_OF(check, struct nap, turn_over)->small_reads >= SMALL_READS_BEFORE_NAPPING)
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
}

void nap_note_read(struct nap *nap, size_t len, int64_t now_ns)
{
	bool is_close = now_ns - nap->last_read_ns < 3 * NAP_NS;

	nap->last_read_ns = now_ns;
	nap->small_reads = is_close && len && len < SMALL_READ_BYTES ? nap->small_reads + 1 : 0;
	if (nap->small_reads >= SMALL_READS_BEFORE_NAPPING)
		uv_check_start(&nap->turn_over, on_turn_over);
}

void nap_close(struct nap *nap)
{
	uv_close((uv_handle_t *)&nap->turn_over, NULL);
}
