/* The Host Memory Buffer, in which a drive without DRAM keeps its tables (Base 8.9). */
#pragma once

#include "nvme/controller.h"

struct dma_memory_spec nvme_host_memory_spec(const struct nvme_controller_info *info, bool physical,
					     int numa_node);

/* Gives the drive as much as it prefers. */
int nvme_give_host_memory(struct nvme_controller *controller, struct vn_error *error);

/* Frees it in any case, if need be by stopping the controller. Without a buffer it does nothing. */
int nvme_take_host_memory(struct nvme_controller *controller, struct vn_error *error);
