#include "nvme/data_pointer.h"
#include "testing.h"

#define MAX_PAGES 1600
#define LIST_PAGES 16

/* Data and list pages at addresses that are nowhere contiguous. */
static iova_t data_pages[MAX_PAGES + 2], list_pages[LIST_PAGES];

struct expectation {
	struct nvme_queue queue;
	uint64_t list_start, position;
};

static const void *list_at(void *context, uint64_t address)
{
	const struct expectation *expected = context;

	for (uint64_t page = 0; page < LIST_PAGES; page++) {
		uint64_t offset = page * SMALL_PAGE + address % SMALL_PAGE;

		if (list_pages[page] == address - address % SMALL_PAGE) {
			/* Inside this command's own list. */
			assert_in_range(offset, expected->list_start,
					expected->list_start + expected->queue.shape.list_bytes -
						8);
			return expected->queue.memory.host + offset;
		}
	}
	return NULL;
}

static void check_piece(void *context, uint64_t address, uint64_t bytes)
{
	struct expectation *expected = context;

	assert_int_equal(address, data_pages[expected->position / SMALL_PAGE] +
					  expected->position % SMALL_PAGE);
	expected->position += bytes;
}

static void check(uint64_t offset, uint64_t bytes)
{
	static uint64_t memory[LIST_PAGES * SMALL_PAGE / 8];
	struct dma_addrs data = { data_pages, 0, SMALL_PAGE_SHIFT };
	uint32_t id = (uint32_t)random_below(4), list_bytes = nvme_prp_list_bytes(bytes);
	struct expectation expected = { .queue = { .index_mask = 3,
						   .shape.list_bytes = list_bytes,
						   .memory.host = (char *)memory,
						   .region.addrs = { list_pages, 0,
								     SMALL_PAGE_SHIFT } },
					.list_start = (uint64_t)id * list_bytes,
					.position = offset };
	struct prp_walk walk = { list_at, check_piece, &expected };
	le64 pointer[2] = { { 0 }, { 0 } };

	nvme_set_prps(pointer, &data, offset, bytes, &expected.queue, id);
	assert_true(model_walk_prps(&walk, pointer[0].raw, pointer[1].raw, bytes));
	assert_int_equal(expected.position, offset + bytes);
}

static void every_page_count_at_its_edges(void **state)
{
	static const uint64_t offsets[] = { 0, 4, 512, 4092 };

	(void)state;
	for (uint64_t pages = 1; pages <= MAX_PAGES; pages++)
		for (size_t i = 0; i < COUNT_OF(offsets); i++) {
			check(offsets[i], pages * SMALL_PAGE - offsets[i]);
			check(offsets[i], pages * SMALL_PAGE - offsets[i] + 4);
			check(offsets[i], pages * SMALL_PAGE);
		}
}

static void random_offsets_and_lengths(void **state)
{
	(void)state;
	for (int round = 0; round < 3000; round++)
		check(4 * random_below(SMALL_PAGE / 4),
		      4 + 4 * random_below((round % 2 ? 4 : MAX_PAGES) * SMALL_PAGE / 4));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_page_count_at_its_edges),
					    cmocka_unit_test(random_offsets_and_lengths) };

	for (size_t i = 0; i < COUNT_OF(data_pages); i++)
		data_pages[i] = (1 + random_below(UINT64_C(1) << 36)) * SMALL_PAGE;
	for (size_t i = 0; i < LIST_PAGES; i++)
		list_pages[i] = (UINT64_C(1) << 50) - 3 * i * SMALL_PAGE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
