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
	bool sgl, tagged;
	uint32_t application_tags; /* dword 15 */
	uint64_t reference_mask;
};

struct nvme_operation {
	const char *name;
	uint8_t opcode;
	enum iommu_access access; /* to the caller's buffer; 0 if it has none */
	uint32_t control;	  /* dword 12, without the count */
	uint64_t most_blocks;	  /* in one command */
};

struct nvme_range {
	uint64_t lba, blocks;
};

struct nvme_io {
	const struct nvme_operation *operation;
	uint64_t lba, blocks;
	uint64_t posted_blocks;
	const struct dma_view *data;
	iova_t metadata;
	/* For a trim of several ranges, which goes out as one command. */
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
uint32_t nvme_io_list_bytes(const struct nvme_format *format,
			    const struct nvme_operation *operation, uint64_t blocks,
			    uint32_t ranges);

/* Posts the I/O's next command, and returns whether that was its last. */
bool nvme_io_post_next(struct nvme_queue *queue, const struct nvme_format *format,
		       struct nvme_io *io, void *owner);

/* Whether nvme_io_post_whole can be used: PRPs, and no metadata buffer or protection. */
static inline bool nvme_format_is_plain(const struct nvme_format *format)
{
	return !format->sgl && !format->tagged && !format->metadata_bytes &&
	       !(format->block_bytes & (format->block_bytes - 1));
}

/* The usual case: a read or write that fits one command. */
static inline void nvme_io_post_whole(struct nvme_queue *queue, const struct nvme_format *format,
				      const struct nvme_operation *operation, uint64_t lba,
				      uint32_t blocks, const struct dma_view *data, uint64_t offset,
				      uint64_t bytes, void *owner)
{
	uint32_t id = nvme_queue_track(queue, owner);
	struct nvme_command *command = nvme_queue_post(queue);

	*command = (struct nvme_command){ .head = to_le32(id << 16 | operation->opcode),
					  .nsid = to_le32(format->nsid),
					  .dwords10_11 = to_le64(lba),
					  .dword12 = to_le32(operation->control | (blocks - 1)) };
	nvme_set_prps(command->data, data, offset, bytes, queue, id);
}
