/* The kernel's pages, which are also the least that it maps for DMA. */
#pragma once

#include <stdint.h>

/* 4 KiB, or on arm64 also 16 or 64 KiB. It is set before any other code runs. */
extern uint64_t base_page_size;

/* What one entry of the second-lowest page table covers: 2, 32 or 512 MiB. */
static inline uint64_t pmd_page_size(void)
{
	return base_page_size * (base_page_size / sizeof(uint64_t));
}

/* mmap of memory to read and write, at an address that the kernel chooses. */
void *pages_map(uint64_t bytes, int flags, int fd);
