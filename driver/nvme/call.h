/* Runs one command, and waits for it. Not for timed I/O. */
#pragma once

#include "nvme/health.h"

struct nvme_call {
	const char *name;	     /* for messages */
	struct nvme_command command; /* without its id or data pointer */
	uint8_t *data;		     /* one page, in the direction of the opcode, or NULL */
	/* Set by the call. */
	uint32_t result;
	uint16_t status; /* 0 after a failure means that the controller has failed */
};

/*
 * For a queue of nvme_control_shape, whose lock the caller holds. While the drive answers that it
 * is not ready yet, the command is repeated, for as long as one command may take.
 */
int nvme_call(struct nvme_controller *controller, struct nvme_queue *queue, struct nvme_call *call,
	      struct vn_error *error);

/* The same, on the admin queue. */
int nvme_admin(struct nvme_controller *controller, struct nvme_call *call, struct vn_error *error);

bool nvme_not_ready_yet(uint16_t status);

static inline struct nvme_call nvme_admin_call(const char *name, uint32_t opcode, uint32_t cdw10,
					       uint32_t cdw11)
{
	return (struct nvme_call){ .name = name,
				   .command = { .cdw0 = to_le32(opcode),
						.cdw10_11 =
							to_le64(cdw10 | (uint64_t)cdw11 << 32) } };
}
