/* Identify, and making and deleting queues. */
#pragma once

#include "nvme/call.h"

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
