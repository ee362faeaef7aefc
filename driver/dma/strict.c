/* A buffer is mapped before its command goes out, and unmapped before its owner gets it back. */
#include "dma/window.h"

static int strict_needs(const struct dma_settings *settings, const struct dma_pool_shape *shape,
			const struct iommu_limits *limits, struct dma_needs *needs,
			struct vn_error *error)
{
	(void)limits;
	(void)error;
	dma_window_needs(settings, shape, 0, needs);
	return 0;
}

static int strict_open(struct dma_mapper *mapper, struct vn_error *error)
{
	return dma_window_open((struct dma_window *)mapper, 0, error);
}

static int strict_close(struct dma_mapper *mapper, struct vn_error *error)
{
	return dma_window_close((struct dma_window *)mapper, error);
}

static int strict_map(struct dma_mapper *mapper, struct dma_buffer *list, struct vn_error *error)
{
	struct dma_window *window = (struct dma_window *)mapper;

	for (list = dma_sort_for_runs(window, list); list;) {
		struct dma_run run = dma_take_run(window, &list);
		struct dma_mapping *mapping = dma_window_claim(window, &run);

		if (dma_window_map(window, mapping, error)) {
			mapping->state = DMA_MAPPING_FREE;
			return -1;
		}
		dma_window_assign(window, mapping, &run);
	}
	return 0;
}

static int strict_release(struct dma_mapper *mapper, struct dma_buffer *buffer,
			  struct dma_buffer **freed, struct vn_error *error)
{
	struct dma_mapping *mapping = buffer->mapping;

	if (!mapping)
		return 0;
	/* A mapping cannot go in parts, so its buffers wait for the last of them. */
	buffer->next = mapping->held;
	mapping->held = buffer;
	if (--mapping->unfinished) {
		*freed = NULL;
		return 0;
	}
	/* Back in the order in which they finished. */
	for (*freed = NULL; (buffer = mapping->held); *freed = buffer) {
		mapping->held = buffer->next;
		buffer->next = *freed;
	}
	return dma_window_unmap((struct dma_window *)mapper, mapping, mapping, error);
}

const struct dma_policy dma_strict = {
	.name = "strict",
	.state_bytes = sizeof(struct dma_window),
	.needs = strict_needs,
	.open = strict_open,
	.close = strict_close,
	.map = strict_map,
	.release = strict_release,
};
