#include "dma/footprint.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/textfile.h"
#include "base/units.h"

struct huge_pool {
	char directory[96];
	uint64_t total, free;
};

void dma_footprint_add(struct dma_footprint *total, const struct dma_footprint *more)
{
	total->small_bytes += more->small_bytes;
	total->pages_2m += more->pages_2m;
	total->pages_1g += more->pages_1g;
	total->pages_pmd += more->pages_pmd;
	total->pinned_bytes += more->pinned_bytes;
	total->mappings += more->mappings;
	total->iova_bytes += more->iova_bytes;
	total->shared_mappings = larger(total->shared_mappings, more->shared_mappings);
	total->shared_pinned_bytes = larger(total->shared_pinned_bytes, more->shared_pinned_bytes);
}

static uint64_t read_count(const char *directory, const char *name)
{
	char text[24];

	read_text(text, sizeof(text), "%s/%s", directory, name);
	return strtoull(text, NULL, 10);
}

static struct huge_pool read_huge_pool(uint64_t page_size, int numa_node)
{
	struct huge_pool pool;
	char parent[48] = "/sys/kernel/mm";

	if (numa_node >= 0)
		snprintf(parent, sizeof(parent), "/sys/devices/system/node/node%d", numa_node);
	snprintf(pool.directory, sizeof(pool.directory), "%s/hugepages/hugepages-%" PRIu64 "kB",
		 parent, page_size / KIB);
	pool.total = read_count(pool.directory, "nr_hugepages");
	pool.free = read_count(pool.directory, "free_hugepages");
	pool.free -= smaller(pool.free, read_count(pool.directory, "resv_hugepages"));
	return pool;
}

int dma_fail_huge_pages(uint64_t page_size, uint64_t wanted, int numa_node, struct vn_error *error)
{
	struct huge_pool pool = read_huge_pool(page_size, numa_node);
	char place[40] = "";

	if (numa_node >= 0)
		snprintf(place, sizeof(place), " on NUMA node %d", numa_node);
	return vn_fail(error, ENOMEM,
		       "too few huge pages: %" PRIu64 " of %s are needed%s, and %" PRIu64
		       " are free. Reserve them (echo %" PRIu64
		       " > %s/nr_hugepages) or lower dma_pool_size.",
		       wanted, SIZE_TEXT(page_size), place, pool.free,
		       pool.total - pool.free + wanted, pool.directory);
}

static int check_huge_pages(uint64_t page_size, uint64_t wanted, int numa_node,
			    struct vn_error *error)
{
	if (!wanted || read_huge_pool(page_size, numa_node).free >= wanted)
		return 0;
	return dma_fail_huge_pages(page_size, wanted, numa_node, error);
}

/* Reads a line like "MemAvailable: 123 kB" from a file in /proc. */
static uint64_t read_kilobytes(const char *path, const char *label, uint64_t otherwise)
{
	char text[4096];

	read_text(text, sizeof(text), "%s", path);
	const char *line = strstr(text, label);
	return line ? strtoull(line + strlen(label), NULL, 10) * KIB : otherwise;
}

/* Memory that is bound to a node cannot come from another, so the OOM killer would step in. */
static int check_node(uint64_t bytes, int numa_node, struct vn_error *error)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/meminfo", numa_node);
	/* A node has no MemAvailable. This is the most that reclaim could make free. */
	uint64_t available = read_kilobytes(path, "MemFree:", UINT64_MAX / 2) +
			     read_kilobytes(path, "Active(file):", 0) +
			     read_kilobytes(path, "Inactive(file):", 0) +
			     read_kilobytes(path, "KReclaimable:", 0);

	if (bytes <= available)
		return 0;
	return vn_fail(error, ENOMEM,
		       "too little memory on NUMA node %d: buffers need %s, and %s is available. "
		       "Lower dma_pool_size, iodepth or bs, or place them with numa_mem_policy.",
		       numa_node, SIZE_TEXT(bytes), SIZE_TEXT(available));
}

int dma_check_memory(const struct dma_footprint *footprint, int numa_node, struct vn_error *error)
{
	uint64_t available = read_kilobytes("/proc/meminfo", "MemAvailable:", UINT64_MAX);

	if (footprint->small_bytes > available)
		return vn_fail(error, ENOMEM,
			       "too little memory: buffers need %s, and %s is available. "
			       "Lower dma_pool_size, iodepth or bs.",
			       SIZE_TEXT(footprint->small_bytes), SIZE_TEXT(available));
	if ((numa_node >= 0 && check_node(footprint->small_bytes, numa_node, error)) ||
	    check_huge_pages(2 * MIB, footprint->pages_2m, numa_node, error) ||
	    check_huge_pages(pmd_page_size(), footprint->pages_pmd, numa_node, error))
		return -1;
	return check_huge_pages(GIB, footprint->pages_1g, numa_node, error);
}

static bool may_lock_any_amount(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	char users[80];

	/* A capability in a user namespace, as in a rootless container, does not count here. */
	if (read_text(users, sizeof(users), "/proc/self/uid_map") && !strstr(users, "4294967295"))
		return false;
	return !syscall(SYS_capget, &header, sets) && sets[0].effective & 1U << CAP_IPC_LOCK;
}

int dma_check_memlock(uint64_t pinned_bytes, struct vn_error *error)
{
	struct rlimit limit;

	pinned_bytes += read_kilobytes("/proc/self/status", "VmLck:", 0);
	if (getrlimit(RLIMIT_MEMLOCK, &limit) || pinned_bytes <= limit.rlim_cur ||
	    may_lock_any_amount())
		return 0;
	return vn_fail(error, ENOMEM,
		       "cannot pin %s: the memlock limit is %s. Raise it (ulimit -l %" PRIu64
		       ") or lower dma_pool_size, iodepth or lazy_batch.",
		       SIZE_TEXT(pinned_bytes), SIZE_TEXT(limit.rlim_cur),
		       align_up(pinned_bytes, MIB) / KIB);
}
