/* Ordering between the CPU and a device that reads and writes memory. */
#pragma once

#if defined(__x86_64__)
/* Loads and stores keep their order here, uncached ones included. */
#define dma_before_doorbell() __asm__ volatile("" ::: "memory")
#define dma_after_flag() __asm__ volatile("" ::: "memory")
#elif defined(__aarch64__)
/* A device is in the outer shareable domain, which C11's fences do not cover. */
#define dma_before_doorbell() __asm__ volatile("dmb osh" ::: "memory")
#define dma_after_flag() __asm__ volatile("dmb oshld" ::: "memory")
#else
#error "DMA barriers are defined for x86-64 and arm64 only"
#endif
