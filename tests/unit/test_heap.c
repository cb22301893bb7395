#include "lib/base/heap.h"
#include "tests/unit/support/test.h"

#define ITEMS 300

static void each_pop_gives_a_smallest_item_once(void **state)
{
	EACH_SEED(40)
	{
		struct heap heap = { 0 };
		int64_t keys[ITEMS] = { 0 };
		bool held[ITEMS] = { false }, few_keys = one_in(2);

		for (uint32_t pushed = 0, popped = 0; popped < ITEMS;) {
			if (pushed == popped || (pushed < ITEMS && !one_in(3))) {
				keys[pushed] = few_keys ? random_between(-2, 2) : random_signed();
				held[pushed] = true;
				heap_push(&heap, keys[pushed], pushed);
				pushed++;
				continue;
			}

			uint32_t value = heap_pop(&heap);

			check(value < pushed && held[value], "%u is not in the heap", value);
			held[value] = false;
			assert_int_equal(heap.count, pushed - ++popped);
			for (uint32_t i = 0; i < pushed; i++)
				check(!held[i] || keys[i] >= keys[value], "%u is smaller", i);
		}
		heap_free(&heap);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_pop_gives_a_smallest_item_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
