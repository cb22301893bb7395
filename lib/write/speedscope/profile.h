/* lib/write/speedscope/profile.h: the text of one speedscope profile, evented or sampled.
 *
 * Times are nanoseconds from the profile's start. */
#pragma once

#include "lib/base/decimal.h"
#include "lib/base/out_stream.h"
#include "lib/base/spill.h"
#include "lib/model/stack.h"
#include "lib/model/weight.h"
#include "lib/write/call_sums.h"

/* What the last four digits of the microseconds stand for. */
#define TIME_TAIL_NS 10000000

/* Set `out_stream` and `weights.scratch_dir`, and zero the rest. */
struct speedscope_profile {
	struct out_stream *out_stream;
	unsigned count; /* of profiles begun */
	bool sampled, has_items;

	/* A sampled one's current stack as text, and where each frame ends in that. */
	struct buffer stack;
	uint32_t stack_ends[STACK_MAX_DEPTH + 1];
	/* An evented one's latest time, but for its last four digits: mostly the next has
	 * it too. */
	uint64_t time_head_ns;
	char time_head_text[DECIMAL_MAX_BYTES];
	size_t time_head_len;
	int64_t sampled_until_ns;
	struct spill weights;
};

void speedscope_profile_begin(struct speedscope_profile *profile, struct str name,
			      enum sample_unit unit, bool sampled);
void speedscope_profile_end(struct speedscope_profile *profile, int64_t end_ns);
void speedscope_profile_free(struct speedscope_profile *profile);
/* Writes the paths under `root` into an evented profile from `at_ns`. Returns where they end. */
int64_t speedscope_profile_put_sums(struct speedscope_profile *profile,
				    const struct call_sums *sums, uint32_t root, int64_t at_ns);
/* Gives the time up to `at_ns` to the current stack of a sampled profile. */
void speedscope_profile_sample(struct speedscope_profile *profile, unsigned depth, int64_t at_ns);

ALWAYS_INLINE char *speedscope_put_time(struct speedscope_profile *profile, char *at, uint64_t ns)
{
	if (unlikely(ns - profile->time_head_ns >= TIME_TAIL_NS)) {
		if (ns < TIME_TAIL_NS)
			return put_thousandths(at, ns);
		profile->time_head_ns = ns - ns % TIME_TAIL_NS;
		profile->time_head_len =
			(size_t)(put_unsigned(profile->time_head_text, ns / TIME_TAIL_NS) -
				 profile->time_head_text);
	}

	unsigned rest_ns = (unsigned)(ns - profile->time_head_ns);
	size_t head_len = profile->time_head_len;

	memcpy(at, profile->time_head_text, 16);
	return put_decimals(put_four_digits(at + head_len, rest_ns / 1000), rest_ns % 1000);
}

/* Opens or closes the frame that makes the stack `depth` deep. */
ALWAYS_INLINE void speedscope_profile_put(struct speedscope_profile *profile, bool opens,
					  uint32_t frame, unsigned depth, int64_t at_ns)
{
	struct buffer *out = &profile->out_stream->buffer;
	char *at;

	if (unlikely(profile->sampled)) {
		if (at_ns > profile->sampled_until_ns)
			speedscope_profile_sample(profile, depth - opens, at_ns);
		if (opens) {
			profile->stack.len = profile->stack_ends[depth - 1];
			at = put_unsigned(
				put_byte(buffer_room(&profile->stack, DECIMAL_MAX_BYTES), ','),
				frame);
			profile->stack_ends[depth] = (uint32_t)(at - profile->stack.data);
		}
		return;
	}
	at = buffer_room(out, 4 * (size_t)DECIMAL_MAX_BYTES);
	*at = ',';
	at += profile->has_items;
	at = speedscope_put_time(profile, PUT_LITERAL(at, "{\"at\":"), (uint64_t)at_ns);
	/* Deflate finds a match by its first four bytes. The space tells a close from an open
	 * there, which makes compression about a tenth faster. */
	at = opens ? PUT_LITERAL(at, ",\"type\":\"O\",\"frame\":")
		   : PUT_LITERAL(at, ", \"type\":\"C\",\"frame\":");
	buffer_commit(out, put_byte(put_unsigned(at, frame), '}'));
	profile->has_items = true;
	out_stream_flush_if_full(profile->out_stream);
}
