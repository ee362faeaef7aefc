/* Turns an I/O on a namespace into as many commands as the controller's limits require. */
#pragma once

#include "nvme/data_pointer.h"
#include "nvme/identify.h"
#include "nvme/protection.h"

/* How the caller wants its I/O done. */
struct nvme_io_settings {
	struct nvme_protection protection;
	bool read_fua, write_fua, deallocate_zeroes;
	bool places_data; /* each write names a placement id */
	bool sgl;
	bool scattered; /* buffers may have a separate address for every page */
};

/* A namespace, as buffers and commands see it. */
struct nvme_format {
	uint32_t nsid;
	uint32_t block_bytes;	 /* in the data buffer */
	uint32_t metadata_bytes; /* for each block, in a buffer of its own */
	uint64_t blocks;
	bool tagged;
	uint32_t application_tags; /* dword 15 */
	uint64_t reference_mask;
};

enum nvme_pointer {
	NVME_POINTER_NONE,
	NVME_POINTER_PRPS,
	NVME_POINTER_SGL,
};

/* One kind of command on one namespace, with all that is the same in each such command. */
struct nvme_operation {
	uint64_t cdw0_and_nsid;	  /* without the command id */
	uint64_t max_blocks;	  /* in one command */
	uint32_t control;	  /* dword 12, without the count */
	enum iommu_access access; /* to the caller's buffer; 0 if it has none */
	enum nvme_pointer pointer;
	bool has_extras; /* its commands need more than a range of blocks and a data pointer */
	uint8_t opcode;
	const char *name;
	uint64_t stripe_blocks; /* no command crosses a multiple of this, unless it is 0 */
	struct nvme_format format;
};

struct nvme_range {
	uint64_t lba, blocks;
};

/* What only some commands need. */
struct nvme_extras {
	iova_t metadata;
	/* For a trim of several ranges, which goes out as one command. Otherwise NULL. */
	const struct nvme_range *ranges;
	uint32_t range_count;
	uint16_t placement_id;
};

/* What remains to be posted of an I/O that may take several commands. */
struct nvme_io {
	const struct nvme_operation *operation;
	uint64_t lba, blocks;
	const struct dma_addrs *data;
	uint64_t data_offset;
	struct nvme_extras extras;
};

struct nvme_format nvme_format_of(const struct nvme_namespace *ns,
				  const struct nvme_io_settings *settings);

/* Fails if the controller lacks the command, or cannot fit one block in it. */
int nvme_operation_for(enum nvme_io_opcode opcode, const struct nvme_controller_info *controller,
		       const struct nvme_namespace *ns, const struct nvme_io_settings *settings,
		       struct nvme_operation *operation, struct vn_error *error);

/* The list space for one command of an I/O of up to `blocks`. */
uint32_t nvme_io_list_bytes(const struct nvme_operation *operation, uint64_t blocks);

void nvme_io_add_extras(struct nvme_command *command, const struct nvme_queue *queue,
			const struct nvme_operation *operation, const struct nvme_extras *extras);

/*
 * Every I/O command is made here. The data is at `offset` in `data`. The stores are plain ones:
 * non-temporal stores were no faster, natively or in the lab.
 */
static ALWAYS_INLINE void nvme_io_post(struct nvme_queue *queue,
				       const struct nvme_operation *operation,
				       struct nvme_range range, const struct dma_addrs *data,
				       uint64_t offset, const struct nvme_extras *extras,
				       void *owner)
{
	uint64_t bytes = range.blocks * operation->format.block_bytes;
	uint32_t id = nvme_queue_track(queue, owner);
	struct nvme_command *command = nvme_queue_post(queue);
	uint64_t first = operation->cdw0_and_nsid | id << 16;

	*command = (struct nvme_command){ .cdw0 = to_le32((uint32_t)first),
					  .nsid = to_le32((uint32_t)(first >> 32)),
					  .cdw10_11 = to_le64(range.lba),
					  .cdw12 = to_le32(operation->control +
							   (uint32_t)range.blocks - 1) };
	if (likely(operation->pointer == NVME_POINTER_PRPS))
		nvme_set_prps(command->data, data, offset, bytes, queue, id);
	else if (operation->pointer == NVME_POINTER_SGL)
		nvme_set_sgl(command->data, data, offset, bytes, queue, id);
	if (unlikely(operation->has_extras))
		nvme_io_add_extras(command, queue, operation, extras);
}

/* Posts as much of the I/O as fits one command, and returns whether that was all. */
bool nvme_io_post_next(struct nvme_queue *queue, struct nvme_io *io, void *owner);
