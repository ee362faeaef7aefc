#include "dma/window.h"

#include <stdlib.h>

/* Parts are aligned to their size, as the kernel aligns the IOVAs of its own drivers. */
static uint64_t part_bytes(const struct dma_settings *settings, const struct dma_pool_shape *shape)
{
	return power_of_two_up((settings->longest_run - 1) * shape->stride +
			       dma_pool_buffer_span(shape));
}

/* At least half stay free, which keeps the search for one short. */
static uint32_t part_count(const struct dma_pool_shape *shape, uint32_t finished)
{
	return 2 * (shape->depth + finished);
}

void dma_window_needs(const struct dma_settings *settings, const struct dma_pool_shape *shape,
		      uint32_t finished, struct dma_needs *needs)
{
	uint64_t span = dma_pool_buffer_span(shape);

	needs->iova_bytes +=
		(part_count(shape, finished) + UINT64_C(1)) * part_bytes(settings, shape);
	needs->mappings += shape->depth;
	needs->pinned_bytes += shape->depth * span;
	/* In lazy mode each buffer in use can keep the rest of its run mapped. */
	if (finished)
		needs->pinned_bytes += (uint64_t)shape->depth * (settings->longest_run - 1) * span;
}

int dma_window_open(struct dma_window *window, uint32_t finished, struct vn_error *error)
{
	struct dma_mapper *mapper = &window->mapper;
	uint64_t part = part_bytes(&mapper->settings, &mapper->pool->shape);
	uint64_t sizes = mapper->device.space->limits.page_sizes;

	window->count = part_count(&mapper->pool->shape, finished);
	window->part_shift = (unsigned int)__builtin_ctzll(part);
	window->mappings = calloc(window->count, sizeof(*window->mappings));
	if (!window->mappings)
		return vn_out_of_memory(error);
	/* Where a mapping has room for a larger entry, the kernel may or may not use one. */
	if ((sizes & (2 * part - 1)) == SMALL_PAGE)
		mapper->entry_size = SMALL_PAGE;
	window->base = iommu_reserve(mapper->device.space, window->count * part, part, error);
	return window->base ? 0 : -1;
}

int dma_window_close(struct dma_window *window, struct vn_error *error)
{
	int result = 0;

	for (uint32_t i = 0; window->base && i < window->count; i++)
		if (window->mappings[i].state != DMA_MAPPING_FREE)
			result |= dma_window_unmap(window, &window->mappings[i],
						   &window->mappings[i], error);
	if (window->base && !result)
		iommu_unreserve(window->mapper.device.space, window->base,
				(uint64_t)window->count << window->part_shift);
	free(window->mappings);
	return result;
}

static iova_t iova_of(const struct dma_window *window, const struct dma_mapping *mapping)
{
	return window->base + ((uint64_t)(mapping - window->mappings) << window->part_shift);
}

struct dma_buffer *dma_sort_for_runs(const struct dma_window *window, struct dma_buffer *list)
{
	struct dma_buffer *heads[2] = { NULL, NULL };
	struct dma_buffer **tails[2] = { &heads[0], &heads[1] };
	bool batches = window->mapper.settings.longest_run > 1;

	for (struct dma_buffer *buffer = list; buffer; buffer = buffer->next) {
		bool second = batches && buffer->access == IOMMU_DEVICE_WRITES;

		buffer->mapping = NULL;
		*tails[second] = buffer;
		tails[second] = &buffer->next;
	}
	*tails[1] = NULL;
	*tails[0] = heads[1];
	return heads[0];
}

struct dma_run dma_take_run(const struct dma_window *window, struct dma_buffer **list)
{
	struct dma_buffer *first = *list, *last = first;
	struct dma_run run = { .first = first,
			       .host = first->host - (uintptr_t)first->host % SMALL_PAGE,
			       .buffers = 1 };

	for (; run.buffers < window->mapper.settings.longest_run && last->next &&
	       last->next->slot == last->slot + 1 && last->next->access == last->access;
	     run.buffers++)
		last = last->next;
	run.bytes = (uint32_t)align_up((uint64_t)(last->host - run.host) + last->bytes, SMALL_PAGE);
	*list = last->next;
	return run;
}

struct dma_mapping *dma_window_claim(struct dma_window *window, const struct dma_run *run)
{
	struct dma_mapping *mapping;

	do {
		mapping = &window->mappings[window->cursor];
		if (++window->cursor == window->count)
			window->cursor = 0;
	} while (mapping->state != DMA_MAPPING_FREE);
	*mapping = (struct dma_mapping){ .host = run->host,
					 .bytes = run->bytes,
					 .state = DMA_MAPPING_LIVE,
					 .access = (uint8_t)run->first->access };
	return mapping;
}

int dma_window_map(struct dma_window *window, const struct dma_mapping *mapping,
		   struct vn_error *error)
{
	struct dma_mapper *mapper = &window->mapper;
	uint64_t start = now_ns();
	int result = iommu_map(mapper->device.space, mapping->host, iova_of(window, mapping),
			       mapping->bytes, (enum iommu_access)mapping->access, error);

	mapper->counters.map_ns += now_ns() - start;
	mapper->counters.maps++;
	return result;
}

void dma_window_assign(const struct dma_window *window, struct dma_mapping *mapping,
		       const struct dma_run *run)
{
	struct dma_buffer *buffer = run->first;
	iova_t iova = iova_of(window, mapping);

	mapping->buffers = mapping->unfinished = run->buffers;
	for (uint16_t i = 0; i < run->buffers; i++, buffer = buffer->next) {
		buffer->mapping = mapping;
		buffer->view =
			(struct dma_view){ .start = iova + (uint64_t)(buffer->host - run->host) };
	}
}

int dma_window_unmap(struct dma_window *window, struct dma_mapping *first, struct dma_mapping *last,
		     struct vn_error *error)
{
	struct dma_mapper *mapper = &window->mapper;
	iova_t iova = iova_of(window, first);
	uint64_t mapped = 0;

	for (struct dma_mapping *mapping = first; mapping <= last; mapping++) {
		mapped += mapping->bytes;
		mapping->state = DMA_MAPPING_FREE;
	}
	uint64_t start = now_ns();
	int result = iommu_unmap(mapper->device.space, iova,
				 iova_of(window, last) + last->bytes - iova, mapped, error);

	mapper->counters.unmap_ns += now_ns() - start;
	mapper->counters.unmaps++;
	return result;
}
