/* fio's zone hooks. It calls some of them from setup, before the job has a session. */
#pragma once

#include "base/error.h"
#include "fio_compat.h"

/* Does what initial_zone_reset asks in any job. It must come before fio reads the zones. */
int zones_reset_initially(struct vn_error *error);

int zones_get_model(struct thread_data *td, struct fio_file *file, enum zbd_zoned_model *model);
int zones_report(struct thread_data *td, struct fio_file *file, uint64_t offset,
		 struct zbd_zone *zones, unsigned int count);
int zones_reset(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes);
int zones_finish(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes);
int zones_max_open(struct thread_data *td, struct fio_file *file, unsigned int *count);
int zones_max_active(struct thread_data *td, struct fio_file *file, unsigned int *count);
