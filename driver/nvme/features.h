/* Reads and changes a drive's settings (Base 5.27.1). For one thread at a time. */
#pragma once

#include "nvme/controller.h"

/* Fails if the drive could not have these settings. */
int nvme_check_settings(const struct nvme_controller_info *info,
			const struct nvme_settings *settings, struct vn_error *error);

/* Notes what the reset has left, which is what later settings keep or go back to. */
int nvme_read_state(struct nvme_controller *controller, struct vn_error *error);

/* Sends commands only for what differs, and fails unless the drive then has these settings. */
int nvme_apply_settings(struct nvme_controller *controller, const struct nvme_settings *settings,
			struct vn_error *error);

/* The composite temperature in kelvins, or 0 if the drive does not give it. */
unsigned int nvme_read_temperature(struct nvme_controller *controller);
