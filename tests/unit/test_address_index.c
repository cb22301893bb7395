#include "lib/read/v8/address_index.h"
#include "tests/unit/support/test.h"

#define PLACES 2000
#define STEPS 6000
#define STRIDE (UINT64_MAX / PLACES)

static void check_next(void *context, void *item)
{
	bool **next = context;

	while (!**next)
		++*next;
	assert_ptr_equal(item, (*next)++);
}

static void toggle(struct address_index *index, bool *is_in, uint64_t place)
{
	if ((is_in[place] = !is_in[place]))
		address_index_add(index, place * STRIDE, &is_in[place]);
	else
		address_index_remove(index, place * STRIDE);
}

static void check_floor(const struct address_index *index, const bool *is_in, uint64_t place)
{
	uint64_t address = place * STRIDE + (one_in(2) ? 0 : STRIDE - 1);

	while (place && !is_in[place])
		place--;
	assert_ptr_equal(address_index_floor(index, address), is_in[place] ? &is_in[place] : NULL);
}

static void an_index_finds_what_an_array_would_as_it_fills_and_empties(void **state)
{
	EACH_SEED(10)
	{
		struct address_index index = { 0 };
		bool is_in[PLACES] = { 0 }, *next = is_in;
		uint64_t step = 1 + random_below(PLACES / 10) * 10; /* coprime to PLACES */

		for (int i = 0; i < STEPS; i++) {
			toggle(&index, is_in, random_below(PLACES));
			check_floor(&index, is_in, random_below(PLACES));
		}
		address_index_visit(&index, check_next, &next);
		while (next < is_in + PLACES)
			assert_false(*next++);
		for (uint64_t i = 0; i < PLACES; i++) {
			if (is_in[i * step % PLACES])
				toggle(&index, is_in, i * step % PLACES);
			check_floor(&index, is_in, random_below(PLACES));
			/* Blocks of 32 are a quarter full or more, on average. */
			assert_true(index.block_count <= 1 + (PLACES - i) / 8);
		}
		assert_null(index.blocks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_index_finds_what_an_array_would_as_it_fills_and_empties),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
