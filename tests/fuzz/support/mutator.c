/* Sums of times and addresses go wrong only near a limit, where changing single bytes seldom gets.
 * So some mutations put a limit in place of a whole number. */
#include <stdint.h>
#include <stdlib.h>

#include "lib/base/compiler.h"
#include "lib/base/decimal.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const char *const limits[] = {
	"0",
	"-1",
	"0.0004",
	"255",
	"65536",
	"2147483647",
	"4294967295",
	"4294967296",
	/* 2^60 to 2^63 nanoseconds, in microseconds */
	"1152921504606846",
	"2305843009213693",
	"4611686018427387",
	"9223372036854775.807",
	"-1152921504606846",
	"-2305843009213693",
	"-4611686018427387",
	"-9223372036854775.808",
	"9223372036854775807",
	"-9223372036854775808",
	"18446744073709551616",
	"1e308",
	"1e999",
	"1e-999",
	"1e9999999999",
	"0x7fffffffffffffff",
	"0xffffffffffffffff",
};

static bool is_in_number(uint8_t byte)
{
	return is_digit((char)byte) || byte == 'x' || byte == '.' || byte == '-';
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	struct str limit = str_of(limits[rand_r(&seed) % COUNT_OF(limits)]);
	size_t start = size && rand_r(&seed) % 3 == 0 ? rand_r(&seed) % size : size;

	while (start < size && !is_digit((char)data[start]))
		start++;
	if (start == size || size + limit.len > max_size)
		return LLVMFuzzerMutate(data, size, max_size);

	size_t end = start;

	while (start && is_in_number(data[start - 1]))
		start--;
	while (end < size && is_in_number(data[end]))
		end++;
	memmove(data + start + limit.len, data + end, size - end);
	memcpy(data + start, limit.data, limit.len);
	return size - (end - start) + limit.len;
}
