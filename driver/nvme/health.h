/* Finds that a controller has failed, and stops it. Any thread may use these functions. */
#pragma once

#include "nvme/controller.h"

/*
 * Stops the controller for good, and returns -1 once it can do no more DMA. The first caller's
 * `cause` is kept, and is what every caller finds there afterwards.
 */
int nvme_controller_fail(struct nvme_controller *controller, struct vn_error *cause);

/* Both fail, with the cause, if the controller has been stopped. They take effect all the same. */
int nvme_controller_add_listener(struct nvme_controller *controller, struct nvme_listener *listener,
				 struct vn_error *error);
int nvme_controller_remove_listener(struct nvme_controller *controller,
				    struct nvme_listener *listener, struct vn_error *error);

/* Asks the controller how it is, which takes a register read, and fails it if need be. */
int nvme_controller_check(struct nvme_controller *controller, struct vn_error *error);

/* These two fail it with the usual words. */
int nvme_controller_timed_out(struct nvme_controller *controller, uint64_t timeout_ns,
			      struct vn_error *error);
int nvme_controller_bad_id(struct nvme_controller *controller, uint32_t dw3,
			   struct vn_error *error);

/* Fails it because the kernel wants the device. */
void nvme_controller_give_back(struct nvme_controller *controller);
