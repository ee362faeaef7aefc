/* Commands that are waited for: Identify, and making and deleting queues. */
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

/* Runs one command on a queue of nvme_control_shape. The caller holds that queue's lock. */
int nvme_call(struct nvme_controller *controller, struct nvme_queue *queue, struct nvme_call *call,
	      struct vn_error *error);

/* Fills in controller->info, and negotiates the number of queues. */
int nvme_identify_controller(struct nvme_controller *controller, struct vn_error *error);

/* Returns the number of active namespaces, or -1. */
int nvme_list_namespaces(struct nvme_controller *controller,
			 uint32_t ids[NVME_MAX_LISTED_NAMESPACES], struct vn_error *error);
int nvme_identify_namespace(struct nvme_controller *controller, uint32_t id,
			    struct nvme_namespace *ns, struct vn_error *error);

/* On failure there is nothing to delete. */
int nvme_create_queue(struct nvme_controller *controller, struct nvme_queue *queue,
		      const struct nvme_queue_shape *shape, struct vn_error *error);

/* Frees the queue in any case. It has no command outstanding, or the controller has failed. */
int nvme_delete_queue(struct nvme_controller *controller, struct nvme_queue *queue,
		      struct vn_error *error);
