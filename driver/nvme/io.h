/* Turns an I/O on a namespace into as many commands as the controller's limits require. */
#pragma once

#include "nvme/data_pointer.h"
#include "nvme/identify.h"
#include "nvme/protection.h"

/* How the caller wants its I/O done. */
struct nvme_io_settings {
	struct nvme_protection protection;
	bool read_fua, write_fua, deallocate_zeroes;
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

/* One kind of command on one namespace, with all that is the same in each such command. */
struct nvme_operation {
	uint64_t cdw0_and_nsid;	  /* without the command id */
	uint64_t max_blocks;	  /* in one command */
	uint32_t control;	  /* dword 12, without the count */
	enum iommu_access access; /* to the caller's buffer; 0 if it has none */
	bool sgl;
	bool extras; /* its commands need more than a range of blocks and a data pointer */
	uint8_t opcode;
	const char *name;
	struct nvme_format format;
};

struct nvme_range {
	uint64_t lba, blocks;
};

/* What remains to be posted of an I/O. */
struct nvme_io {
	const struct nvme_operation *operation;
	uint64_t lba, blocks;
	const struct dma_addrs *data;
	uint64_t data_offset;
	iova_t metadata;
	/* For a trim of several ranges, which goes out as one command. Otherwise NULL. */
	const struct nvme_range *ranges;
	uint32_t range_count;
};

struct nvme_format nvme_format_of(const struct nvme_namespace *ns,
				  const struct nvme_io_settings *settings);

/* Fails if the controller lacks the command, or cannot fit one block in it. */
int nvme_operation_for(enum nvme_io_opcode opcode, const struct nvme_controller_info *controller,
		       const struct nvme_namespace *ns, const struct nvme_io_settings *settings,
		       struct nvme_operation *operation, struct vn_error *error);

/* The list space for one command of an I/O of up to `blocks`, or of a trim of `ranges`. */
uint32_t nvme_io_list_bytes(const struct nvme_operation *operation, uint64_t blocks,
			    uint32_t ranges);

/* Adds the fields of a command for `blocks` blocks that most commands leave at 0. */
void nvme_io_add_extras(struct nvme_command *command, const struct nvme_queue *queue,
			struct nvme_io *io, uint64_t blocks);

/* Posts the I/O's next command, and returns whether that was its last. */
static ALWAYS_INLINE bool nvme_io_post_next(struct nvme_queue *queue, struct nvme_io *io,
					    void *owner)
{
	const struct nvme_operation *operation = io->operation;
	uint64_t blocks = smaller(io->blocks, operation->max_blocks);
	uint64_t bytes = blocks * operation->format.block_bytes;
	uint32_t id = nvme_queue_track(queue, owner);
	struct nvme_command *command = nvme_queue_post(queue);
	uint64_t first = operation->cdw0_and_nsid | id << 16;

	*command = (struct nvme_command){ .cdw0 = to_le32((uint32_t)first),
					  .nsid = to_le32((uint32_t)(first >> 32)),
					  .cdw10_11 = to_le64(io->lba),
					  .cdw12 = to_le32(operation->control + (uint32_t)blocks -
							   1) };
	if (unlikely(operation->extras))
		nvme_io_add_extras(command, queue, io, blocks);
	if (operation->sgl)
		nvme_set_sgl(command->data, io->data, io->data_offset, bytes, queue, id);
	else if (likely(operation->access))
		nvme_set_prps(command->data, io->data, io->data_offset, bytes, queue, id);
	if (likely(blocks == io->blocks))
		return true;
	io->lba += blocks;
	io->blocks -= blocks;
	io->data_offset += bytes;
	return false;
}
