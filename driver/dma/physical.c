#include "dma/physical.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <mntent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/units.h"

#define FILE_PREFIX "vfio-nvme."
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_FRAME ((UINT64_C(1) << 55) - 1)

/* Reads the next writable hugetlbfs mount into `directory`; returns its page size, or 0. */
static uint64_t next_mount(FILE *mounts, char directory[PATH_MAX])
{
	char strings[2 * PATH_MAX];
	struct mntent entry;
	struct statfs status;

	while (mounts && getmntent_r(mounts, &entry, strings, sizeof(strings))) {
		if (strcmp(entry.mnt_type, "hugetlbfs") != 0 || access(entry.mnt_dir, W_OK) ||
		    statfs(entry.mnt_dir, &status))
			continue;
		snprintf(directory, PATH_MAX, "%s", entry.mnt_dir);
		return (uint64_t)status.f_bsize;
	}
	return 0;
}

static int find_mount(uint64_t page_size, char directory[PATH_MAX], struct vn_error *error)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char size[24];
	uint64_t found;

	while ((found = next_mount(mounts, directory)) && found != page_size)
		;
	if (mounts)
		endmntent(mounts);
	if (found)
		return 0;
	snprintf(size, sizeof(size), "%" PRIu64 "%c", page_size / (page_size < GIB ? MIB : GIB),
		 page_size < GIB ? 'M' : 'G');
	return vn_fail(error, ENOENT,
		       "iommu_mode=none needs a writable hugetlbfs with %s pages. Mount one: "
		       "mkdir -p /dev/hugepages%s && mount -t hugetlbfs -o pagesize=%s none "
		       "/dev/hugepages%s.",
		       SIZE_TEXT(page_size), size, size, size);
}

int physical_check_mount(uint64_t page_size, struct vn_error *error)
{
	char directory[PATH_MAX];

	return find_mount(page_size, directory, error);
}

int physical_create_file(struct physical_memory *memory, uint64_t bytes, uint64_t page_size,
			 struct vn_error *error)
{
	char directory[PATH_MAX];

	if (find_mount(page_size, directory, error))
		return -1;
	memory->file_fd = descriptor_open(directory, O_TMPFILE | O_RDWR);
	if (memory->file_fd < 0 || ftruncate(memory->file_fd, (off_t)bytes))
		return vn_fail(error, errno, "cannot create a file in %s: %s.", directory,
			       strerror(errno));
	return 0;
}

/* Registering buffers with io_uring is a long-term pin that needs no driver. */
static int pin(struct physical_memory *memory, char *host, uint64_t bytes)
{
	struct io_uring_params parameters = { 0 };
	uint64_t count = divide_up(bytes, GIB);

	memory->pin_fd = UNSHARED_FD((int)syscall(SYS_io_uring_setup, 1, &parameters));
	struct iovec *pieces = memory->pin_fd < 0 ? NULL : calloc(count, sizeof(*pieces));
	if (!pieces)
		return -1;
	for (uint64_t i = 0; i < count; i++)
		pieces[i] = (struct iovec){ host + i * GIB, smaller(GIB, bytes - i * GIB) };
	long result = syscall(SYS_io_uring_register, memory->pin_fd, IORING_REGISTER_BUFFERS,
			      pieces, count);
	free(pieces);
	return result ? -1 : 0;
}

void physical_unpin(struct physical_memory *memory)
{
	/* A close alone unpins later, and the next job would find the pages still taken. */
	if (memory->pin_fd >= 0)
		syscall(SYS_io_uring_register, memory->pin_fd, IORING_UNREGISTER_BUFFERS, NULL, 0);
	descriptor_close(&memory->pin_fd);
}

bool physical_read_addresses(const char *host, uint64_t step, uint64_t count, iova_t *addresses)
{
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	bool known = fd >= 0;

	for (uint64_t done = 0, run; known && done < count; done += run) {
		uint64_t page = ((uintptr_t)host + done * step) / base_page_size;

		run = step == base_page_size ? smaller(count - done, MIB) : 1;
		known = pread(fd, &addresses[done], run * sizeof(*addresses),
			      (off_t)(page * sizeof(*addresses))) ==
			(ssize_t)(run * sizeof(*addresses));
	}
	for (uint64_t i = 0; known && i < count; i++) {
		known = addresses[i] & PAGEMAP_PRESENT && addresses[i] & PAGEMAP_FRAME;
		addresses[i] = (addresses[i] & PAGEMAP_FRAME) * base_page_size;
	}
	if (fd >= 0)
		close(fd);
	return known;
}

int physical_pin_and_translate(struct physical_memory *memory, char *host, uint64_t bytes,
			       uint64_t page_size, struct vn_error *error)
{
	uint64_t count = bytes / page_size;

	if (pin(memory, host, bytes))
		return vn_fail(error, errno,
			       "cannot pin %s through io_uring: %s. Allow io_uring (sysctl "
			       "kernel.io_uring_disabled=0), and check the memlock limit.",
			       SIZE_TEXT(bytes), strerror(errno));
	memory->pages = calloc(count, sizeof(*memory->pages));
	if (!memory->pages)
		return vn_out_of_memory(error);
	if (!physical_read_addresses(host, page_size, count, memory->pages))
		return vn_fail(
			error, EPERM,
			"no permission to read physical addresses. Run iommu_mode=none as root.");
	return 0;
}

char *physical_hold_for(const struct physical_memory *memory, uint64_t page_size,
			const struct pci_address *device, struct vn_error *error)
{
	static atomic_uint serial;
	char directory[PATH_MAX], file[32], *path;

	if (find_mount(page_size, directory, error))
		return NULL;
	if (asprintf(&path, "%s/" FILE_PREFIX "%s.%d.%u", directory, device->name, getpid(),
		     serial++) < 0) {
		(void)vn_out_of_memory(error);
		return NULL;
	}
	snprintf(file, sizeof(file), "/proc/self/fd/%d", memory->file_fd);
	if (!linkat(AT_FDCWD, file, AT_FDCWD, path, AT_SYMLINK_FOLLOW))
		return path;
	vn_error_set(error, errno, "cannot create %s: %s.", path, strerror(errno));
	free(path);
	return NULL;
}

static void remove_with_prefix(const char *path, const char *prefix)
{
	DIR *directory = opendir(path);
	const struct dirent *entry;

	if (!directory)
		return;
	while ((entry = readdir(directory)))
		if (!strncmp(entry->d_name, prefix, strlen(prefix)))
			unlinkat(dirfd(directory), entry->d_name, 0);
	closedir(directory);
}

void physical_release_leftovers(const struct pci_address *device)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char directory[PATH_MAX], prefix[48];

	snprintf(prefix, sizeof(prefix), FILE_PREFIX "%s.", device->name);
	while (next_mount(mounts, directory))
		remove_with_prefix(directory, prefix);
	if (mounts)
		endmntent(mounts);
}
