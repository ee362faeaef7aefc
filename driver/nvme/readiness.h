/* A controller can be ready before its namespaces are, as after a loss of power or in a format. */
#pragma once

#include "nvme/controller.h"

/* Reads the namespace's first block, on a queue of its own, until the drive stops asking to wait.
 */
int nvme_wait_for_namespace(struct nvme_controller *controller, const struct nvme_namespace *ns,
			    struct vn_error *error);
