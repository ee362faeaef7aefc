/* No mapping may cover an aligned block that the kernel could merge into a larger entry. */
#include "dma/physical.h"
#include "dma/region.h"
#include "testing.h"

/* What tests/CMakeLists.txt takes for "skipped". */
#define SKIPPED 77

static uint64_t block, mappings, mapped_bytes;
static bool incomplete;

static bool is_contiguous_and_aligned(const char *host)
{
	iova_t pages[2];

	/* Without the page map, nothing is known, and the region must say so. */
	return physical_read_addresses(host, SMALL_PAGE, 2, pages) && !(pages[0] % block) &&
	       pages[1] == pages[0] + SMALL_PAGE;
}

static int record(struct iommu_space *space, void *host, iova_t iova, uint64_t bytes,
		  enum iommu_access access)
{
	bool every_block_counts = space->id;

	(void)access;
	for (iova_t at = align_up(iova, block); at + block <= iova + bytes; at += block)
		assert_false(every_block_counts ||
			     is_contiguous_and_aligned((char *)host + (at - iova)));
	mappings++;
	mapped_bytes += bytes;
	return 0;
}

static int forget(struct iommu_space *space, iova_t iova, uint64_t bytes, uint64_t *removed)
{
	(void)space;
	(void)iova;
	(void)bytes;
	*removed = mapped_bytes;
	return 0;
}

/* A small pool is cut in every block; a large one only where its pages are adjacent. */
static void check(uint64_t pages, uint64_t copies, uint64_t larger_entry, bool small)
{
	static const struct iommu_backend backend = { .map = record, .unmap = forget };
	struct iommu_space space = { .backend = &backend,
				     .limits = { true, SMALL_PAGE | larger_entry, 0, 0 },
				     .id = small };
	struct dma_memory_spec spec = { pages * SMALL_PAGE, SMALL_PAGE, -1, false };
	struct dma_device device = { .space = &space };
	struct dma_footprint footprint = { 0 };
	struct dma_memory memory;
	struct dma_region region;
	struct vn_error error;
	iova_t page;

	block = larger_entry;
	mappings = mapped_bytes = 0;
	assert_true(
		iova_add_range(&space.iovas, MIB + random_below(1024) * SMALL_PAGE, UINT64_MAX));
	assert_int_equal(dma_memory_allocate(&memory, &spec, &error), 0);
	assert_int_equal(dma_region_footprint(&spec, copies, &space.limits, &footprint, &error), 0);
	assert_int_equal(dma_region_open(&region, &memory, copies, &device, &error), 0);
	assert_int_equal(mapped_bytes, copies * spec.bytes);
	assert_true(!small || mappings <= footprint.mappings);
	bool known = small || physical_read_addresses(memory.host, SMALL_PAGE, 1, &page);

	assert_int_equal(region.entry_size, known ? SMALL_PAGE : 0);
	assert_int_equal(dma_region_close(&region, &error), 0);
	dma_memory_free(&memory);
	iova_destroy(&space.iovas);
}

static void entries_keep_the_size_of_the_pages(void **state)
{
	(void)state;
	for (int round = 0; round < 40; round++) {
		check(1 + random_below(200), 1 + random_below(3), 8 * KIB, true);
		check(1 + random_below(2000), 1 + random_below(3), 2 * MIB, true);
	}
}

static void a_large_pool_is_cut_where_its_pages_are_adjacent(void **state)
{
	char on_the_stack = 0;
	iova_t page;

	(void)state;
	/* Also without the page map, this shows that the region claims no entry size. */
	check(8192, 1, 8 * KIB, false);
	if (physical_read_addresses(&on_the_stack, SMALL_PAGE, 1, &page))
		return;
	print_message("Only root can read the page map, so the cuts were not checked.\n");
	incomplete = true;
	skip();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_keep_the_size_of_the_pages),
		cmocka_unit_test(a_large_pool_is_cut_where_its_pages_are_adjacent),
	};

	if (cmocka_run_group_tests(tests, NULL, NULL))
		return 1;
	return incomplete ? SKIPPED : 0;
}
