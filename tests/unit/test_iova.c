#include "testing.h"

#define PAGES 2048

enum page {
	RESERVED,
	AVAILABLE,
	TAKEN
};

static bool fits(const enum page *pages, uint64_t start, uint64_t count)
{
	for (uint64_t page = start; page < start + count; page++)
		if (page >= PAGES || pages[page] != AVAILABLE)
			return false;
	return true;
}

static void mark(enum page *pages, uint64_t start, uint64_t count, enum page state)
{
	while (count--)
		pages[start + count] = state;
}

/* The allocator must do just what a search of a page-by-page map does. */
static void allocation_matches_a_page_map(void **state)
{
	static const uint64_t ranges[][2] = { { 1500, 2000 }, { 0, 700 }, { 710, 1400 } };
	struct iova_allocator allocator = { 0 };
	enum page pages[PAGES] = { RESERVED };
	struct {
		uint64_t start, count;
	} held[64] = { { 0, 0 } };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(ranges); i++) {
		assert_true(iova_add_range(&allocator, ranges[i][0] * SMALL_PAGE,
					   ranges[i][1] * SMALL_PAGE - 1));
		mark(pages, ranges[i][0], ranges[i][1] - ranges[i][0], AVAILABLE);
	}
	mark(pages, 0, MIB / SMALL_PAGE, RESERVED);
	uint64_t total = iova_free_bytes(&allocator);

	for (uint64_t step = 0; step < 20000 + COUNT_OF(held); step++) {
		size_t slot = step < 20000 ? random_below(COUNT_OF(held)) : step - 20000;
		uint64_t count = 1 + random_below(90), alignment = 1U << random_below(7), start = 0;

		if (held[slot].start) {
			assert_true(iova_release(&allocator, held[slot].start * SMALL_PAGE,
						 held[slot].count * SMALL_PAGE));
			mark(pages, held[slot].start, held[slot].count, AVAILABLE);
			held[slot].start = 0;
		} else if (step < 20000) {
			while (start < PAGES && !fits(pages, start, count))
				start += alignment;
			held[slot].start = start % PAGES;
			held[slot].count = count;
			assert_int_equal(iova_allocate(&allocator, count * SMALL_PAGE,
						       alignment * SMALL_PAGE),
					 held[slot].start * SMALL_PAGE);
			mark(pages, start, held[slot].start ? count : 0, TAKEN);
		}
	}
	assert_int_equal(iova_free_bytes(&allocator), total);
	assert_int_equal(allocator.count, COUNT_OF(ranges));
	iova_destroy(&allocator);
}

static void ranges_at_the_ends_of_the_address_space_do_not_overflow(void **state)
{
	struct iova_allocator allocator = { 0 };

	(void)state;
	assert_true(iova_add_range(&allocator, UINT64_MAX - 100, UINT64_MAX));
	assert_true(iova_add_range(&allocator, 0, MIB + 100));
	assert_int_equal(iova_allocate(&allocator, SMALL_PAGE, SMALL_PAGE), 0);
	assert_true(iova_add_range(&allocator, 2 * MIB + 1, UINT64_MAX));
	assert_int_equal(iova_allocate(&allocator, SMALL_PAGE, SMALL_PAGE), 2 * MIB + SMALL_PAGE);
	assert_int_equal(iova_allocate(&allocator, UINT64_MAX - MIB, GIB), 0);
	iova_destroy(&allocator);
}

static void excluded_pages_are_never_handed_out(void **state)
{
	(void)state;
	for (int round = 0; round < 200; round++) {
		struct iova_allocator allocator = { 0 };
		enum page pages[PAGES] = { RESERVED };

		assert_true(iova_add_range(&allocator, 0, PAGES * SMALL_PAGE - 1));
		mark(pages, MIB / SMALL_PAGE, PAGES - MIB / SMALL_PAGE, AVAILABLE);
		for (int window = 0; window < 12; window++) {
			uint64_t first = random_below((PAGES - 300) * SMALL_PAGE);
			uint64_t last = first + random_below(UINT64_C(2) << random_below(20));

			assert_true(iova_exclude(&allocator, first, last));
			mark(pages, first / SMALL_PAGE, last / SMALL_PAGE - first / SMALL_PAGE + 1,
			     RESERVED);
		}
		for (uint64_t page = 0; page < PAGES; page++)
			if (pages[page] == AVAILABLE)
				assert_int_equal(iova_allocate(&allocator, SMALL_PAGE, SMALL_PAGE),
						 page * SMALL_PAGE);
		assert_int_equal(iova_free_bytes(&allocator), 0);
		iova_destroy(&allocator);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allocation_matches_a_page_map),
		cmocka_unit_test(excluded_pages_are_never_handed_out),
		cmocka_unit_test(ranges_at_the_ends_of_the_address_space_do_not_overflow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
