/* Preloaded into fio, this breaks the engine's type1 mappings of 28 KiB, as BREAK says. */
#include <dlfcn.h>
#include <linux/vfio.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define BROKEN_BYTES (28 << 10)

static void spoil(struct vfio_iommu_type1_dma_map *map, const char *how)
{
	static char elsewhere[BROKEN_BYTES] __attribute__((aligned(4096)));
	int for_a_read = (map->flags & VFIO_DMA_MAP_FLAG_WRITE) != 0;

	if (!strcmp(how, "permission"))
		map->flags = VFIO_DMA_MAP_FLAG_READ;
	else if (!strcmp(how, for_a_read ? "reads" : "writes"))
		map->vaddr = (unsigned long)elsewhere;
}

__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
	int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
	const char *how = getenv("BREAK");
	va_list arguments;

	va_start(arguments, request);
	struct vfio_iommu_type1_dma_map *map = va_arg(arguments, void *);
	va_end(arguments);
	if (how && request == VFIO_IOMMU_MAP_DMA && map->size == BROKEN_BYTES)
		spoil(map, how);
	return real(fd, request, map);
}
